"""`compile`, and what a compiled model can do."""
