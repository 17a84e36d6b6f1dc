"""Units and the layout of tables and figures. It knows no feature."""
