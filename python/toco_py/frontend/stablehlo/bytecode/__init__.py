"""MLIR bytecode in the VHLO dialect, which is how StableHLO is stored."""
