"""The emitters of hand-written kernels. Each module here registers one, and keeps its C++ beside it."""
