"""From a kernel's source to its object file."""
