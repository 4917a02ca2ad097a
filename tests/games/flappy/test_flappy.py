import json
import struct
from functools import cache

import pytest

from lab import api
from lab.apps.cli import main
from lab.apps.worker.play import Play
from lab.errors import LabError
from lab.formats.demo import read_demo
from lab.formats.model_files import read_model_bytes
from lab.games.catalogue import GAMES
from lab.games.flappy.physics import FLAP, SPAWN_STATE, advance_state
from lab.games.interface import SPLITS, TERMINATED, TRUNCATED
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("short_final_evaluation")

GAME = GAMES["flappy"]


def solve(course):
    """Return actions that pass every pipe, found by depth-first search."""

    @cache
    def search(state):
        if state[3] == course.pipe_count:
            return b""
        for action in (0, 1):
            next_state, crashed = advance_state(course, state, action, 4)
            if not crashed and (suffix := search(next_state)) is not None:
                return bytes([action]) + suffix
        return None

    return search(SPAWN_STATE)


def test_flap_matches_hand_computed_values():
    environment = GAME.environment(GAME.limits)
    course = GAME.generate("training", 0, 0.5, "")
    environment.reset(course)
    observation, reward, _ = environment.step(1)
    rise = 68 + 64 + 60 + 56
    assert environment.state == (128, 3008 - rise, -56, 0)
    gap_offset = (3200 - rise - course.gap_centres[0]) / 1024
    assert struct.unpack("<4f", observation) == pytest.approx(
        (rise / 3200, 56 / 96, gap_offset, 3.125)
    )
    assert reward == pytest.approx(0.1 * 4 / 60)


@pytest.mark.parametrize(("action", "tick_count"), [(0, 43), (1, 49)])
def test_constant_action_crashes_at_expected_tick(action, tick_count):
    environment = GAME.environment(GAME.limits)
    environment.reset(GAME.generate("training", 0, 0.5, ""))
    while not (status := environment.step(action)[2]):
        pass
    assert status == TERMINATED
    assert environment.reward_totals() == pytest.approx((0, (tick_count - 1) / 600))


@pytest.mark.parametrize(
    ("top_offset", "crashed"), [(-1, True), (0, False), (1216, False), (1217, True)]
)
def test_pipe_collides_unless_bird_is_inside_gap(top_offset, crashed):
    course = GAME.generate("training", 0, 0.5, "")
    y = course.gap_centres[0] - 800 + top_offset
    assert advance_state(course, (3840 - 384, y, -4, 0), False, 1)[1] == crashed
    assert not advance_state(course, (3840 - 384 - 32, y, -4, 0), False, 1)[1]


def test_hardest_courses_are_clearable_with_expected_return():
    environment = GAME.environment(GAME.limits)
    for seed in range(3):
        course = GAME.practice(seed, 1.0, "")
        actions = solve(course)
        environment.reset(course)
        _, rewards, statuses = zip(*map(environment.step, actions), strict=True)
        seconds = len(GAME.inputs_of(course, actions)) / 60
        assert sum(rewards) == pytest.approx(10 + seconds / 10)
        assert (statuses[-1], environment.cleared, environment.progress) == (TRUNCATED, True, 1)


def test_pipes_encode_split_and_short_course_shares_digest():
    for index, split in enumerate(SPLITS):
        course = GAME.generate(split, 7, 0.5, "")
        assert {centre % 3 for centre in course.gap_centres} == {index}
        assert course.pipe_count == 100
    short_course, long_course = GAME.practice(7, 0.0, ""), GAME.generate("training", 7, 0.5, "")
    assert (short_course.digest, short_course.gap_centres) == (
        long_course.digest,
        long_course.gap_centres[:11],
    )


def test_course_beyond_limit_is_rejected():
    with pytest.raises(LabError, match="pipes must be from 1 to 150"):
        GAME.parse_level("course 1\ngap 100\npipes 151", "long")


def test_held_key_is_recorded_as_single_flap():
    play, (lesson, *_) = Play(), GAME.lessons()
    course = GAME.parse_level(lesson.text, lesson.name)
    tap_inputs = GAME.inputs_of(course, solve(course))
    held_inputs = bytes(
        FLAP * any(tap_inputs[max(tick - 2, 0) : tick + 1]) for tick in range(len(tap_inputs))
    )
    assert held_inputs != tap_inputs
    play.open_level({"game": "flappy", "district": lesson.name})
    assert play.advance(bytes(43) + held_inputs)["cleared"] == "player"
    document = json.loads(play.export_demo()) | {
        "inputs": "0" * 43 + "".join(map(str, held_inputs))
    }
    demo = read_demo(json.dumps(document).encode())
    assert (demo.inputs, demo.deaths, demo.level.pipe_count) == (bytes(43) + tap_inputs, 1, 5)


def test_model_controls_only_its_game():
    play = Play()
    play.set_model(read_model_bytes("flappy"))
    play.open_level({"game": "flappy", "seed": 5, "difficulty": 0.5, "style": ""})
    assert play.advance(bytes(1100), is_model_controlled=True)["cleared"] == "model"
    play.open_level({"district": "district-01"})
    assert play.advance(bytes(8), is_model_controlled=True, ghost=True)["ghost"] is None
    with pytest.raises(LabError, match="for flappy, and this level is for skyline"):
        play.set_model(read_model_bytes("flappy"))


def test_bundled_actor_clears_unseen_courses():
    report = api.evaluate("flappy", sticky=0)
    result = report["results"][-1]
    assert (result["exposure"], result["episodes"]) == ("unseen", 200)
    assert result["clears"] >= 180
    assert report["model"]["decisions"] <= 500_000


def test_recorded_demos_can_be_cloned(tmp_path):
    assert main(["record", "flappy", "--out", str(tmp_path / "demos"), "--count", "20"]) == 0
    api.train("flappy", tmp_path / "clone", demos=tmp_path / "demos", decisions=0, hold_back=0)
    result = api.evaluate(tmp_path / "clone", sticky=0, wide=10)["results"][-1]
    assert result["progress"] > 0.05


def test_classic_preset_matches_specification():
    settings = resolve_run_settings({"game": "flappy", "recipe": "classic"})
    assert settings.environments * settings.horizon == 10_240
    expected = {"hidden": "128,128", "minibatch": 1024, "horizon": 64, "learning_rate": 3e-4}
    expected |= {"anneal": True, "entropy_weight": 0.01, "clip": 0.2, "gae_lambda": 0.95}
    expected |= {"gamma": 0.99, "decisions": 500_000}
    assert expected.items() <= settings.to_dict().items()


@pytest.mark.parametrize(("interval", "cause"), [(1, "ceiling"), (1000, "ground"), (9, "pipe")])
def test_crash_reports_cause(interval, cause):
    environment = GAME.environment(GAME.limits)
    environment.reset(GAME.generate("training", 0, 1.0, ""))
    while not environment.step(int(environment.decisions % interval == 0))[2]:
        pass
    assert [crash.explain().cause for crash in environment.fatalities] == [cause]


@pytest.mark.parametrize("seed", [3, 11])
def test_default_preset_passes_first_pipe_on_seeds_that_favour_survival(seed):
    run = Trainer(resolve_run_settings({"game": "flappy", "seed": seed}))
    while run.decisions < 50_000:
        run.advance(10**6)
    assert max(row["return"] or 0 for row in run.history.metrics.read_rows()) > 1
