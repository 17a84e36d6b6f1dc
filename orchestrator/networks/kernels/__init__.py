"""From a layer's geometry to a linalg kernel, in a folder like that of any other."""
