"""Reads and writes Minari datasets. Call `require_minari` before importing this module."""

import re
import string
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, Final

import gymnasium
import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from lab import __version__
from lab.errors import LabError
from lab.formats.output_paths import require_directory_name
from lab.formats.trajectory import MAX_OBSERVATION_BYTES, Trajectory
from lab.games.catalogue import GAMES
from lab.games.interface import RUNNING, TERMINATED, Action, Game, Level
from lab.games.spaces import Space, is_text, map_leaves
from lab.games.task import SeedLevel
from lab.games.user_spaces import from_user_action, to_user_action, to_user_observation
from lab.nn.distributions.gaussian import INFINITE_BOUND
from lab.nn.inputs import to_compact
from lab.plugins import CodeError

MAX_DECISIONS: Final = 150_000
"""The default limit on the decisions that a run takes from one dataset."""
_MAX_EPISODES: Final = 10_000
_EPISODES_PER_WRITE: Final = 64
_MAX_PRINTED_BOUNDS: Final = 30
_SOURCE_KEY: Final = "skyline_lab"
"""The metadata key that marks a dataset as the lab's, so that its levels are known."""


@dataclass
class RecordedEpisode:
    level: Level
    observations: list[bytes]
    """The game's compact observations, one more than `actions`."""
    actions: list[Action] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    status: int = RUNNING
    cleared: bool = False

    def append_step(self, action: Action, reward: float, next_observation: bytes) -> None:
        self.actions.append(action)
        self.rewards.append(reward)
        self.observations.append(next_observation)


def write_dataset(
    directory: Path, game: Game, episodes: Iterable[RecordedEpisode], source_name: str
) -> tuple[int, int]:
    """Stream `episodes` into a new dataset in `directory`. Return its episode and step counts.

    `source_name` names the policy or the demos in the metadata. Nothing remains after a failure.
    """
    require_directory_name(directory)
    data_path = directory / "data"
    if data_path.exists():
        raise LabError(f"{data_path} already exists. Move it, or choose another path with --out.")
    observation_space, action_space, env_spec = _get_spaces(game)
    observation_space = _replace_text_spaces(observation_space)
    directory.mkdir(parents=True, exist_ok=True)
    # Minari requires an absolute path.
    with TemporaryDirectory(prefix=".partial-", dir=directory.resolve()) as temporary_directory:
        partial_path = Path(temporary_directory, "data")
        storage = MinariStorage.new(
            partial_path, observation_space, action_space, env_spec, jpeg_encoding=False
        )
        name = re.sub(r"[^-\w]", "-", directory.resolve().name)
        storage.update_metadata(
            {
                "dataset_id": name if re.search(r".-v\d+$", name) else f"{name}-v0",
                "minari_version": minari.__version__,
                "algorithm_name": source_name,
                _SOURCE_KEY: {"version": __version__, **_identify_game(game)},
            }
        )
        episode_iterator = iter(episodes)
        while _append_episodes(storage, game, episode_iterator):
            pass
        counts = storage.total_episodes, storage.total_steps
        partial_path.rename(data_path)
    return counts


def _append_episodes(
    storage: MinariStorage, game: Game, episodes: Iterator[RecordedEpisode]
) -> bool:
    """Write the next few `episodes`, one at a time. Return whether there were any."""
    first_index, metadata = storage.total_episodes, []

    def generate_buffers() -> Iterator[EpisodeBuffer]:
        for episode in islice(episodes, _EPISODES_PER_WRITE):
            level = episode.level
            metadata.append(
                {"level_name": level.name, "level_text": level.text, "is_success": episode.cleared}
            )
            yield _build_buffer(storage, game, episode)

    storage.update_episodes(generate_buffers())
    storage.update_episode_metadata(metadata, range(first_index, first_index + len(metadata)))
    return bool(metadata)


def _build_buffer(storage: MinariStorage, game: Game, episode: RecordedEpisode) -> EpisodeBuffer:
    observations = (to_user_observation(game, compact) for compact in episode.observations)
    actions = (to_user_action(game, action) for action in episode.actions)
    is_last_step = np.arange(len(episode.actions)) == len(episode.actions) - 1
    columns: dict[str, Any] = {
        "observations": map_leaves(_stack_values, storage.observation_space, *observations),
        "actions": _stack_values(storage.action_space, *actions),
        "rewards": np.array(episode.rewards, float),
        "terminations": is_last_step & (episode.status == TERMINATED),
        "truncations": is_last_step & (episode.status != TERMINATED),
    }
    seed = episode.level.number if isinstance(episode.level, SeedLevel) else None
    return EpisodeBuffer(seed=seed, infos={}, **columns)


def _stack_values(space: Any, *values: Any) -> Any:
    """Return the values of a leaf `space` as an array [steps, *space.shape], or as strings."""
    if is_text(space):
        return list(map(str, values))
    return np.array([np.reshape(value, space.shape) for value in values], space.dtype)


def read_dataset(data_path: Path, game: Game, min_decision_limit: int = 0) -> list[Trajectory]:
    """Return the episodes of a dataset for `game`, or a fixed random subset of a large one.

    Args:
        data_path: The dataset's `data` directory.
        game: The game whose spaces the dataset must have.
        min_decision_limit: Raises the limit on the total decisions above `MAX_DECISIONS`.
    """
    with _translate_errors(data_path):
        metadata = MinariStorage.read_raw_metadata(data_path)
        # For a missing space, Minari would import and call the entry point of `env_spec`.
        if not all(
            isinstance(metadata.get(key), str) for key in ("observation_space", "action_space")
        ):
            raise LabError("It does not store its observation_space and action_space.")
        storage = MinariStorage.read(data_path)
        _require_spaces(storage, game)
        has_levels = _identify_game(game).items() <= metadata.get(_SOURCE_KEY, {}).items()
        episode_count = storage.total_episodes
        indices = Random(0).sample(range(episode_count), min(episode_count, _MAX_EPISODES))
        remaining_decisions = max(MAX_DECISIONS, min_decision_limit)
        remaining_observations = MAX_OBSERVATION_BYTES // game.layout.compact_size
        trajectories = {}
        for index, episode, attributes in zip(
            indices,
            storage.get_episodes(indices),
            storage.get_episode_metadata(indices),
            strict=True,
        ):
            if (max_steps := min(remaining_decisions, remaining_observations - 1)) < 1:
                break
            if step_count := min(len(episode["rewards"]), max_steps):
                level = None
                if has_levels and "level_text" in attributes:
                    level = str(attributes["level_name"]), str(attributes["level_text"])
                trajectories[index] = _build_trajectory(game, episode, step_count, level)
                remaining_decisions -= step_count
                remaining_observations -= step_count + 1
        if not trajectories:
            raise LabError("It has no steps.")
    return [trajectories[index] for index in sorted(trajectories)]


def _build_trajectory(
    game: Game, episode: dict[str, Any], step_count: int, level: tuple[str, str] | None
) -> Trajectory:
    """Convert the first `step_count` steps of Minari's `episode`."""
    rewards = np.asarray_chkfinite(episode["rewards"], float).reshape(len(episode["rewards"]))
    if codec := game.observation_codec:
        observations = b"".join(
            codec.encode(map_leaves(_make_step_getter(step), codec.space, episode["observations"]))
            for step in range(step_count + 1)
        )
    else:
        dense = np.asarray_chkfinite(episode["observations"][: step_count + 1], np.float32)
        observations = to_compact(game.layout, dense.reshape(step_count + 1, -1))
    # The environment clips a continuous action, so the clipped one is the action that it executed.
    actions = [from_user_action(game, episode["actions"][step]) for step in range(step_count)]
    if game.bounds:
        actions = np.clip(actions, *np.array(game.bounds).T).tolist()
    terminated = bool(episode["terminations"][step_count - 1])
    return Trajectory(
        1,
        game.name,
        level,
        zlib.compress(observations, 1),
        actions,
        rewards[:step_count].tolist(),
        terminated,
    )


def _make_step_getter(step: int) -> Callable[[Space, Sequence[Any]], Any]:
    return lambda _, values: values[step]


@contextmanager
def _translate_errors(data_path: Path) -> Iterator[None]:
    """Raise LabError for any failure. Minari, h5py and Pillow raise many types for damaged data."""
    try:
        yield
    except CodeError as error:
        raise LabError(
            f"The Minari dataset {data_path} has an action outside its action space."
        ) from error
    except (LabError, ImportError) as error:
        raise LabError(f"The Minari dataset {data_path} cannot be used. {error}") from None
    except Exception as error:
        raise LabError(f"The Minari dataset {data_path} is damaged: {error!r:.200}.") from None


def _identify_game(game: Game) -> dict[str, object]:
    return {"game": game.name, "engine_version": game.engine_version}


def _get_spaces(game: Game) -> tuple[Space, Space, gymnasium.envs.registration.EnvSpec | None]:
    """Return the observation space, the action space and any registered spec of `game`."""
    if game.name in list(GAMES):
        with gymnasium.make(f"lab.gym:{game.name.title()}-v0") as env:
            return env.observation_space, env.action_space, env.spec
    if codec := game.observation_codec:
        env_spec = gymnasium.registry.get(game.name.removeprefix("gym:"))
        # A spec whose entry point is a function cannot be serialised.
        is_serialisable = env_spec and isinstance(env_spec.entry_point, str)
        return codec.space, game.action_codec.space, env_spec if is_serialisable else None
    action_space: Space = spaces.Discrete(len(game.actions))
    if game.bounds:
        low, high = np.array(game.bounds, np.float32).T
        action_space = spaces.Box(low, high)
    return spaces.Box(-np.inf, np.inf, (game.layout.dense_size,)), action_space, None


def _replace_text_spaces(space: Space) -> Space:
    """Return `space` with Text for each leaf of strings, as Minari cannot store a custom space."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _replace_text_spaces(child)) for key, child in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_replace_text_spaces, space.spaces))
    if is_text(space) and not isinstance(space, spaces.Text):
        return spaces.Text(1000, min_length=0, charset=string.printable)
    return space


def _require_spaces(storage: MinariStorage, game: Game) -> None:
    """Raise LabError, naming both spaces, unless the dataset has the spaces of `game`."""
    actual_spaces = storage.observation_space, storage.action_space
    differences = [
        f"Its {name} space is {_format_space(actual)}, and that of {game.name} is "
        f"{_format_space(expected)}."
        for name, actual, expected in zip(
            ("observation", "action"), actual_spaces, _get_spaces(game)[:2], strict=True
        )
        if map_leaves(_normalise_leaf, actual) != map_leaves(_normalise_leaf, expected)
    ]
    if differences:
        raise LabError(" ".join([*differences, "Name the dataset's game with --game."]))


def _format_space(space: Space) -> str:
    """Abbreviate long bounds, so that the shape and the dtype remain visible."""
    with np.printoptions(threshold=_MAX_PRINTED_BOUNDS, edgeitems=2, linewidth=1000):
        return f"{space!s:.1000}".replace("\n", "")


def _normalise_leaf(space: Space) -> object:
    """Return a value that is equal for equivalent leaves. Text and float precision are ignored."""
    if isinstance(space, spaces.Box) and space.low.dtype.kind == "f":
        low, high = np.clip([space.low, space.high], -INFINITE_BOUND, INFINITE_BOUND, dtype=float)
        return spaces.Box(np.asarray(low), np.asarray(high), dtype=np.float64)
    return "text" if is_text(space) else space
