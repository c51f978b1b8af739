"""Measures Kiln against its peers on real models. Run `python -m benchmarks --help`."""
