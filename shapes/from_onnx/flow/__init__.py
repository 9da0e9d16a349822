"""The ops that have subgraphs, or that take or give other things than tensors."""

from . import branches, loops, maps, optionals, scans, sequences

__all__ = ["branches", "loops", "maps", "optionals", "scans", "sequences"]
