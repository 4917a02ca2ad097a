import io
import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lab.errors import LabError
from lab.formats.actor import read_actor
from lab.formats.demo import read_demo
from lab.formats.identify import decode_level_text, identify_file, require_kind
from lab.formats.model_types import read_model
from lab.formats.onnx import write_onnx

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "0.1.0"
FIXTURE_TYPES = {
    "actor.safetensors": ("model", "a model", "skyline"),
    "script.safetensors": ("model", "a model", "skyline"),
    "ppo.checkpoint.safetensors": ("checkpoint", "a checkpoint", None),
    "demo.json": ("demo", "a demo", "skyline"),
    "report.json": ("report", "a report", "skyline"),
    "level.txt": ("level", "a Skyline level", "skyline"),
    "sweep.toml": ("sweep", "a sweep or search file", None),
    "library.sqlite": ("other", "a database", None),
}
COURSE_BYTES = b"course 7\ngap 100\npipes 10\n"


def read_fixture(name):
    return (FIXTURE_DIRECTORY / name).read_bytes()


def encode_image(image_format):
    Image.new("RGB", (4, 4)).save(buffer := io.BytesIO(), image_format)
    return buffer.getvalue()


@pytest.mark.parametrize("name", FIXTURE_TYPES)
def test_lab_files_are_identified(name):
    assert identify_file(read_fixture(name)) == FIXTURE_TYPES[name]


@pytest.mark.parametrize("name", ["demo.json", "report.json", "level.txt", "sweep.toml"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_files_are_identified_in_any_editor_encoding(name, encoding):
    text = "\r\n" + read_fixture(name).decode().replace("\n", " \r\n\r\n")
    assert identify_file(text.encode(encoding)) == FIXTURE_TYPES[name]


def test_external_formats_are_identified():
    for image_format in ("PNG", "JPEG", "GIF", "WebP"):
        assert identify_file(encode_image(image_format))[:2] == (
            "picture",
            f"a {image_format} image",
        )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("level.txt", "S.G\n###")
    assert identify_file(buffer.getvalue()).description == "a zip archive"
    assert identify_file(write_onnx(read_actor(read_fixture("actor.safetensors")))).kind == "onnx"
    assert identify_file(b"----\nXXXX").kind == "level"
    assert identify_file(b"Dear class, here are the levels.").description == "a text file"


def test_reader_error_names_actual_and_expected_kind():
    cases = [
        (
            read_model,
            read_fixture("ppo.checkpoint.safetensors"),
            "a checkpoint; expected a model",
        ),
        (read_model, b"", "empty; expected a model"),
        (read_demo, encode_image("PNG"), "a PNG image; expected a demo"),
        (read_demo, read_fixture("report.json"), "a report; expected a demo"),
        (decode_level_text, read_fixture("actor.safetensors"), "a model; expected a level"),
        (
            lambda *arguments: decode_level_text(*arguments, "skyline"),
            COURSE_BYTES,
            "a Flappy course; expected a Sk",
        ),
        (
            lambda *arguments: require_kind(*arguments, "demo", "model", "report"),
            COURSE_BYTES,
            "a demo, a model or",
        ),
    ]
    for reader, file_bytes, message in cases:
        with pytest.raises(LabError, match=f"^X is .*{message}"):
            reader(file_bytes, "X")


def test_malformed_file_gets_specific_reader_error():
    demo = json.loads(read_fixture("demo.json"))
    del demo["inputs"]
    with pytest.raises(LabError, match="has no inputs"):
        read_demo(json.dumps(demo).encode())
    with pytest.raises(LabError, match="truncated"):
        read_model(read_fixture("actor.safetensors")[:100])
    spaced_text = "....\r\n\r\n" * 60 + "S. G\r\n####"
    assert decode_level_text(spaced_text.encode(), "X", "skyline") == spaced_text


@given(st.binary() | st.text().map(str.encode))
def test_arbitrary_bytes_are_identified_without_error(file_bytes):
    assert identify_file(file_bytes).description
