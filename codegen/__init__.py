"""CUDA and Python text for a lowered program, and its compilation."""
