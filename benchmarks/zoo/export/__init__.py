"""Exports PyTorch models to ONNX. Runs in the export environment, the only one with PyTorch."""
