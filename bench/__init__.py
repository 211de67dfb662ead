"""Benchmarks against baseline libraries. docs/performance.md gives the method and the figures."""
