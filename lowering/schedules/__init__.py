"""How a kernel's loops are laid over threads, chosen for each call."""
