"""Compares the engine with reference traces and with a naive reference implementation."""

import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.games.replay import record_trajectory
from lab.games.skyline.level import parse_level
from lab.games.skyline.physics import ALIVE, STATE_FIELDS, advance_state, make_spawn_state
from lab.games.skyline.playthrough import POSE_FIELDS, Playthrough, expand_nibbles

SCRIPT_PATH = Path(__file__).with_name("check_traces.py")
ROOT = Path(__file__).parents[3]
trace_module = runpy.run_path(str(SCRIPT_PATH))


@pytest.mark.parametrize("path", trace_module["TRACES"], ids=lambda path: path.stem)
def test_engine_matches_trace(path):
    trace_module["check_trace"](path)


def test_engine_matches_traces_in_pyodide():
    command = ["node", "tools/pyodide_run.mjs", str(SCRIPT_PATH)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert "28 traces match" in result.stdout, result.stderr[-1000:]


def test_engine_imports_without_numpy():
    code = "import sys, lab.formats.demo; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


def simulate_reference_tick(rows, level, state, nibble):
    def get_tile(column, row):
        if not 0 <= column < len(rows[0]):
            return "#"
        return rows[row][column] if 0 <= row < len(rows) else "."

    body = SimpleNamespace(**dict(zip(STATE_FIELDS, state, strict=True)))
    left, right, jump, dash_button = (nibble >> bit & 1 for bit in range(4))
    direction = right - left
    if direction and body.dash == 0:
        body.facing = direction
    body.buffer = 6 if jump and not body.held else max(body.buffer - 1, 0)
    body.held, body.cool = jump, max(body.cool - 1, 0)
    if dash_button and body.charge and body.cool == 0:
        body.dash, body.cool, body.charge = 8, 32, 0
    if body.dash > 0:
        body.vx, body.vy, body.dash = body.facing * 80, 0, body.dash - 1
    else:
        body.vx = max(-32, min(32, body.vx))
        body.vx += max(-4, min(4, direction * 32 - body.vx))
        if body.buffer > 0 and body.coyote > 0:
            body.vy, body.buffer, body.coyote = -96, 0, 0
        body.vy = min(body.vy + (6 if body.vy >= 0 else 4 if jump else 12), 112)
    body.x += body.vx
    column = (body.x + 191 if body.vx > 0 else body.x) >> 8
    if body.vx and "#" in (get_tile(column, body.y >> 8), get_tile(column, (body.y + 223) >> 8)):
        body.x, body.vx = column * 256 - 192 if body.vx > 0 else (column + 1) * 256, 0
    feet_y, body.y = body.y + 224, body.y + body.vy
    row = (body.y + 223 if body.vy > 0 else body.y) >> 8
    touched_tiles = (get_tile(body.x >> 8, row), get_tile((body.x + 191) >> 8, row))
    body.coyote = max(body.coyote - 1, 0)
    if body.vy > 0 and ("#" in touched_tiles or ("=" in touched_tiles and feet_y <= row * 256)):
        body.y, body.vy, body.coyote, body.charge = row * 256 - 224, 0, 6, 1
    elif body.vy < 0 and "#" in touched_tiles:
        body.y, body.vy = (row + 1) * 256, 0
    body.t += 1
    centre_x, centre_y = body.x + 96, body.y + 112
    drone_centres = [drone.get_centre(body.t) for drone in level.drones]
    hit_drone = any(abs(x - centre_x) < 160 and abs(y - centre_y) < 160 for x, y in drone_centres)
    if body.y >= len(rows) * 256 or get_tile(centre_x >> 8, centre_y >> 8) == "^" or hit_drone:
        return make_spawn_state(level, body.checkpoints, body.t)
    body.checkpoints = max(
        body.checkpoints, sum(gate_column <= centre_x >> 8 for gate_column, _ in level.checkpoints)
    )
    return tuple(vars(body).values())


@st.composite
def draw_random_rows(draw):
    rng = draw(st.randoms(use_true_random=True))
    height, width = rng.randint(1, 9), rng.randint(4, 20)
    grid = [rng.choices(".#=^hv", [60, 18, 8, 2, 0.5, 0.5], k=width) for _ in range(height)]
    for marker, column in zip("SCCG", sorted(rng.sample(range(width), 4)), strict=True):
        grid[rng.randrange(height)][column] = marker
    return ["".join(row) for row in grid]


HELD_INPUTS = st.lists(st.tuples(st.integers(0, 15), st.integers(1, 14)), min_size=40, max_size=60)


@given(draw_random_rows(), HELD_INPUTS)
def test_engine_matches_reference_on_random_levels(rows, holds):
    level = parse_level("\n".join(rows))
    playthrough, expected = Playthrough(level), make_spawn_state(level)
    for nibble in (nibble for nibble, tick_count in holds for _ in range(tick_count)):
        playthrough.tick(nibble)
        expected = simulate_reference_tick(rows, level, expected, nibble)
        assert playthrough.state == expected
        assert len(playthrough.observe()) == 188
        if playthrough.completed:
            assert (playthrough.state[0] + 96) >> 8 == level.goal[0]
            break


@given(draw_random_rows(), HELD_INPUTS)
def test_expanded_decisions_reach_same_state(rows, holds):
    level = parse_level("\n".join(rows))
    state, nibbles = make_spawn_state(level), []
    for nibble, _ in holds:
        nibbles.append(nibble)
        state, outcome, _ = advance_state(level, state, nibble, 4)
        if outcome != ALIVE and (state[0] + 96) >> 8 >= level.goal[0]:
            break
    pose_values = record_trajectory(Playthrough(level), expand_nibbles(level, nibbles))["values"]
    last_pose = dict(zip(POSE_FIELDS, pose_values[-len(POSE_FIELDS) :], strict=True))
    assert (last_pose["x"], last_pose["y"], last_pose["t"]) == (
        state[0],
        state[1],
        state[STATE_FIELDS.index("t")],
    )
