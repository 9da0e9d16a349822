"""Reads a program without its weights, and says plainly why a file is not one."""

import json
import re
from pathlib import Path

from ..errors import ModelError
from .blocks import Block, read_program
from .decoding import field

VERSIONS = range(1, 5)

_PIR = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(base_code|program)"')
_OLD_PROGRAM = re.compile(rb"(?s)\n.{1,5}\x08\x00\x10\xff{9}\x01")  # Block 0, whose parent is -1.
_HEAD_BYTES = 256
_HOW_TO_CONVERT = """Convert it with Paddle 3, where OLD and NEW are paths without a suffix:
  import paddle
  paddle.enable_static()
  executor = paddle.static.Executor()
  with paddle.pir_utils.OldIrGuard():
      old, _, _ = paddle.static.load_inference_model("OLD", executor)
  program = paddle.pir.translate_to_pir(old.desc)
  ops = program.global_block().ops
  inputs = [op.result(0) for op in ops if op.name() == "pd_op.feed"]
  outputs = [op.operand_source(0) for op in ops if op.name() == "pd_op.fetch"]
  paddle.static.save_inference_model("NEW", inputs, outputs, executor, program=program)"""


def is_paddle(path: Path) -> bool:
    """Whether this front end should read the file, if only to say what is wrong with it."""
    head = _head(path)
    return path.suffix in (".pdmodel", ".pdiparams", ".pdparams") or any(
        pattern.match(head) for pattern in (_PIR, _OLD_PROGRAM)
    )


def read(path: Path) -> Block:
    try:
        if path.suffix in (".pdiparams", ".pdparams"):
            raise ValueError(f"it holds weights; give the program, which is usually {path.stem}.json")
        data = path.read_bytes()
        if _OLD_PROGRAM.match(data) or (path.suffix == ".pdmodel" and not _PIR.match(data)):
            raise ValueError(f"it has the format of Paddle 2, and dimfuse reads PIR JSON. {_HOW_TO_CONVERT}")
        document = json.loads(data)
        header = field(document, "base_code", dict)
        if header.get("magic") != "pir":
            raise ValueError("its magic word is not 'pir'")
        if (version := field(header, "version", int)) not in VERSIONS:
            raise ValueError(f"it has format version {version}, and dimfuse reads 1 to {VERSIONS[-1]}")
        return read_program(field(document, "program", dict))
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        why = f"its JSON is cut short or damaged ({error})"
    except RecursionError:
        why = "its JSON is nested too deeply"
    except ValueError as error:
        why = str(error)
    raise ModelError(f"cannot read {path} as a Paddle program: {why}")


def _head(path: Path) -> bytes:
    """Nothing is taken from a pipe, which could not be read again."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_HEAD_BYTES)
    except OSError:
        pass  # Whoever loads the file reports it.
    return b""
