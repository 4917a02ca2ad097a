"""Open-loop policies, whose actions do not depend on the observation."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat
from random import Random

from lab.formats.sequence import ActionSequence, get_movement_actions
from lab.games.interface import Action, Game
from lab.games.task import sample_random_action


class OpenLoopPolicy:
    def __init__(
        self, generate_actions: Callable[[Random], Iterator[Action]], deterministic: bool
    ) -> None:
        """`generate_actions(rng)` returns an infinite iterator of one episode's actions."""
        self.deterministic = deterministic
        self._generate_actions = generate_actions
        self._actions: dict[int, Iterator[Action]] = {}

    def start_episode(self, env_index: int, rng: Random) -> None:
        self._actions[env_index] = self._generate_actions(rng)

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[Action]:
        return [next(self._actions[env_index]) for env_index in env_indices]


class RandomPolicy:
    """Draws each action uniformly from the legal ones."""

    deterministic = False

    def __init__(self, game: Game) -> None:
        self._game = game
        self._rngs: dict[int, Random] = {}

    def start_episode(self, env_index: int, rng: Random) -> None:
        self._rngs[env_index] = rng

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[Action]:
        return [
            sample_random_action(self._game, self._rngs[env_index], observation)
            for env_index, observation in zip(env_indices, observations, strict=True)
        ]


def make_hold_right_policy(game: Game) -> OpenLoopPolicy:
    run_action, _ = get_movement_actions(game, "Holding right").right
    return OpenLoopPolicy(lambda _: repeat(run_action), deterministic=True)


def make_sequence_policy(sequence: ActionSequence) -> OpenLoopPolicy:
    """Return a policy that plays the actions of `sequence`, and then its fallback.

    A policy receives no reward, so the exploring fallback always moves right and never backtracks.
    """
    movement = get_movement_actions(sequence.game, "A sequence")
    is_exploring = sequence.fallback_mode == "explore"
    run_action, jump_action = movement.right

    def generate_fallback_actions(rng: Random) -> Iterator[int]:
        while True:
            if is_exploring and rng.random() < sequence.jump_probability:
                for _ in range(sequence.jump_steps):
                    yield jump_action
            else:
                yield movement.wait if sequence.fallback_mode == "wait" else run_action

    return OpenLoopPolicy(
        lambda rng: chain(sequence.actions, generate_fallback_actions(rng)), not is_exploring
    )
