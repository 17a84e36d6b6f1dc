"""Programs from conda-forge, installed on first use and without root."""
