"""Checks the limits in docs/limits.md against the code."""

import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

ROOT = Path(__file__).parents[2]
LIMIT_ROWS = re.findall(
    r"^\| .+ \| (.+) \| `(\S+)` \|$", (ROOT / "docs/limits.md").read_text(), re.M
)
UNIT_MULTIPLIERS = {"KB": 1 << 10, "MB": 1 << 20, "million": 10**6}
# These bound internal buffers, searches or game physics, and reject no input.
INTERNAL_LIMITS = {
    *("MAX_SNAPSHOTS", "MAX_PENDING", "MAX_PENDING_BYTES", "MAX_SEQUENCES", "MAX_DEMOS"),
    *("MAX_EDITED_LEVELS", "MAX_FILE_BYTES", "MAX_GHOST_TICKS_PER_CALL", "MAX_ATTEMPTS"),
    *("MAX_REGENERATED_LEVELS", "MAX_FALL_SPEED", "MAX_HEIGHT"),
}


def resolve_limit(location):
    if not location.startswith("web/"):
        return resolve_name(f"lab.{location}")
    path, name = location.split(":")
    return int(re.search(rf"const {name} = (\d+);", (ROOT / path).read_text())[1])


@pytest.mark.parametrize(("documented", "location"), LIMIT_ROWS)
def test_documented_limit_matches_code(documented, location):
    number, unit = [*documented.replace(",", "").split(), ""][:2]
    assert int(number) * UNIT_MULTIPLIERS.get(unit, 1) == resolve_limit(location)


def test_limits_are_documented():
    declared_limits = {
        f"{'.'.join(path.relative_to(ROOT / 'lab').with_suffix('').parts)}:{name}"
        for path in (ROOT / "lab").rglob("*.py")
        for name in re.findall(r"^MAX_\w+", path.read_text(), re.M)
        if name not in INTERNAL_LIMITS
    }
    assert declared_limits <= {location for _, location in LIMIT_ROWS}
