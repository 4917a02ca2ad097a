"""The page's automatic saves never replace another visitor's run."""

import pytest

from lab.library.errors import ForbiddenError
from lab.library.item_formats import validate_any_file
from lab.library.items import User
from lab.library.store import Library
from lab.training.checkpoints import save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer


def test_owner_autosave_does_not_replace_guest_run(tmp_path):
    run = Trainer(resolve_run_settings({"game": "flappy", "environments": 2, "levels": 2}))
    initial_entry = validate_any_file(save_run(run), "The run")
    run.advance(1)
    later_entry = validate_any_file(save_run(run), "The run")
    library, guest = Library(tmp_path), User("key", "Ada")
    library.add_item(initial_entry, user=guest, automatic=True)
    with pytest.raises(ForbiddenError):
        library.add_item(later_entry, automatic=True)
    assert library.read_file("runs", run.id)[1] == initial_entry.data
    assert library.add_item(later_entry, user=guest, automatic=True)["outcome"] == "updated"
