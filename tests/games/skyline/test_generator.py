import hashlib
import re
import subprocess
import sys
from collections import Counter

import pytest

from lab.errors import LabError
from lab.games.skyline.generator import GENERATOR_VERSION, SPLITS, STYLES, generate
from lab.games.skyline.physics import ALIVE, COMPLETED, NIBBLES, advance_state, make_spawn_state
from lab.games.skyline.solver import solve

DIFFICULTIES = (0, 0.2, 0.5, 0.8, 1)
DIGESTS = {
    1: {
        "rooftops": "f3d1b081f2e7",
        "streets": "1c5b990a9574",
        "stairs": "ca2351327780",
        "towers": "57c3f8dcbc1f",
        "treetops": "046e0381bc0d",
        "caverns": "a65961cd974d",
        "alleys": "9eab23e214f3",
        "ruins": "69e38ae4d4ed",
        "trails": "b7c3fd1d12a6",
        "mixed": "1f669de88988",
    }
}


def generate_levels(style, seed_count):
    return [
        generate(split, seed, difficulty, style)
        for split in SPLITS
        for seed in range(seed_count)
        for difficulty in DIFFICULTIES
    ]


def get_columns(level):
    """Return each column as a string from top to bottom."""
    return ["".join(column) for column in zip(*level.text.split(), strict=True)]


def get_gap_widths(level):
    """Return the width of each run of columns without a standable tile."""
    standable_flags = (
        "x" if re.search("[^#^][#=]", column) else " " for column in get_columns(level)
    )
    return [len(run) for run in re.findall(" +", "".join(standable_flags))]


@pytest.mark.parametrize("style", STYLES)
def test_generator_version_has_stable_digests(style):
    text = "".join(level.text for level in generate_levels(style, 20))
    assert hashlib.sha256(text.encode()).hexdigest()[:12] == DIGESTS[GENERATOR_VERSION][style]


@pytest.mark.parametrize("style", STYLES)
def test_levels_are_clearable_without_death(style):
    for level in generate_levels(style, 1):
        actions = solve(level)
        assert actions, level.text
        state, outcomes = make_spawn_state(level), []
        for action in actions:
            state, outcome, _ = advance_state(level, state, NIBBLES[action], 4)
            outcomes.append(outcome)
        assert outcomes == [ALIVE] * (len(actions) - 1) + [COMPLETED]


@pytest.mark.parametrize("style", STYLES)
def test_spawns_are_safe_and_gaps_fit_window(style):
    for level in generate_levels(style, 10):
        rows = level.text.split()
        assert all(rows[row + 1][column] == "#" for column, row in [*level.spawns, level.goal])
        for start_index in range(level.starts):
            assert advance_state(level, make_spawn_state(level, start_index), 0, 128)[1] == ALIVE
        assert max(get_gap_widths(level), default=0) <= 8
        assert 14 <= level.height <= 20


@pytest.mark.parametrize("style", STYLES)
def test_width_encodes_split(style):
    remainders = {
        split: {generate(split, seed, seed / 40, style).width % 4 for seed in range(41)}
        for split in SPLITS
    }
    assert remainders == {"held-out": {0}, "validation": {1}, "training": {2, 3}}


def test_final_platform_does_not_reveal_split():
    def get_mean_final_length(split):
        levels = (generate(split, seed, 0.5) for seed in range(600))
        rows = (level.text.split()[level.goal[1] + 1] for level in levels)
        return sum(min(len(row) - len(row.rstrip("#")), 12) for row in rows) / 600

    means = [get_mean_final_length(split) for split in SPLITS]
    assert max(means) - min(means) < 0.4


def test_medium_rooftops_contain_every_obstacle():
    levels = [generate("training", seed, 0.5) for seed in range(100)]
    gap_counts = Counter(width for level in levels for width in get_gap_widths(level))
    assert all(gap_counts[width] >= 15 for width in range(2, 9)), gap_counts
    for pattern in (r"\.\^\.", r"\.\^\^\.", r"\.\^\^\^\.", r"\.==\.", "===", "h", "v", "^.*#"):
        assert sum(bool(re.search(pattern, level.text)) for level in levels) >= 15, pattern


@pytest.mark.parametrize("style", STYLES)
def test_hazard_density_increases_with_difficulty(style):
    def get_hazard_fraction(difficulty):
        levels = [generate("training", seed, difficulty, style) for seed in range(40)]
        hazard_count = sum(sum(get_gap_widths(level)) + level.text.count("^") for level in levels)
        return hazard_count / sum(level.width for level in levels)

    assert get_hazard_fraction(0) < get_hazard_fraction(0.5) < get_hazard_fraction(1)


def test_mixed_levels_vary_in_size_and_endpoints():
    levels = generate_levels("mixed", 60)
    assert {level.height for level in levels} == set(range(14, 21))
    assert any(level.spawns[0][0] == 0 for level in levels)
    assert any(level.goal[0] == level.width - 1 for level in levels)
    assert any(level.width > 150 and not level.checkpoints for level in levels)


def test_level_name_contains_split_style_and_seed():
    assert generate("held-out", 17, 0.5).name == "held-out-17"
    assert generate("training", 3, 0.5, "towers").name == "training-towers-3"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("test", 0, 0.5), "no split 'test'"),
        (("training", -1, 0.5), "seed must be 0 or more"),
        (("training", 0, 1.5), "between 0 and 1"),
        (("training", 0, float("nan")), "between 0 and 1"),
        (("training", 0, 0.5, "lava"), "no style 'lava'"),
    ],
)
def test_invalid_arguments_are_rejected_with_cause(arguments, cause):
    with pytest.raises(LabError, match=cause):
        generate(*arguments)


def test_generator_imports_without_numpy():
    imports = "from lab.games.skyline import campaign, generator, solver"
    code = f"import sys; sys.modules['numpy'] = None; {imports}"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
