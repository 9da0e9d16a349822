"""`jit`, with its control flow and its gradients."""
