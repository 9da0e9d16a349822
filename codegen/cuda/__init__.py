"""CUDA text for a kernel under a schedule."""
