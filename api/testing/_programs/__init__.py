"""Random NumPy programs, each with calls of several sizes and layouts, and an oracle for their results."""
