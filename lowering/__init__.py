"""From a graph of core ops to fused kernels and the host program that launches them."""
