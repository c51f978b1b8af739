"""Stands in for the part of `onnxruntime.transformers` that Optimum imports."""
