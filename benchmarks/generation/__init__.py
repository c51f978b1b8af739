"""Text generation beside llama.cpp and ONNX Runtime GenAI."""
