"""Teaching by correction: marked demos, takeovers, the student, and the terminal's loop."""

import csv
import json
import subprocess
import sys
from pathlib import Path
from random import Random

import gymnasium
import numpy as np
import pytest

from lab.api import teach
from lab.apps.cli import main
from lab.apps.worker.play import Play
from lab.apps.worker.takeovers import Takeovers, decode_failure
from lab.apps.worker.teaching import Teaching
from lab.errors import LabError
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.policies import ActorPolicy
from lab.evaluation.takeover import REACTION_DECISIONS, Failure, Takeover
from lab.formats.actor import read_actor
from lab.formats.demo import read_demo, verify_demo, write_demo
from lab.formats.files import read_demos
from lab.formats.model_files import read_model_bytes
from lab.games.catalogue import GAMES
from lab.games.interface import TERMINATED, TRUNCATED
from lab.learners.cloning.algorithm import BehaviourCloning
from lab.learners.cloning.config import CloningSettings
from lab.learners.cloning.labels import label_demo
from lab.learners.dqn.imitation import label_decisions
from lab.learners.teaching import student
from lab.learners.teaching.recordings import Recording
from lab.learners.teaching.routes import convert_demo
from lab.learners.teaching.task_takeover import is_successful_end
from lab.learners.teaching.teachers import Teacher
from lab.training.config import resolve_run_settings
from lab.training.teaching import loop, session
from lab.training.teaching.loop import run_to_completion
from lab.training.teaching.session import TeachingSession
from lab.training.trainer import Trainer
from tests.examples import read_examples, run_example

FIXTURES = Path(__file__).parent.parent / "fixtures"
RIGHT_ACTION, JUMP_ACTION = 2, 5
RIGHT, JUMP = 2, 4
PIT_LEVEL = "\n".join(["." * 30] * 3 + ["S" + "." * 28 + "G", "#" * 14 + ".." + "#" * 14])


@pytest.fixture(autouse=True)
def reduce_budgets(monkeypatch):
    monkeypatch.setattr(student, "_MAX_UPDATES", 100)
    monkeypatch.setattr(session, "_MAX_VALIDATION_LEVELS", 2)
    monkeypatch.setattr(session, "_MAX_ANCHOR_BATCHES", 1)
    build_settings = loop.build_evaluation_settings
    overrides = {"wide": 0, "episodes": 1, "sticky": 0}
    monkeypatch.setattr(
        loop, "build_evaluation_settings", lambda game, _: build_settings(game, overrides)
    )


@pytest.fixture
def pit_failure(game):
    """An agent that holds right, and falls into the pit at columns 14 and 15."""
    level, environment = game.parse_level(PIT_LEVEL, "pit"), game.environment(game.limits)
    environment.reset(level)
    while not environment.deaths:
        environment.step(RIGHT_ACTION)
    return Failure(level, [RIGHT_ACTION] * environment.decisions)


def jump_over_pit(takeover):
    """Play as a person does, with a press that is off the decision grid."""
    while takeover.outcome == "playing":
        is_jumping = 12 * 256 + 50 < takeover.playthrough.state[0] < 15 * 256
        takeover.tick(RIGHT | JUMP * is_jumping)
    return takeover.build_recording({"source": "scripted"})


def read_curve(directory):
    return list(csv.DictReader((directory / "curve.csv").read_text().splitlines()))


def test_takeover_rewinds_to_ground_and_returns_control_after_landing(game, pit_failure):
    takeover = Takeover(game, pit_failure)
    rewound_ticks = 4 * len(pit_failure.actions) - takeover.start_tick
    assert takeover.playthrough.is_stable
    assert 45 <= rewound_ticks <= 75
    demo = jump_over_pit(takeover)
    assert takeover.playthrough.is_stable
    assert 16 <= takeover.playthrough.column <= 20
    assert (demo.source, demo.completed) == ("correction", False)
    assert demo.teacher_ticks == ((takeover.start_tick, len(demo.inputs)),)
    assert takeover.decision_count == (len(demo.inputs) - takeover.start_tick) / 4
    stored_demo = read_demo(write_demo(demo))
    assert (stored_demo.inputs, stored_demo.teacher_ticks) == (demo.inputs, demo.teacher_ticks)


def test_run_up_moves_takeover_away_from_edge(game):
    level = game.parse_level(PIT_LEVEL, "pit")
    failure = Failure(level, [RIGHT_ACTION] * 18 + [JUMP_ACTION] * 16)
    assert Takeover(game, failure).start_tick == 4 * 18  # The agent jumps at this decision.
    assert Takeover(game, failure, run_up=5).start_tick == 4 * 14


def test_retry_rewinds_further(game, pit_failure):
    assert Takeover(game, pit_failure, 1).start_tick == Takeover(game, pit_failure).start_tick - 48


def test_failed_attempt_costs_decisions_and_gives_no_recording(game, pit_failure):
    takeover = Takeover(game, pit_failure)
    while takeover.outcome == "playing":
        takeover.step(RIGHT_ACTION)
    assert (takeover.outcome, takeover.decision_count) == ("failed", 12)
    assert takeover.build_recording({"source": "model"}) is None


def test_flappy_returns_control_after_next_pipe():
    flappy = GAMES["flappy"]
    takeover = Takeover(flappy, Failure(flappy.generate("training", 0, 0.5, ""), [0] * 11))
    Teacher(read_actor(read_model_bytes("flappy")), Random(0)).play_takeover(takeover, 100)
    assert (takeover.outcome, takeover.playthrough.column) == ("passed", 1)


def test_cloning_and_dqn_label_only_teacher_decisions(game, pit_failure):
    takeover = Takeover(game, pit_failure)
    demo = jump_over_pit(takeover)
    expected = [0] * (takeover.start_tick // 4) + [1] * takeover.decision_count
    assert label_demo(demo, CloningSettings()).weights == expected
    assert label_decisions(demo, bytes)[1] == expected
    overrides = {"decisions": 0, "clone_updates": 1, "retrace_weight": 0}
    run = Trainer(resolve_run_settings(overrides), [demo])
    run.learner.advance(10**9)
    assert isinstance(run.learner, BehaviourCloning)
    assert run.learner.build_summary()["samples"] == takeover.decision_count


def test_labels_of_off_grid_correction_pass_obstacle_at_decision_ticks(game, pit_failure):
    takeover = Takeover(game, pit_failure)
    for _ in range(41):  # A pause must not become a label.
        takeover.tick(0)
    recordings = run_to_completion(convert_demo(jump_over_pit(takeover)))
    assert len(recordings) > 1
    for recording in recordings:
        assert recording.label_indices[0] == takeover.start_tick // 4
        assert 0 not in recording.actions
        environment = game.environment(game.limits)
        environment.reset(recording.level)
        for action in recording.actions:
            environment.step(action)
        assert (environment.deaths, environment.state[0] // 256 >= 16) == (0, True)


def test_fatal_life_of_opening_demo_is_not_labelled(game, pit_failure):
    level = pit_failure.level
    clearing_actions = [RIGHT_ACTION] * 26 + [JUMP_ACTION] * 6 + [RIGHT_ACTION] * 40
    takeover = Takeover(game, Failure(level))
    for action in [*pit_failure.actions, *clearing_actions]:
        if takeover.outcome == "playing":
            takeover.step(action)
    demo = takeover.build_recording({"source": "model"})
    assert (demo.completed, demo.deaths, demo.teacher_ticks) == (True, 1, ())
    labels = [
        recording.actions[index]
        for recording in run_to_completion(convert_demo(demo))
        for index in recording.label_indices
    ]
    assert labels == clearing_actions[: takeover.decision_count - len(pit_failure.actions)]


def test_assisted_demo_marks_player_ticks():
    play = Play()
    play.open_level({"text": "S" + "." * 20 + "G\n" + "#" * 22, "name": "flat"})
    play.set_model(read_model_bytes("hold-right"))
    for tick_count, is_model_controlled in [(3, False), (5, False), (8, True), (4, False)]:
        play.advance(bytes([RIGHT] * tick_count), is_model_controlled)
    play.advance(bytes(400), True)
    demo = read_demo(play.export_demo())
    assert demo.teacher_ticks == ((0, 8), (16, 20))
    assert label_demo(demo, CloningSettings()).weights[:6] == [1, 1, 0, 0, 1, 0]


@pytest.mark.parametrize(
    "ranges",
    [None, [], [[3]], [[4, 4]], [[-1, 4]], [[0, 10**6]], [[0.0, 4]], [[8, 9], [0, 4]], "x"],
)
def test_invalid_teacher_ticks_are_rejected(ranges):
    document = json.loads((FIXTURES / "0.5.0/correction.json").read_bytes())
    with pytest.raises(LabError, match="teacher_ticks must be"):
        read_demo(json.dumps(document | {"teacher_ticks": ranges}).encode())


def test_correction_with_teacher_death_is_rejected(game, pit_failure):
    inputs, metadata = bytes([RIGHT] * 200), {"source": "correction"}
    with pytest.raises(LabError, match="failed correction"):
        verify_demo(game, pit_failure.level, inputs, metadata, teacher_ticks=((40, 200),))


@pytest.mark.parametrize("name", ["correction", "assisted-demo"])
def test_stored_version_2_demo_round_trips(name):
    file_bytes = (FIXTURES / f"0.5.0/{name}.json").read_bytes()
    assert write_demo(read_demo(file_bytes)) == file_bytes


@pytest.mark.parametrize(
    ("rewards", "status", "expected"),
    [
        ([1, 1, 1], TERMINATED, False),
        ([-1, -1, -1], TERMINATED, True),
        ([0, 0, 1], TERMINATED, True),
        ([0, 0, 0], TERMINATED, False),
        ([-1, -1, -100], TERMINATED, False),
        ([-1, -1, -1], TRUNCATED, False),
    ],
)
def test_task_end_is_classified_by_its_rewards(rewards, status, expected):
    task = GAMES["gym:CartPole-v1"]
    environment = task.environment(task.limits)
    environment.reset(task.generate("training", 0, 0, ""))
    assert is_successful_end(environment, rewards, status) == expected


@pytest.mark.parametrize("kind", ["actor", "gru", "cnn"])
def test_fit_keeps_architecture_and_raises_label_probability(game, pit_failure, kind):
    parent = read_actor((FIXTURES / f"0.4.0/{kind}.safetensors").read_bytes())
    teaching = TeachingSession("skyline", {}, parent)
    run_to_completion(teaching.record_anchors())
    recording, *_ = run_to_completion(convert_demo(jump_over_pit(Takeover(game, pit_failure))))
    run_to_completion(teaching.add_recording(recording))
    run_to_completion(teaching.student.fit())
    actor = read_actor(teaching.serialise_actor())
    assert actor.architecture == parent.architecture

    def count_matches(model):
        policy = ActorPolicy(model)
        policy.start_episode(0, Random(0))
        actions = [policy.act([0], [observation])[0] for observation in recording.observations]
        return sum(actions[i] == recording.actions[i] for i in recording.label_indices)

    assert count_matches(actor) > count_matches(parent)


def test_anchors_preserve_good_parent(game, pit_failure, observations):
    parent = read_actor(read_model_bytes("robust"))
    teaching = TeachingSession("skyline", {}, parent)
    run_to_completion(teaching.record_anchors())
    run_to_completion(teaching.add_recording(jump_over_pit(Takeover(game, pit_failure))))
    run_to_completion(teaching.student.fit())
    old_actions, new_actions = (
        ActorPolicy(actor).compute_logits(b"".join(observations)).argmax(0)
        for actor in (parent, teaching.actor)
    )
    assert np.mean(old_actions == new_actions) > 0.85


def test_terminal_and_python_spend_exact_budget_on_training_levels(tmp_path, capsys):
    arguments = [
        "teach",
        "--teacher",
        "robust",
        "--teacher-decisions",
        "500",
        "--demo-decisions",
        "100",
        "--seed",
        "3",
        "--out",
    ]
    assert main([*arguments, str(tmp_path / "cli")]) == 0
    assert "unseen episodes cleared" in capsys.readouterr().out
    teach("robust", out=tmp_path / "api", teacher_decisions=500, demo_decisions=100, seed=3)
    actor_bytes = (tmp_path / "cli/actor.safetensors").read_bytes()
    assert actor_bytes == (tmp_path / "api/actor.safetensors").read_bytes()

    last_row, demos = read_curve(tmp_path / "cli")[-1], read_demos(tmp_path / "cli/demos")
    assert int(last_row["teacher_decisions"]) == 500
    assert (
        len(demos) == int(last_row["demos"]) + int(last_row["corrections"]) > int(last_row["demos"])
    )
    actor = read_actor(actor_bytes)
    assert all(demo.level.name.startswith("training-") for demo in demos)
    assert {classify_exposure(actor, demo.level) for demo in demos} == {"seen"}
    assert (
        classify_exposure(actor, actor.game.generate("validation", 0, 0.5, "rooftops")) == "unseen"
    )

    with pytest.raises(LabError, match=r"already contains actor\.safetensors"):
        teach("robust", out=tmp_path / "cli", teacher_decisions=1)
    assert (tmp_path / "cli/actor.safetensors").read_bytes() == actor_bytes


def test_sloppy_teacher_corrects_flappy_and_respects_budget(tmp_path):
    teach("flappy", out=tmp_path, teacher_decisions=200, demo_decisions=0, sloppy=True)
    assert int(read_curve(tmp_path)[-1]["teacher_decisions"]) == 200
    assert {demo.source for demo in read_demos(tmp_path / "demos")} == {"correction"}


def test_teacher_that_always_fails_gives_no_actor(tmp_path):
    with pytest.raises(LabError, match="attempts failed"):
        teach(lambda _: 0, "flappy", tmp_path, teacher_decisions=100)
    assert not (tmp_path / "actor.safetensors").exists()


def test_function_teaches_continuous_actions(tmp_path):
    teach(lambda _: [1.5], "gym:Pendulum-v1", tmp_path, teacher_decisions=250, demo_decisions=50)
    policy = ActorPolicy(read_actor((tmp_path / "actor.safetensors").read_bytes()))
    policy.start_episode(0, Random(0))
    [[torque]] = policy.act([0], [np.array([0, 1, 0.5], "f4").tobytes()])
    assert torque == pytest.approx(1.5, abs=0.2)


def test_game_that_cannot_restore_state_is_rejected_by_name(tmp_path):
    unseeded_rng = np.random.default_rng(0)

    def make_noisy_cartpole():
        env = gymnasium.make("CartPole-v1")
        return gymnasium.wrappers.TransformObservation(
            env, lambda observation: observation * unseeded_rng.random(dtype="f4"), None
        )

    with pytest.raises(LabError, match=r"^gym:.+ cannot restore a state"):
        teach(lambda _: 0, make_noisy_cartpole, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_page_services_retrain_retry_and_count_failed_time():
    teaching, takeovers, statuses = Teaching(), Takeovers(), []

    def run_until_idle():
        statuses.append(teaching.advance())
        while not statuses[-1]["is_idle"]:
            statuses.append(teaching.advance())

    teaching.open_session("skyline", {"seed": "1"}, None, "")
    run_until_idle()
    assert (statuses[-1]["has_actor"], teaching.take_failure()) == (False, None)
    teaching.add_demo((FIXTURES / "0.5.0/assisted-demo.json").read_bytes())
    run_until_idle()
    assert statuses[-1]["failure_count"] >= 2

    message = teaching.take_failure()
    assert message["level_name"].startswith("training-")
    takeovers.begin_takeover(message, 0)
    assert takeovers.advance(bytes(240))["is_unattended"]
    with pytest.raises(LabError, match="has not passed"):
        takeovers.export_demo(1)
    takeover = Takeover(GAMES["skyline"], decode_failure(message), run_up=REACTION_DECISIONS)
    Teacher(read_actor(read_model_bytes("robust")), Random(0)).play_takeover(takeover, 75)
    opening = takeovers.begin_takeover(message, 1)
    inputs = bytes(takeover.playthrough.inputs[opening["start_tick"] :])
    assert takeovers.advance(inputs)["outcome"] == "passed"
    statuses.clear()
    teaching.add_demo(takeovers.export_demo(7.5)["data"], message)
    run_until_idle()

    [retry] = [status["retry"] for status in statuses if status["retry"]]
    assert (retry["start_tick"], retry["scene"]) == (opening["start_tick"], opening["scene"])
    [(seconds, _)] = [status["validation"] for status in statuses if status["validation"]]
    assert seconds == pytest.approx(7.5 + 8 / 60)
    assert (statuses[-1]["demo_count"], statuses[-1]["correction_count"]) == (1, 1)
    assert classify_exposure(read_actor(teaching.export_actor()), takeover.level) == "seen"


def test_takeover_service_imports_neither_numpy_nor_learners():
    code = (
        "import sys, lab.apps.worker.takeovers; "
        "sys.exit('numpy' in sys.modules or 'lab.learners' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_manual_function_teaches_cartpole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Mean return" in run_example(read_examples("teaching.md")[0])["report"]["verdict"]
    first_row, *_, last_row = read_curve(tmp_path / "runs/pole")
    assert float(last_row["validation"]) > 2 * float(first_row["validation"])


def test_validation_replaces_level_of_demo(game):
    teaching = TeachingSession("skyline", {}, None)
    run_to_completion(teaching.validate_actor())
    first, second = (episode.level for episode in teaching._validation_episodes)
    teaching.reserve_level(Recording(game.parse_level(first.text, "copy"), [], [], []))
    run_to_completion(teaching.validate_actor())
    digests = [episode.level.digest for episode in teaching._validation_episodes]
    assert len(digests) == 2 and digests[0] == second.digest and first.digest not in digests


def test_file_as_output_directory_is_rejected(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(LabError, match="is a file"):
        teach(teacher="robust", out=tmp_path / "taken")
