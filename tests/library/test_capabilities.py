"""The capabilities that the library reports, against what the operations themselves accept."""

import json

import pytest

from lab.apps.worker.choices import Choices
from lab.errors import LabError
from lab.formats.conversion import convert_actor_to_onnx
from lab.formats.model_files import read_model_bytes
from lab.formats.safetensors import read_tensors, write_tensors
from lab.games.stored_spaces import serialise_spaces
from lab.library.item_formats import validate_any_file
from lab.library.items import User
from lab.library.store import Library
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.library.samples import make_demo, make_run_files

gymnasium = pytest.importorskip("gymnasium")


def create_actor(**settings):
    return Trainer(
        resolve_run_settings({"environments": 2, "hidden": "4", **settings})
    ).serialise_actor()


def create_custom_task_actor(**metadata):
    """Return a Pendulum actor, relabelled as the actor of a task that a plugin defines."""
    tensors, stored_metadata = read_tensors(create_actor(game="gym:Pendulum-v1"), "The actor")
    stored_metadata |= {"game": "gym:Custom-v0", "plugins": "mine.py@0123456789ab"}
    stored_metadata["spaces"] = serialise_spaces(gymnasium.make("Pendulum-v1"))
    return write_tensors(tensors, stored_metadata | metadata)


def is_accepted(operation, *args, **kwargs):
    try:
        operation(*args, **kwargs)
    except LabError:
        return False
    return True


@pytest.mark.parametrize(
    ("create_model", "expected"),
    [
        (lambda: create_actor(network="cnn"), "evaluate play train onnx"),
        (lambda: create_actor(game="flappy", memory=3), "evaluate play train onnx"),
        (lambda: create_actor(game="gym:Pendulum-v1"), "evaluate train onnx"),
        (lambda: read_model_bytes("trap-neat"), "evaluate play"),
        (create_custom_task_actor, "onnx"),
        (lambda: create_custom_task_actor(observe="mine.py"), ""),
        (lambda: create_custom_task_actor(spaces=""), ""),
    ],
    ids=["cnn", "gru", "gaussian", "neat", "custom-task", "observe-hook", "no-spaces"],
)
def test_capabilities_match_supported_operations(tmp_path, create_model, expected):
    file_bytes, library = create_model(), Library(tmp_path)
    result = library.add_item(validate_any_file(file_bytes, "The model"))
    for item in (result, library.get_item("models", result["id"]), *library.list_items("models")):
        assert item["facts"]["capabilities"] == expected.split()
    assert Choices().get_capabilities(file_bytes, "The model") == expected.split()
    assert is_accepted(convert_actor_to_onnx, file_bytes) == ("onnx" in expected)
    assert is_accepted(Choices().get_model_game, file_bytes, "It") == ("play" in expected)
    assert is_accepted(Choices().get_model_game, file_bytes, "It", allow_tasks=True) == (
        "evaluate" in expected
    )


def test_custom_task_actor_converts_to_same_graph_as_registered_task():
    onnx = pytest.importorskip("onnx")
    custom_model, registered_model = (
        onnx.load_from_string(convert_actor_to_onnx(file_bytes))
        for file_bytes in (create_custom_task_actor(), create_actor(game="gym:Pendulum-v1"))
    )
    assert custom_model.graph == registered_model.graph


def test_capabilities_are_not_stored(tmp_path):
    library = Library(tmp_path)
    result = library.add_item(validate_any_file(make_run_files()[1], "The run"))
    library.rename_item("runs", result["id"], "renamed")
    with library.open_transaction() as table:
        assert "capabilities" not in table.get("runs", result["id"])["item"]["facts"]
    assert "onnx" in library.get_item("runs", result["id"])["facts"]["capabilities"]


def test_mine_filter_distinguishes_guests_with_same_nickname(tmp_path):
    library = Library(tmp_path)
    users = [User(""), User("first-key", "Ada"), User("second-key", "Ada")]
    results = [
        library.add_item(validate_any_file(make_demo(index), "The demo"), user=user)
        for index, user in enumerate(users)
    ]
    renamed_guest = User("first-key", "Grace")
    for user, result in [*zip(users, results, strict=True), (renamed_guest, results[1])]:
        items_json, total_count = library.query_page("demos", mine=True, user=user)
        assert ([item["id"] for item in json.loads(items_json)], total_count) == ([result["id"]], 1)
