"""The offline HTML page. Each section is a module and a template."""
