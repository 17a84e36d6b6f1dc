"""`orch nightly`, `accept` and `prune`: baselines, and the nights judged by them."""
