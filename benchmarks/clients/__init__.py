"""Other people's libraries, with Kiln in the place of ONNX Runtime."""
