"""The frozen models that pass between the packages. No I/O."""
