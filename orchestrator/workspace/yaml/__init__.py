"""YAML files as strict models, with errors that name the line."""
