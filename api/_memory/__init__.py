"""The memory and the arithmetic of a call, predicted without running it."""
