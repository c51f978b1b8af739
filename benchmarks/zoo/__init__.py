"""The models that the benchmarks use, and the cache outside the checkout that holds them."""
