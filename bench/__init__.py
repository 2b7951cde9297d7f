"""Benchmarks that drive the real server from another process. docs/performance.md explains them."""
