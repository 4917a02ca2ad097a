"""Worker processes that are stopped, killed or interrupted, and environments that fork."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice
from unittest.mock import mock_open, patch

import psutil
import pytest

from lab.distributed.process import count_usable_cores
from lab.distributed.process_pool import run_in_processes
from lab.distributed.signals import defer_stop_signals
from lab.distributed.worker_process import WorkerProcess
from lab.training.callbacks.evaluation_worker import EvaluationWorker
from lab.training.evaluation_jobs import execute_request
from tests.distributed.tasks import fork_and_report
from tests.fixtures.make import make_started_run
from tests.processes import is_running, wait_until

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Needs POSIX signals and fork.")

FORKING_PLUGIN = """
import multiprocessing, time
import gymnasium as gym

class ForkingEnv(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.simulator = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
        self.simulator.start()

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action), True, False, {}

    def close(self):
        self.simulator.terminate()
        self.simulator.join()

gym.register("Forking-v0", ForkingEnv)
"""


@pytest.fixture(autouse=True)
def shorten_check_interval(monkeypatch):
    monkeypatch.setattr("lab.distributed.worker_process._CHECK_INTERVAL_SECONDS", 0.02)


@pytest.mark.parametrize("signum", [signal.SIGSTOP, signal.SIGKILL])
def test_evaluation_continues_in_process_after_worker_is_lost(signum):
    run, other_children = make_started_run("ppo"), set(multiprocessing.active_children())
    expected = execute_request(run.pending[0])
    with closing(EvaluationWorker(use_process=True)) as worker:
        [process] = set(multiprocessing.active_children()) - other_children
        os.kill(process.pid, signum)
        wait_until(lambda: worker.on_step(run, None) or not run.pending)
    assert run.history.checks[-1] == expected
    assert not process.is_alive()


def test_large_message_to_stopped_worker_raises():
    with closing(WorkerProcess(print)) as worker:
        os.kill(worker._process.pid, signal.SIGSTOP)
        with pytest.raises(ConnectionError, match="stopped"):
            worker.send(bytes(10_000_000))


def test_sigint_during_start_up_does_not_interrupt_worker(capfd):
    with closing(WorkerProcess(slice)) as worker:
        process = worker._process
        wait_until(lambda: not process.is_alive() or os.kill(process.pid, signal.SIGINT))
    assert (worker._process.exitcode, capfd.readouterr().err) == (0, "")


@pytest.mark.parametrize(
    ("signum", "message"), [(signal.SIGSTOP, "was suspended"), (signal.SIGKILL, "code -9")]
)
def test_lost_task_fails_and_its_child_is_killed(signum, message):
    other_children = set(multiprocessing.active_children())
    with closing(run_in_processes([fork_and_report], 1)) as events:
        assert [event.fraction_done for event in islice(events, 5)] == [0.5] * 5
        [worker] = set(multiprocessing.active_children()) - other_children
        [child] = psutil.Process(worker.pid).children()
        os.kill(worker.pid, signum)
        assert message in list(events)[-1].error_message
    wait_until(lambda: not is_running(child.pid))


def test_forked_child_does_not_inherit_deferred_signals():
    with defer_stop_signals():
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[30])
        child.start()
        child.terminate()
        child.join()
    assert child.exitcode == -signal.SIGTERM


def test_environment_with_child_process_trains_and_exits(tmp_path):
    (tmp_path / "plugin.py").write_text(FORKING_PLUGIN)
    command = "train --game gym:Forking-v0 --decisions 64 --environments 2 --workers 2 --out run"
    result = subprocess.run(
        [sys.executable, "-m", "lab.apps.cli", "--import", "plugin.py", *command.split()],
        cwd=tmp_path,
        capture_output=True,  # This waits for every descendant.
        timeout=120,
    )
    assert (result.returncode, result.stderr) == (0, b"")


def test_cpu_count_follows_python_cpu_count():
    source = "from lab.distributed.process import count_usable_cores; print(count_usable_cores())"
    environment_variables = os.environ | {"PYTHON_CPU_COUNT": "1"}
    assert (
        subprocess.check_output([sys.executable, "-c", source], env=environment_variables) == b"1\n"
    )


def test_cpu_count_follows_affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    assert count_usable_cores() == 1


def test_cpu_count_follows_cgroup_quota():
    with (
        patch("os.path.exists", lambda path: path == "/sys/fs/cgroup/cpu.max"),
        patch("loky.backend.context.open", mock_open(read_data="100000 100000\n"), create=True),
    ):
        assert count_usable_cores() == 1
