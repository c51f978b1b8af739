"""The wide set's models in PyTorch. This package runs in the export environment."""
