"""An array on a mesh, outside a trace."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dimfuse._jit.nesting import flatten
from dimfuse._mesh.eager import run
from dimfuse._mesh.placing import reshard
from dimfuse.runtime.arrays import describe, home_of, is_array, to_host
from dimfuse.runtime.distributed.program import cut
from dimfuse.runtime.distributed.world import current_world
from dimfuse.shapes.dtypes import Array, DType
from dimfuse.shapes.errors import InputError, UnsupportedError
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.from_numpy.promotion import computable
from dimfuse.shapes.from_numpy.tracing import active_builder
from dimfuse.shapes.mesh import ProcessMesh
from dimfuse.shapes.placed import Part, Placed, stored
from dimfuse.shapes.placements import Placement, Sharding

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_BITWISE = ("and", "or", "xor", "lshift", "rshift")
_OTHER_OPERATORS = ["neg", "pos", "abs", "invert", "eq", "ne", "lt", "le", "gt", "ge"]
_IN_PLACE = frozenset({"fill", "sort"})


class DistributedArray(Placed):
    """What `shard_tensor`, `reshard` and compiled functions of them return. It never changes.

    The constructor takes the part that each rank already has, and the shape of the whole.
    """

    def __init__(
        self, local: Any, mesh: ProcessMesh, placements: Sequence[Placement], shape: Sequence[int]
    ) -> None:
        if not is_array(local) or isinstance(local, Placed):
            raise InputError(f"the local part must be an ordinary array, got {type(local).__name__}")
        layout, whole, world = describe(local), _checked_shape(shape), current_world()
        sharding = Sharding.checked(mesh, placements, computable(layout.dtype), len(whole))
        if world is not None:
            world.require(mesh)
        elif mesh.size > 1 and sharding != Sharding.replicated(mesh):
            raise InputError("a process on its own lacks the parts of the other ranks; use shard_tensor")
        rank = mesh.process_ids[0] if world is None else world.rank
        if rank not in mesh:
            local = home_of(local).receive(np.empty(0, layout.dtype))
        elif layout.shape != (wanted := sharding.local_shape(whole, rank)):
            raise InputError(
                f"the part of {list(whole)} that rank {rank} has as {sharding} "
                f"is {list(wanted)}, got {list(layout.shape)}"
            )
        self._part = Part(layout.dtype, whole, sharding, local, is_whole=world is None)

    @property
    def dtype(self) -> DType:
        return self._part.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._part.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def process_mesh(self) -> ProcessMesh:
        return self._part.sharding.mesh

    @property
    def placements(self) -> list[Placement]:
        return list(self._part.sharding.placements)

    @property
    def local(self) -> Any:
        """This rank's part, which is empty outside the mesh. A process on its own sees the first rank's."""
        part = self._part
        return cut(part.stored, part.sharding.key(part.shape, self._rank)) if part.is_whole else part.stored

    def local_shape(self, rank: int | None = None) -> tuple[int, ...]:
        """That of the part of any rank of the mesh; by default, this one's."""
        return self._part.sharding.local_shape(self.shape, self._rank if rank is None else rank)

    def full(self) -> Any:
        """The whole, as an array of the same kind as the part. Every rank of the mesh must call it."""
        if self._rank not in self.process_mesh:
            raise InputError(
                f"rank {self._rank} is not in {self.process_mesh}; reshard to a mesh that has it"
            )
        return stored(run(np.copy, self) if self._part.is_whole else reshard(self, self.process_mesh, []))

    def numpy(self) -> Array:
        """`full`, on the host."""
        return to_host(self.full())

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DistributedArray cannot be read whole without a copy")
        return np.asarray(self.numpy(), dtype)

    def item(self) -> Any:
        return self.numpy().item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Any:
        return (self[row] for row in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.__array_function__(
            ufunc if method == "__call__" else getattr(ufunc, method), (), args, kwargs
        )

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        if kwargs.get("out") is not None:
            raise UnsupportedError(f"{function.__name__} of a DistributedArray cannot write to `out`")
        if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
            return getattr(self, function.__name__)
        try:
            return run(function, *args, **kwargs)
        except UnsupportedError:  # NumPy does what cannot be traced, on whole arrays.
            if active_builder() is not None:
                raise
        found: list[Any] = []
        call = flatten((args, kwargs), lambda x: isinstance(x, Placed), found)
        wholes, options = call.fill(_read_only(x.numpy()) for x in found)
        return function(*wholes, **options)

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        return run(
            _indexed, self, *(_Slice(x.start, x.stop, x.step) if isinstance(x, slice) else x for x in keys)
        )

    def __getattr__(self, name: str) -> Any:
        """The methods and properties of a traced array."""
        is_traceable = name == "mT" or (name in vars(Tensor) and hasattr(np.ndarray, name))
        if not is_traceable or name.startswith("_") or name in _IN_PLACE:
            raise AttributeError(f"a DistributedArray has no attribute {name!r}")
        if name == "itemsize":
            return self.dtype.itemsize
        if isinstance(vars(Tensor)[name], property):
            return run(getattr, self, name)
        return lambda *args, **kwargs: run(_called, self, name, *args, **kwargs)

    def __repr__(self) -> str:
        whole = f"{self.dtype.name}{list(self.shape)}"
        return f"<dimfuse.DistributedArray {whole} as {self._part.sharding} on {self.process_mesh}>"

    @property
    def _rank(self) -> int:
        world = None if self._part.is_whole else current_world()
        return self.process_mesh.process_ids[0] if world is None else world.rank


class _Slice(NamedTuple):
    """A slice that can be a static argument."""

    start: Any
    stop: Any
    step: Any


def _checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    if not isinstance(shape, Sequence) or not all(isinstance(x, int | np.integer) and x >= 0 for x in shape):
        raise InputError(f"the shape of the whole must be a list of sizes, got {shape!r:.80}")
    return tuple(map(int, shape))


def _read_only(whole: Array) -> Array:
    """So that a function which writes to its argument fails, and does not write to a copy."""
    whole.flags.writeable = False
    return whole


def _indexed(x: Any, *keys: Any) -> Any:
    return x[tuple(slice(*key) if isinstance(key, _Slice) else key for key in keys)]


def _called(x: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(x, name)(*args, **kwargs)


def _operator(name: str, *, is_reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")
    return lambda *operands: run(function, *(operands[::-1] if is_reflected else operands))


for _name in (*_ARITHMETIC, *_BITWISE, *_OTHER_OPERATORS):
    setattr(DistributedArray, f"__{_name}__", _operator(_name))
for _name in (*_ARITHMETIC, *_BITWISE):
    setattr(DistributedArray, f"__r{_name}__", _operator(_name, is_reflected=True))
