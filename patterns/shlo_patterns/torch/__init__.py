"""Torch-dialect ops as StableHLO that matches eager PyTorch."""
