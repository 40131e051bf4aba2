"""Data that any family's workloads can use."""
