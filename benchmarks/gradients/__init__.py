"""Gradients and training steps, against PyTorch's."""
