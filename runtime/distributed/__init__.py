"""Runs programs on a mesh of processes. Only `torch_world` and what it uses import torch.

`program` turns a call into that of a rank's local graph, whose collectives `exchanging` carries out through
the `links` of the `world`.
"""
