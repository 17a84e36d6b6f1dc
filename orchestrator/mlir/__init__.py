"""The one reader of MLIR text."""
