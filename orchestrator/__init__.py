"""Benchmark kernels on a lab of ARM devices.

The public interface is the `orch` command, its files and its JSON. The only public Python name
is `__version__`; every module below this package is internal.
"""

__all__ = ["__version__"]
__version__ = "0.1.0"
