"""From MLIR to LLVM IR, and the choice of an LLVM that can do that."""

from orchestrator.toolchain.compile.lowering.choice import lower, normaliser

__all__ = ["lower", "normaliser"]
