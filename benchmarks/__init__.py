"""Measures Kiln against its peers on real models. Run `python -m benchmarks --help`."""

import os

# Set before any peer is imported, and inherited by every process that a benchmark starts.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
