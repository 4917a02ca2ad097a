"""The result of a sharded run does not depend on which worker computes a shard, or when."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import numpy as np
import pytest

from lab import api
from lab.api.user_code import activate_user_code
from lab.distributed import parallel_executor
from lab.errors import LabError
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.learners.ppo.shard import RolloutSummary
from lab.nn.distributions.categorical import Categorical
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import load_stored_settings, resolve_run_settings
from lab.training.loop import train_run
from lab.training.shard_worker import ShardWorker, build_init_message, choose_worker_count
from lab.training.trainer import Trainer
from tests.processes import is_running, wait_until
from tests.training_runs import create_trainer, finish_run

SMALL_SETTINGS = {"environments": 8, "horizon": 12, "minibatch": 40, "epochs": 2, "decisions": 430}
SMALL_SETTINGS |= {
    "levels": 30,
    "districts": 0,
    "patience": 6,
    "shards": 4,
    "hidden": 8,
    "block": 4,
}
SETTINGS_BY_KIND = {
    "plain": {},
    "memory": {"memory": 4, "sticky": 0.3, "reward_weights": "death=3", "anneal_entropy": True},
    "evolving levels and target_kl": {"order": "evolve", "target_kl": 2e-4},
    "convolutions": {"network": "cnn", "frames": 2, "order": "replay"},
    "continuous": {"game": "gym:Pendulum-v1", "normalise": True, "normalise_rewards": True},
    "parent": {"hidden": 48, "warm_up": 1, "order": "curriculum"},
}


class FakeConnection:
    """An in-process worker that responds after a delay, and fails at message `fail_at`."""

    def __init__(self, fail_at=None, should_hang=False):
        self.worker, self.fail_at, self.should_hang = ShardWorker(), fail_at, should_hang
        self.message_count, self.closed, self.delay = 0, False, 0

    def send(self, message):
        self.message_count += 1
        self.response, self.delay = (
            self.worker.handle_message(message),
            2 * (self.message_count > 1),
        )

    def receive(self, seconds):
        if self.message_count == self.fail_at:
            if self.should_hang:
                return None
            raise ConnectionError
        self.delay -= 1
        return self.response if self.delay < 0 else None

    def close(self):
        self.closed = True


def make_run(kind="plain", **overrides):
    parent = read_model_bytes("robust") if kind == "parent" else None
    return create_trainer(SMALL_SETTINGS | SETTINGS_BY_KIND[kind] | overrides, (), parent)


def add_workers(run, *connections):
    for connection in connections:
        run.executor.add_worker(connection, build_init_message(run))
    return run


@pytest.mark.parametrize("kind", SETTINGS_BY_KIND)
def test_worker_count_does_not_change_result(kind):
    expected = finish_run(make_run(kind))
    for connection_count in (1, 3):
        connections = [FakeConnection() for _ in range(connection_count)]
        run = add_workers(make_run(kind), *connections)
        assert finish_run(run, budget=connection_count) == expected
        assert run.worker_count == connection_count + 1
        assert all(connection.message_count > 5 for connection in connections)


@pytest.mark.parametrize("kind", SETTINGS_BY_KIND)
def test_checkpoint_resumes_on_any_worker_count(kind):
    rng, run = Random(kind), make_run(kind)
    while run.stage != "finished":
        add_workers(run, *(FakeConnection() for _ in range(rng.randrange(3))))
        for _ in range(rng.randrange(1, 110)):
            run.advance(1)
        run, warning = resume_run(save_run(run))
        assert not warning
    assert finish_run(run) == finish_run(make_run(kind))


def test_resume_after_every_step_needs_no_extra_steps():
    uninterrupted_run, resumed_run = (
        make_run(shards=2, decisions=96),
        make_run(shards=2, decisions=96),
    )
    while uninterrupted_run.stage != "finished":
        uninterrupted_run.advance(1)
        resumed_run.advance(1)
        resumed_run, _ = resume_run(save_run(resumed_run))
    assert resumed_run.serialise_actor() == uninterrupted_run.serialise_actor()


def test_checkpoint_while_awaiting_gradients_resumes():
    run = add_workers(make_run(), FakeConnection())
    last_step_index = 5  # An iteration has 2 epochs of 3 minibatches.
    while not (
        run.learner.is_waiting and run.learner.state.optimiser.step_count == last_step_index
    ):
        run.advance(1)
    assert finish_run(resume_run(save_run(run))[0]) == finish_run(make_run())


@pytest.mark.parametrize("fail_at", [1, 2, 3, 7, 8, 11])
@pytest.mark.parametrize("other_count", [0, 1])
def test_worker_failure_does_not_change_result(fail_at, other_count):
    failing_connection = FakeConnection(fail_at)
    run = add_workers(
        make_run("memory"), failing_connection, *(FakeConnection() for _ in range(other_count))
    )
    assert finish_run(run) == finish_run(make_run("memory"))
    assert failing_connection.closed
    assert run.worker_count == 1 + other_count


def test_unresponsive_worker_is_removed(monkeypatch):
    monkeypatch.setattr(parallel_executor, "_TIMEOUT_SECONDS", 0.01)
    run = add_workers(make_run(), FakeConnection(4, should_hang=True))
    assert finish_run(run) == finish_run(make_run())
    assert run.worker_count == 1


def test_shard_gradients_sum_to_minibatch_gradient(monkeypatch):
    """The oracle is a central finite difference of the complete minibatch's loss."""
    connection, steps = FakeConnection(), []
    run = add_workers(make_run(shards=2, minibatch=96, epochs=1, block=0), connection)
    network = run.learner.network

    def record_gradient(learning_rate, sample_count, max_norm):
        shards = [run.learner.state.first_shard, *connection.worker._executor.shards.values()]
        steps.append(
            (network.gradient.copy(), sample_count, [shard.shuffled_batch for shard in shards])
        )

    monkeypatch.setattr(run.learner.state.optimiser, "apply_gradient", record_gradient)
    while not steps:
        run.advance(1)
    [(gradient, sample_count, shards)], initial_parameters = steps, network.parameters.copy()

    def compute_loss(parameters):
        network.parameters[:] = parameters
        network.input_layer.refresh_table()
        loss = 0.0
        for batch in shards:
            logits, values = network.forward(batch.inputs)
            policy = Categorical(logits.astype(float))
            advantages = (batch.advantages - batch.advantages.mean()) / batch.advantages.std(ddof=1)
            log_ratio = policy.compute_log_prob(batch.actions) - batch.old_log_prob
            loss += np.sum(
                -np.exp(log_ratio) * advantages  # The ratio is near 1, so it is not clipped.
                + run.settings.value_weight * (values[0] - batch.returns) ** 2
                - run.settings.entropy_weight * policy.entropy
            )
        return loss

    assert (sample_count, len(shards)) == (96, 2)
    norm = np.linalg.norm(gradient)
    step = 1e-3 * gradient / norm
    assert (
        compute_loss(initial_parameters + step) - compute_loss(initial_parameters - step)
    ) / 2e-3 == pytest.approx(norm, rel=0.01)


def test_shards_use_disjoint_levels_that_actor_records():
    connection = FakeConnection()
    run, seen_levels = add_workers(make_run(levels=400, shards=2), connection), []
    handle_message = connection.worker.handle_message

    def record_response(message):
        [summary] = pickle.loads(response := handle_message(message))
        if isinstance(summary, RolloutSummary):
            seen_levels.append(summary.handover.seen_levels)
        return response

    connection.worker.handle_message = record_response
    [recorded_seeds] = read_model(finish_run(run)[0]).seen_levels.generated.values()
    remote_seeds = {
        seed
        for seen in seen_levels
        for seeds in seen.generated.values()
        for seed_range in seeds.get_ranges()
        for seed in seed_range
    }
    local_seeds = {
        seed for seed_range in recorded_seeds.get_ranges() for seed in seed_range
    } - remote_seeds
    assert all(seed in recorded_seeds for seed in remote_seeds)
    assert ({seed % 2 for seed in local_seeds}, {seed % 2 for seed in remote_seeds}) == ({0}, {1})


@pytest.mark.parametrize(
    ("overrides", "shard_count"),
    [
        ({}, 1),
        ({"recipe": "champion", "minibatch": 1}, 1),
        ({"recipe": "classic"}, 1),
        ({"recipe": "champion"}, 4),
        ({"recipe": "champion", "environments": 6}, 2),
        ({"shards": 8}, 8),
    ],
)
def test_preset_determines_shard_count(overrides, shard_count):
    assert resolve_run_settings(overrides).shards == shard_count


def test_shard_count_is_validated_and_defaults_to_one_when_not_stored():
    with pytest.raises(LabError, match=r"shards must divide environments \(64\)"):
        resolve_run_settings({"shards": 3})
    stored_settings = resolve_run_settings({}).to_dict()
    del stored_settings["shards"]
    assert load_stored_settings(stored_settings).shards == 1


def test_only_long_run_gets_extra_workers():
    assert [
        choose_worker_count(make_run(decisions=decision_count))
        for decision_count in (5000, 500_000)
    ] == [1, 4]


@pytest.mark.parametrize(
    "corrupt_state",
    [
        lambda learner: learner["other_shards"].pop(),
        lambda learner: learner["other_shards"].__setitem__(0, b"junk"),
        lambda learner: learner["other_shards"].__setitem__(0, b""),
        lambda learner: learner["partial_iteration"].update(position=[900, 0]),
        lambda learner: learner["partial_iteration"].update(rollout=None),
    ],
)
def test_resume_rejects_corrupt_shard(corrupt_state):
    run = make_run()
    while not (run.iteration and run.learner.state.optimiser.step_count % 6):
        run.advance(1)
    state = read_checkpoint(save_run(run))
    corrupt_state(state["learner"])
    with pytest.raises(LabError):
        resume_run(write_checkpoint(state))


def test_api_rejects_invalid_worker_arguments(tmp_path):
    with pytest.raises(LabError, match="cannot be sent to worker processes"):
        api.train(out=tmp_path, workers=2, reward=lambda step: 0)
    with pytest.raises(LabError, match="workers must be a whole number from 1"):
        api.train(out=tmp_path, workers=0)


def list_children(parent_pid):
    return Path(f"/proc/{parent_pid}/task/{parent_pid}/children").read_text().split()


@pytest.mark.usefixtures("short_final_evaluation")
def test_killed_process_does_not_change_actor(tmp_path):
    settings = SMALL_SETTINGS | {"decisions": 20_000, "block": 0, "validation_levels": 2}
    settings |= {"evaluate_every": 1000}
    run, worker_counts = Trainer(resolve_run_settings(settings)), []

    def callback(row):
        if row and run.worker_count == 1 and not worker_counts:
            time.sleep(0.1)  # The workers must connect before the run ends.
        if run.worker_count > 1:
            worker_counts.append(run.worker_count)
        if worker_counts.count(3) == 20:
            multiprocessing.active_children()[0].kill()
            worker_counts.append(3)
        if worker_counts and 3 not in worker_counts:
            time.sleep(0.05)
        return not (row and worker_counts[-5:] == [2] * 5 and 3 in worker_counts)

    train_run(run, tmp_path, callback, workers=3)
    assert (max(worker_counts), worker_counts[-2]) == (3, 2)
    assert not multiprocessing.active_children()
    serial_run = Trainer(run.settings)
    while serial_run.iteration < run.iteration:
        serial_run.advance(10**6)
    assert run.serialise_actor() == serial_run.serialise_actor()


STATEFUL_PLUGIN = """
import gymnasium, numpy as np

class Stateful(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1e6, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    step_count = 0

    def reset(self, seed=None, options=None):
        return np.float32([self.step_count]), {}

    def step(self, action):
        self.step_count += 1
        return np.float32([self.step_count]), float(action), self.step_count % 7 == 0, False, {}

gymnasium.register("Stateful-v0", Stateful)
"""


def test_stateful_task_gives_same_actor_on_two_workers(tmp_path):
    (tmp_path / "stateful.py").write_text(STATEFUL_PLUGIN)
    actors, worker_counts = [], []
    with activate_user_code("", tmp_path / "stateful.py"):
        for worker_count in (1, 2):
            overrides = {"game": "gym:Stateful-v0", "decisions": 3000, "shards": 2}
            run = Trainer(resolve_run_settings(overrides))

            def callback(_, run=run):
                worker_counts.append(run.worker_count)
                return run.stage != "finished"

            train_run(run, tmp_path / str(worker_count), callback, workers=worker_count)
            actors.append(run.serialise_actor())
            assert set(worker_counts) == {worker_count}
            worker_counts.clear()
    assert actors[0] == actors[1]


@pytest.mark.skipif(not Path(f"/proc/self/task/{os.getpid()}/children").exists(), reason="Linux")
@pytest.mark.parametrize("signum", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_terminated_parent_leaks_no_process_or_shared_memory(tmp_path, signum):
    command = [sys.executable, "-m", "lab.apps.cli", "train", f"--out={tmp_path}", "--workers=2"]
    command += ["--shards=2", "--environments=4", "--horizon=16", "--levels=5"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as parent:
        metrics_path = tmp_path / "metrics.jsonl"
        wait_until(lambda: metrics_path.exists() and metrics_path.read_text().count("\n") > 30)
        child_pids = list_children(parent.pid)
        parent.send_signal(signum)
    assert len(child_pids) >= 2
    wait_until(lambda: not any(is_running(int(pid)) for pid in child_pids))
    assert not list(Path("/dev/shm").glob(f"pym-{parent.pid}-*"))
