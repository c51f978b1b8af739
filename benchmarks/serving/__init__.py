"""The runner as a service: throughput under many clients, the cost of a call, and real clients."""
