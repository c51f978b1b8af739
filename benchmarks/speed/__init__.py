"""Latency of Kiln, ONNX Runtime and OpenVINO, in fp32 at batch 1."""
