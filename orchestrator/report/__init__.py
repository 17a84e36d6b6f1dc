"""Results as text, pages, plots and export formats."""
