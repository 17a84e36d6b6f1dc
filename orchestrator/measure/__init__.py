"""One visit to one device: probe, upload, lock and sample."""
