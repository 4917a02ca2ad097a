import dataclasses
import tracemalloc
import zlib

import numpy as np
import pytest

from lab.envs.training_levels import LevelSettings, TrainingLevels
from lab.envs.vector_env import VectorEnv
from lab.errors import LabError
from lab.formats.checkpoint import MAX_CHECKPOINT_BYTES, read_checkpoint, write_checkpoint
from lab.games.interface import RUNNING, TERMINATED, TRUNCATED
from lab.layout import Layout, push_frame
from lab.learners.dqn.collector import Collector
from lab.learners.dqn.config import DqnSettings
from lab.learners.dqn.demo_buffer import DemoBuffer
from lab.learners.dqn.replay_buffer import ReplayBuffer
from lab.learners.dqn.sum_tree import SumTree


def test_sum_tree_matches_linear_search():
    rng = np.random.default_rng(0)
    priorities, reference = SumTree(200), np.zeros(200, np.int64)
    for _ in range(30):
        indices = rng.permutation(200)[:40]
        values = rng.choice([0, 0, 1, 7, 2**30], 40)
        priorities.set(indices, values)
        reference[indices] = values
        fractions = np.array([0, *rng.random(50), np.nextafter(1, 0)])
        points = (fractions * reference.sum()).astype(np.int64)
        expected = [(reference.cumsum() > point).argmax() for point in points]
        assert priorities.find_indices(fractions).tolist() == expected


def test_importance_weights_correct_prioritised_sampling():
    replay = ReplayBuffer(Layout(("x",)), DqnSettings(prioritised=0.5, importance=1), 100, 2)
    indices = replay.add_episode(bytes(4 * 5))
    replay.enable_sampling(indices[:3], np.zeros(3))
    replay.update_priorities(indices[:3], np.array([1.0, 4.0, 16.0]))
    replay.enable_sampling(indices[3:4], np.zeros(1))  # It gets the highest priority so far.
    sampled_indices, weights = replay.sample(11_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(sampled_indices), [1000, 2000, 4000, 4000], rtol=0.01)
    np.testing.assert_allclose(np.bincount(sampled_indices, weights), 2750, rtol=0.01)


class LoggedGame:
    """Wraps a game, and logs complete episodes. Each observation contains a serial number."""

    def __init__(self, game, frames):
        self._game, self.frames, self.episodes, self.serial = game, frames, [], 0

    def __getattr__(self, name):
        return getattr(self._game, name)

    def environment(self, limits):
        return LoggedEnvironment(self, self._game.environment(limits))


class LoggedEnvironment:
    def __init__(self, log, inner):
        self._log, self._inner = log, inner

    def __getattr__(self, name):
        return getattr(self._inner, name)

    def reset(self, level, start):
        self._stacks, self._steps = [], []
        self._log.episodes.append((self._stacks, self._steps))
        return self._add_serial_number(self._inner.reset(level, start))

    def step(self, action):
        observation, reward, status = self._inner.step(action)
        self._steps.append((action, reward, status))
        return self._add_serial_number(observation), reward, status

    def _add_serial_number(self, observation):
        self._log.serial += 1
        observation = observation[:-4] + np.float32(self._log.serial).tobytes()
        previous_stack = self._stacks[-1] if self._stacks else None
        self._stacks.append(push_frame(previous_stack, observation, self._log.frames))
        return observation


def compute_reference_transitions(episodes, settings):
    """Map each observation to its action, return, discount and next observation."""
    transitions = {}
    for stacks, steps in episodes:
        for step_index in range(len(steps)):
            window = steps[step_index : step_index + settings.n_step]
            n_step_return = sum(
                settings.gamma**k * reward for k, (_, reward, _) in enumerate(window)
            )
            terminated = window[-1][2] == TERMINATED
            transitions[stacks[step_index]] = (
                steps[step_index][0],
                pytest.approx(n_step_return * settings.reward_scale, abs=1e-5),
                pytest.approx(0 if terminated else settings.gamma ** len(window)),
                None if terminated else stacks[step_index + len(window)],
            )
    return transitions


def read_transitions(replay, stack_size):
    batch = replay.get_transitions(np.unique(replay.sample(2000, np.random.default_rng(0))[0]))
    stacks, next_stacks = (
        [
            stack_bytes[start : start + stack_size]
            for start in range(0, len(stack_bytes), stack_size)
        ]
        for stack_bytes in (batch.observations, batch.next_observations)
    )
    rows = zip(
        batch.actions, batch.returns, batch.discounts, next_stacks, batch.has_outcome, strict=True
    )
    return [
        (stack, (action, n_step_return, discount, next_stack if discount else None), has_outcome)
        for stack, (action, n_step_return, discount, next_stack, has_outcome) in zip(
            stacks, rows, strict=True
        )
    ]


@pytest.mark.parametrize(
    ("n_step", "frame_count", "stall_limit"), [(1, 1, 4), (3, 4, 4), (9, 3, 1)]
)
def test_replay_buffer_matches_reference_episode_log(game, n_step, frame_count, stall_limit):
    settings = DqnSettings(environments=5, replay=83, n_step=n_step, frames=frame_count, gamma=0.9)
    settings = dataclasses.replace(settings, patience=stall_limit)
    logged_game, rng = LoggedGame(game, frame_count), np.random.default_rng(0)
    levels = TrainingLevels(game, LevelSettings(levels=10, difficulty=1))
    envs = VectorEnv(logged_game, levels, settings, "", rng, frame_count)
    collector = Collector(envs, settings)
    for step in range(150):
        if step % 20 == 7:
            envs.request_pin(levels.list_names()[step % 3 + 1])
            collector.apply_pin()
        observations = list(envs.observations)
        collector.step(rng.choice(8, 5, p=[0.05, 0.05, 0.4, 0.05, 0.05, 0.1, 0.25, 0.05]))
        if step % 3 == 0:
            expected = compute_reference_transitions(logged_game.episodes, settings)
            transitions = read_transitions(
                collector.replay_buffer, frame_count * game.layout.compact_size
            )
            assert all(
                has_outcome and row == expected[stack] for stack, row, has_outcome in transitions
            )
            assert set(observations) <= {stack for stack, _, _ in transitions}
    assert 40 < len(transitions) <= 83
    statuses = {steps[-1][2] for _, steps in logged_game.episodes if steps}
    assert statuses == {RUNNING, TERMINATED, TRUNCATED}


def read_demos(game, demos, settings):
    demo_buffer = DemoBuffer(game, demos, settings)
    while demo_buffer.pending_count:
        demo_buffer.load_next_demo()
    return read_transitions(demo_buffer.replay_buffer, settings.frames * game.layout.compact_size)


def test_demo_transitions_match_playing_its_actions(game, solved_demos):
    settings, demo = DqnSettings(n_step=3, frames=2, action_bonus="right=0.5"), solved_demos[0]
    environment, steps = game.environment(game.limits), []
    stacks = [environment.reset(demo.level) * 2]
    for nibble in demo.inputs[::4]:
        action = game.nibbles.index(nibble)
        observation, reward, status = environment.step(action)
        steps.append((action, reward + 0.5 * ("right" in game.actions[action]), status))
        stacks.append(push_frame(stacks[-1], observation, 2))
    assert environment.cleared
    windows = [(stacks[start:], steps[start : start + 3]) for start in range(len(steps))]
    expected = [
        next(iter(compute_reference_transitions([window_steps], settings).items()))
        for window_steps in windows
    ]
    transitions = read_demos(game, [demo], settings)
    assert len(transitions) > 0.9 * len(steps) and transitions[-1][1][2] == 0
    assert all(has_outcome and (stack, row) in expected for stack, row, has_outcome in transitions)


def test_demo_has_no_outcomes_after_divergence(game, solved_demos):
    demo = solved_demos[0]
    delayed_demo = dataclasses.replace(demo, inputs=demo.inputs[:8] + bytes(2) + demo.inputs[8:])
    has_outcome = [
        has_outcome for _, _, has_outcome in read_demos(game, [delayed_demo], DqnSettings())
    ]
    assert has_outcome[:2] == [True, True] and not any(has_outcome[2:]) and len(has_outcome) > 20


@pytest.mark.parametrize("frame_count", [1, 8])
def test_half_a_million_decisions_fit_in_200_mb(game, frame_count):
    tracemalloc.start()
    replay = ReplayBuffer(game.layout, DqnSettings(frames=frame_count), 500_000, 8)
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert replay.added_count == 0 and 500_000 * game.layout.compact_size < allocated_bytes < 200e6


def test_replay_buffer_larger_than_checkpoint_is_rejected(game):
    max_capacity = next(
        field.metadata["high"]
        for field in dataclasses.fields(DqnSettings)
        if field.name == "replay"
    )
    ReplayBuffer(game.layout, DqnSettings(), max_capacity, 8)
    with pytest.raises(LabError, match="holds at most"):
        ReplayBuffer(
            Layout(("x",) * (MAX_CHECKPOINT_BYTES // 4 // max_capacity)),
            DqnSettings(),
            max_capacity,
            8,
        )


def test_saved_replay_buffer_is_compressed_and_validated(game):
    settings, rng = DqnSettings(replay=6400), np.random.default_rng(0)
    levels = TrainingLevels(game, LevelSettings(levels=50))
    collector = Collector(VectorEnv(game, levels, settings, "", rng), settings)
    for _ in range(110):
        collector.step(rng.integers(8, size=64))
    checkpoint_bytes = write_checkpoint(collector.replay_buffer.save())
    assert len(checkpoint_bytes) < 6400 * 60
    with pytest.raises(zlib.error):
        collector.replay_buffer.restore(
            read_checkpoint(checkpoint_bytes) | {"observations": b"junk"}
        )
