"""Each suite has `PROGRAMS`: a torch function, what makes its arguments from a size, and the sizes."""
