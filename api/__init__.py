"""Exact symbolic shapes, and fused CUDA kernels that run at memory speed on every size."""
