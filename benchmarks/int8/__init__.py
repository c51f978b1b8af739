"""Quantized models: their speed, their accuracy, and the cost of calibrating them."""
