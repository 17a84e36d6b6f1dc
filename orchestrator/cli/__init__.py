"""Arguments, progress, printing and exit codes: a thin module for each command."""
