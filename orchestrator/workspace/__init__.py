"""Find and read what users write: inventories, kernel manifests and profiles."""
