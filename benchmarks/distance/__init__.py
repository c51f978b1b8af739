"""Pairwise distances, and the training that is built on them, against PyTorch."""
