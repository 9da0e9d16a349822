"""Cuts a graph with flow into segments, which are plain graphs, and a small program over them.

`tasks` says what each node needs and who runs it, `order` groups the tasks, and `cutting` makes the steps of
`program` from them. `visits` walks a program without running it.
"""

from .cutting import cut
from .visits import Visit, visits

__all__ = ["Visit", "cut", "visits"]
