"""Compares the engine with reference traces. It is a script, so that Pyodide can also run it."""

import json
import struct
from pathlib import Path

from lab.games.interface import Limits
from lab.games.skyline.environment import SkylineEnvironment
from lab.games.skyline.level import parse_level
from lab.games.skyline.physics import STATE_FIELDS
from lab.games.skyline.playthrough import Playthrough

TRACES = sorted((Path(__file__).parent / "traces").glob("*.json"))
UNBOUNDED_LIMITS = Limits(deaths=10**6, stalled=10**6, decisions=10**6)


def check_ticks(level, ticks):
    playthrough = Playthrough(level)
    for digit, expected in zip(ticks["inputs"], ticks["states"], strict=True):
        playthrough.tick(int(digit, 16))
        state = dict(zip(STATE_FIELDS, playthrough.state, strict=True))
        state |= {"deaths": playthrough.deaths, "completed": playthrough.completed}
        assert [state[field] for field in ticks["fields"]] == expected, (state, expected)


def check_decisions(level, decisions):
    environment = SkylineEnvironment(UNBOUNDED_LIMITS)
    observation = environment.reset(level)
    for expected in decisions:
        cells, *scalars = struct.unpack("<144s11f", observation)
        set_bits = [
            bit for bit in range(432) if cells[bit % 12 * 12 + bit % 144 // 12] >> (bit // 144) & 1
        ]
        assert set_bits == expected["ones"]
        assert all(abs(a - b) < 1e-6 for a, b in zip(scalars, expected["scalars"], strict=True))
        observation, reward, _ = environment.step(expected["action"])
        assert abs(reward - expected["reward"]) < 1e-6
        assert environment.state[STATE_FIELDS.index("t")] == expected["t"]


def check_trace(path):
    trace = json.loads(path.read_text())
    level = parse_level(trace["level"])
    check_ticks(level, trace["ticks"])
    check_decisions(level, trace["decisions"])


if __name__ == "__main__":
    for trace_path in TRACES:
        check_trace(trace_path)
    print(f"{len(TRACES)} traces match")
