"""Makes an environment that draws from a global generator depend only on its episode's seed."""

from collections.abc import Callable
from typing import Any

import gymnasium

from lab.global_rng import GlobalRngScope, seed_global_rng


class IsolatedGlobalRng(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives an environment its own state of `numpy.random` and `random`, which `reset` seeds.

    Otherwise its episodes depend on the other environments in its process, and therefore on the
    worker count, on periodic evaluations and on whether the run was resumed.
    """

    def __init__(self, factory: Callable[[], gymnasium.Env[Any, Any]]) -> None:
        self._rng_scope = GlobalRngScope()
        with self._rng_scope:
            super().__init__(factory())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        # Many environments declare `reset(self, seed=None)`, without `options`.
        reset_kwargs: dict[str, Any] = {} if options is None else {"options": options}
        with self._rng_scope:
            if seed is not None:
                seed_global_rng(seed)
            return self.env.reset(seed=seed, **reset_kwargs)

    def step(self, action: Any) -> Any:
        with self._rng_scope:
            return self.env.step(action)
