"""Many architectures and single blocks, with random weights, beside the peers."""
