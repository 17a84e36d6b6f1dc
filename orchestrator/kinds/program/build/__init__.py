"""Makes an executable from a program's sources, its own build or a prebuilt file."""
