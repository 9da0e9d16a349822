"""Random NumPy programs from `dimfuse.testing`, against NumPy in float64."""
