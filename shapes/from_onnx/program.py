"""An ONNX model as the rest of dimfuse sees it."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..dims import Condition, Symbol
from ..frontend import Translation
from .blocks import Block, read_graph
from .loading import ModelFile
from .redeclaring import input_dims, redeclared
from .translation import translate


@dataclass(frozen=True, slots=True)
class OnnxProgram:
    file: ModelFile

    @property
    def dims(self) -> dict[str, Symbol]:
        return input_dims(self.file.proto)

    @property
    def block(self) -> Block:
        return read_graph(self.file.proto.graph)

    def redeclared(self, changes: Mapping[str, int | str]) -> "OnnxProgram":
        return OnnxProgram(redeclared(self.file, changes))

    def translate(
        self, assumptions: Mapping[str, Condition] | None = None, *, shapes_only: bool = False
    ) -> Translation:
        return translate(self.file, assumptions, shapes_only=shapes_only)
