"""From a program's sources, its own build or a prebuilt file to an executable."""
