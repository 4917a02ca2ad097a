from pathlib import Path

import pytest

from lab.errors import LabError
from lab.formats.files import register_file, require_overwritable, write_file


def test_write_overwrites_only_unmodified_files(tmp_path):
    path = tmp_path / "report.md"
    for text in ("first", "second", "second", "first"):
        write_file(path, text)
        assert path.read_text() == text
    path.write_text("first, with my notes")
    with pytest.raises(LabError, match=r"report\.md cannot be overwritten"):
        write_file(path, "third")
    assert path.read_text() == "first, with my notes"


def test_external_file_is_overwritable_only_after_registration(tmp_path):
    path = tmp_path / "runs.csv"
    require_overwritable(path)
    path.write_text("")
    with pytest.raises(LabError, match="cannot be overwritten"):
        require_overwritable(path)
    register_file(path)
    write_file(path, "new")
    assert path.read_text() == "new"


@pytest.mark.parametrize(("failure_count", "expected"), [(3, "new"), (100, "old")])
def test_replace_is_retried_after_permission_error(tmp_path, monkeypatch, failure_count, expected):
    path, original_replace, attempts = tmp_path / "actor", Path.replace, []
    write_file(path, "old")

    def replace_or_fail(source, target):
        attempts.extend([target] * (target == path))
        if target == path and len(attempts) <= failure_count:
            raise PermissionError(13, "Access is denied")
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    monkeypatch.setattr("time.sleep", lambda _: None)
    if expected == "old":
        with pytest.raises(PermissionError):
            write_file(path, "new")
    else:
        write_file(path, "new")
    assert path.read_text() == expected
    require_overwritable(path)
