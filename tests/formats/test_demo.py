import json

import pytest

from lab.errors import LabError
from lab.formats.demo import read_demo, write_demo


@pytest.fixture
def document(solved_demos):
    return json.loads(write_demo(solved_demos[0]))


def test_demo_round_trip_preserves_optional_keys(document, solved_demos):
    demo = read_demo(json.dumps(document | {"source": "assisted", "mood": [1]}).encode())
    assert (demo.inputs, demo.source) == (solved_demos[0].inputs, "assisted")
    assert json.loads(write_demo(demo)) == document | {"source": "assisted", "mood": [1]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_demo_accepts_editor_encodings_and_line_endings(document, solved_demos, encoding):
    document["level"] = document["level"].replace("\n", "\r\n")
    text = json.dumps(document, indent=2).replace("\n", "\r\n") + "\r\n\r\n"
    assert read_demo(text.encode(encoding)).level.digest == solved_demos[0].level.digest


@pytest.mark.parametrize(
    ("key", "corrupt_value", "cause"),
    [
        ("inputs", lambda inputs: inputs[:-1], "does not complete"),
        ("inputs", lambda inputs: inputs + "0", "inputs after it reaches the goal"),
        ("inputs", lambda inputs: "0" * 108_001, "the limit is 108,000"),
        ("inputs", lambda inputs: "2g", "one hex digit per tick"),
        ("engine_version", lambda _: 2, "engine version 2, and this lab has engine version 1"),
        ("format_version", lambda _: 3, "format version 3"),
        ("game", lambda _: ["skyline"], "is for the game"),
        ("level", lambda level: level.replace("G", "."), "exactly one goal"),
        ("level", lambda _: None, "must be text"),
    ],
)
def test_invalid_demo_error_names_cause(document, key, corrupt_value, cause):
    with pytest.raises(LabError, match=cause):
        read_demo(json.dumps(document | {key: corrupt_value(document[key])}).encode())


@pytest.mark.parametrize("file_bytes", [b"", b"[]", b"{}", b"\xff\x00\x01", b"[" * 10**5], ids=len)
def test_non_demo_data_is_rejected(file_bytes):
    with pytest.raises(LabError):
        read_demo(file_bytes)
