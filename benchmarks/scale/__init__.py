"""The sections on what orch itself costs with many devices, kernels and runs."""
