"""The `mlir` engine. Convolutions, products and pools become the generated layers, with a bias, a
residual and an activation fused in. torch-mlir imports each run of other operators between them.
"""
