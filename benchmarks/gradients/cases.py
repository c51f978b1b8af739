"""What the command and PyTorch's process agree on."""

MODELS = ("cnn", "transformer")
LEARNING_RATE = 1e-3
#: After so many steps of Adam on one batch, the losses are compared.
STEPS = 10
