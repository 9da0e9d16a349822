"""Ops whose order matters: scans, sorts, scatters and recurrent cells. Each module registers its formulas."""

from . import linear_scan, recurrence, scan, scatter, sort  # noqa: F401
from .top_k import find_top_k

__all__ = ["find_top_k"]
