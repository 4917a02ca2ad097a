"""Decides whether the user code in a checkpoint may be shown to other people."""

from lab.formats.checkpoint import read_checkpoint, write_checkpoint


def remove_private_source(checkpoint: bytes, source_name: str) -> bytes:
    """Return `checkpoint` without the source of code that came from the terminal or Python.

    Code that was written in the page, or that `publish_source` has marked, stays. If there is
    nothing to remove, the same bytes are returned.
    """
    state = read_checkpoint(checkpoint, source_name)
    is_from_page = " on Emscripten " in state["origin"]  # Release 0.3.0 stored no `is_public`.
    private_code = [
        code
        for code in state.get("code", [])
        if code["text"] and not code.get("is_public", is_from_page)
    ]
    for code in private_code:
        code["text"] = ""
    return write_checkpoint(state) if private_code else checkpoint


def publish_source(checkpoint: bytes, source_name: str) -> bytes:
    """Return `checkpoint` with all its source marked as public."""
    state = read_checkpoint(checkpoint, source_name)
    for code in state.get("code", []):
        code["is_public"] = True
    return write_checkpoint(state) if state.get("code") else checkpoint
