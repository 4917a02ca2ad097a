"""The ways in which a native peer can use a second core. Process start-up is not timed."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
from gymnasium import Env
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from bench.trainers import run_evaluation
from lab.distributed.process import count_usable_cores

_SPAWN_CONTEXT = multiprocessing.get_context("spawn")


class SecondCore:
    """Applies a `core_mode`: "one thread", "two threads" or "a subprocess".

    In every mode, periodic evaluations run in a separate process, as the lab's do.
    """

    def __init__(self, core_mode: str) -> None:
        torch.set_num_threads(2 if core_mode == "two threads" else 1)
        self._futures: list[Future[Any]] = []
        self._pool = ProcessPoolExecutor(1, _SPAWN_CONTEXT) if count_usable_cores() > 1 else None
        if self._pool:
            self._pool.submit(_preload_modules).result()
        self._pipe = None
        if core_mode == "a subprocess":
            self._pipe, child_pipe = _SPAWN_CONTEXT.Pipe()
            _SPAWN_CONTEXT.Process(target=_serve_requests, args=(child_pipe,), daemon=True).start()
            self._pipe.recv()

    def make_envs(self, make_env: Callable[[], Env], env_count: int) -> VecEnv:
        if self._pipe:
            return _SplitVecEnv(make_env, env_count, self._pipe)
        return DummyVecEnv([make_env] * env_count)

    def submit_evaluation(self, *request: Any) -> None:
        if self._pool:
            self._futures.append(self._pool.submit(run_evaluation, *request))
        else:
            run_evaluation(*request)

    def wait_for_evaluations(self) -> None:
        for future in self._futures:
            future.result()


class _SplitVecEnv(DummyVecEnv):
    """Half of the environments step in one subprocess.

    SubprocVecEnv has a process for each environment, and so a round trip for each decision.
    """

    def __init__(self, make_env: Callable[[], Env], env_count: int, pipe: Connection) -> None:
        self._pipe, self._half = pipe, env_count // 2
        pipe.send((make_env, self._half))
        self._local_envs = DummyVecEnv([make_env] * self._half)
        self.envs = self._local_envs.envs * 2
        VecEnv.__init__(
            self, env_count, self._local_envs.observation_space, self._local_envs.action_space
        )

    def seed(self, seed: int | None = None) -> Any:
        self._pipe.send(("seed", (seed or 0) + self._half))
        return [*self._local_envs.seed(seed), *self._pipe.recv()]

    def reset(self) -> np.ndarray:
        self._pipe.send(("reset",))
        return np.concatenate([self._local_envs.reset(), self._pipe.recv()])

    def step_wait(self) -> Any:
        self._pipe.send(("step", self.actions[self._half :]))
        *local_arrays, local_infos = self._local_envs.step(self.actions[: self._half])
        *remote_arrays, remote_infos = self._pipe.recv()
        return *map(np.concatenate, zip(local_arrays, remote_arrays, strict=True)), [
            *local_infos,
            *remote_infos,
        ]


def _preload_modules() -> None:
    """Do nothing. Unpickling this function imports the modules that an evaluation needs."""


def _serve_requests(pipe: Connection) -> None:
    pipe.send("booted")
    make_env, env_count = pipe.recv()
    envs = DummyVecEnv([make_env] * env_count)
    while True:
        method_name, *arguments = pipe.recv()
        pipe.send(getattr(envs, method_name)(*arguments))
