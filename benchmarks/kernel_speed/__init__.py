"""The sections on the speed of the kernels and models that orch builds and tunes."""
