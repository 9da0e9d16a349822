"""Before ranks communicate, they compare their calls. Collectives of different sizes would hang or crash."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping

import numpy as np
from sympy import Symbol

from ...lowering.sharding.partition import Partition
from ...lowering.sharding.routes import Move
from ...shapes import dims
from ...shapes.errors import InputError
from ...shapes.graph import Value
from ...shapes.signature import Argument
from ..arrays import Home
from .world import World, ranks_text


class Agreement:
    """`resident` is where this rank's device keeps arrays."""

    def __init__(self, partition: Partition, resident: Home) -> None:
        plan, inputs = partition.plan, partition.partitioner.graph.inputs
        moves = [
            _outline(x, how, partition.sizes)
            for (x, _), how in plan.conversions
            if isinstance(how, Move) and how.communicates
        ]
        self.is_needed = bool(moves)
        self._ranks = tuple(plan.everyone.process_ids)
        self._lines = [
            *(_described(x.name, given) for x, given in zip(inputs, partition.arguments, strict=True)),
            f"it runs on {_kind_of_device(resident)}",
            f"its collectives are others (of digest {_digest(moves):016x})",
        ]
        self._digest = np.array([_digest(self._lines)], np.uint64)

    @contextlib.contextmanager
    def reached(self, world: World) -> Iterator[None]:
        """Around a call. A rank that leaves it early is out of step, and the others must not wait for it."""
        with world.lock:
            self._compare(world)
            try:
                yield
            except BaseException as error:
                world.fail(f"a call raised {error!r:.200} on rank {world.rank}")
                raise

    def _compare(self, world: World) -> None:
        """A rank that has died or does not come is noticed here too, on the host, even if NCCL comes next."""
        digests = np.empty(len(self._ranks), np.uint64)
        with world.communicating("the start of a call"):
            world.on_host(self._ranks).all_gather(digests, self._digest)
            if (digests == self._digest).all():
                return
            calls = [
                x.decode().split("\n") for x in world.exchange(self._ranks, "\n".join(self._lines).encode())
            ]
        line = next(lines for lines in zip(*calls, strict=False) if len(set(lines)) > 1)
        views = {text: [x for x, own in zip(self._ranks, line, strict=True) if own == text] for text in line}
        found = "; ".join(f"on {ranks_text(ranks)}, {text}" for text, ranks in views.items())
        raise InputError(f"the ranks must make the same call, but {found}")


def _outline(x: Value, move: Move, sizes: Mapping[Symbol, int]) -> tuple[object, ...]:
    """It prints alike in every process, since the hash of a mesh is that of integers."""
    sides = [(hash(spread.mesh), spread.placements) for spread in (move.source, move.target)]
    return move.kind.name, x.dtype.name, [dims.evaluate(dim, sizes) for dim in x.shape], sides


def _described(name: str, x: Argument) -> str:
    placed = f" as {x.sharding} on {x.sharding.mesh.mesh.tolist()!r:.60}" if x.sharding else ""
    return f"{name!r} is {x.dtype.name}{list(x.shape)}{placed}"


def _kind_of_device(resident: Home) -> str:
    if resident.is_host:
        return "the CPU"
    return resident.pool.label.partition(":")[0] if resident.pool else "cuda"


def _digest(content: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(content).encode(), digest_size=8).digest())
