"""Dims, the graph, the core ops with their shape rules, and the front ends that build graphs."""
