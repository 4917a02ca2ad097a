"""Checks the generated TypeScript declarations with tsc."""

import re
import shutil
import subprocess
from array import array
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

import numpy as np
import pytest
from numpy.typing import NDArray

from builder.workspace import NODE_MODULES, ROOT
from tools.messages import Declarations


class Point(NamedTuple):
    x: int
    y: float


class Reply(TypedDict):
    share: float
    ending: Literal["goal", "death"] | None
    points: dict[str, tuple[Point, ...]]
    path: array[int]
    logits: NDArray[np.float32]
    note: NotRequired[str]


class Service:
    def get(self, data: bytes, case: int = 0) -> Reply: ...

    def _hidden(self) -> None: ...


VALID_LINES = [
    'const reply = await lab.call("service.get", bytes);',
    "reply.share.toFixed(), reply.note?.length, reply.points.a[0][1].toFixed();",
    "/** @type {[Int32Array, Float32Array]} */ ([reply.path, reply.logits]);",
    'lab.runLoop("service.get", [bytes, 1], ({ ending }) => ending === "goal");',
]
INVALID_LINES = [
    'lab.call("service.gets", bytes);',
    'lab.call("service._hidden");',
    'lab.call("service.get");',
    'lab.call("service.get", bytes, "1");',
    "reply.shares;",
    "reply.note.length;",
    'reply.ending === "gaol";',
    "reply.points.a[0][2];",
    'lab.runLoop("service.get", [bytes], ({ shares }) => shares);',
]


def test_tsc_rejects_only_invalid_calls(tmp_path):
    ignore_sandbox = shutil.ignore_patterns("sandbox*")
    shutil.copytree(ROOT / "web" / "runtime", tmp_path / "web", ignore=ignore_sandbox)
    shutil.copy(ROOT / "tsconfig.json", tmp_path)
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    declarations = Declarations()
    (tmp_path / "web" / "messages.d.ts").write_text(
        declarations.render_module({"service": Service})
    )
    assert not declarations.errors
    preamble = (
        'import { PythonWorker } from "./python-worker.js"; '
        "const lab = new PythonWorker(), bytes = new Uint8Array();"
    )
    source_lines = [preamble, *VALID_LINES, *INVALID_LINES]
    (tmp_path / "web" / "view.js").write_text("\n".join(source_lines))
    tsc_result = subprocess.run(
        [NODE_MODULES / ".bin/tsc"], cwd=tmp_path, capture_output=True, text=True
    )
    errors = re.findall(r"(?m)^web/(\S+)\((\d+),", tsc_result.stdout)
    assert errors == [("view.js", str(source_lines.index(line) + 1)) for line in INVALID_LINES], (
        tsc_result.stdout
    )


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (dict[str, Any], "Any is not plain data"),
        (set[int], "is not plain data"),
        (np.ndarray, "is not plain data"),
        (Service, "is not plain data"),
        (tuple[Point, NamedTuple("Point", [("z", int)])], "both send a Point"),
    ],
)
def test_unsupported_annotation_is_reported(hint, expected):
    class UntypedService:
        def get(self) -> hint: ...

    declarations = Declarations()
    declarations.render_module({"service": UntypedService})
    (error,) = declarations.errors
    assert expected in error
