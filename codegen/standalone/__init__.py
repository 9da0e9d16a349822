"""A model as a C library that needs no Python. `library/` has the part that is the same for every model."""
