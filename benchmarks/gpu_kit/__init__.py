"""Tests and benchmarks a GPU on a machine with no network. `make gpu-kit` gathers what it needs."""
