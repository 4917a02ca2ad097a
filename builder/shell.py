"""Bundles the page's scripts, styles and icons."""

import shutil
from base64 import b64encode
from pathlib import Path
from string import Template

from builder.constants import write_constants
from builder.workspace import BUILDER, CACHE, NODE_MODULES, ROOT, run_program

ENTRY_POINTS = (
    *("web/main.js", "web/runtime/worker.js", "static/styles/app.css"),
    *("web/runtime/sandbox-frame.js", "web/views/code/code-editor.js"),
    *("web/embed/embed.js", "static/styles/embed.css"),
)


def bundle_shell() -> dict[str, Path]:
    directory = CACHE / "shell"
    shutil.rmtree(directory, ignore_errors=True)
    write_constants()
    run_program("node", BUILDER / "bundle.mjs", directory, *ENTRY_POINTS)
    _write_sandbox(directory)
    return {path.name: path for path in (*directory.iterdir(), *(ROOT / "static/icons").iterdir())}


def _write_sandbox(directory: Path) -> None:
    """Write sandbox.html with its script inlined, because its security policy forbids fetching."""
    script_base64 = b64encode(
        (directory / "sandbox-frame.js").read_bytes().partition(b"//# source")[0]
    )
    html = Template((BUILDER / "sandbox.html").read_text()).substitute(
        script=script_base64.decode()
    )
    (directory / "sandbox.html").write_text(html)
    for path in directory.glob("sandbox-frame.*"):
        path.unlink()


def list_api_docs_files() -> dict[str, Path]:
    names = ("swagger-ui-bundle.js", "swagger-ui.css")
    return {name: NODE_MODULES / "swagger-ui-dist" / name for name in names}
