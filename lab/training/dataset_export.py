"""Exports a model's episodes, or a set of demos, as a Minari dataset."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from random import Random
from typing import Any, Final

from lab.envs.wrappers.sticky_actions import StickyActions
from lab.errors import LabError
from lab.evaluation.policies import make_policy
from lab.evaluation.policies.external import open_model
from lab.evaluation.policies.interface import resolve_model
from lab.formats.dataset import RecordedEpisode, write_dataset
from lab.formats.demo import Demo
from lab.formats.files import read_demos, read_levels
from lab.formats.model import Model
from lab.games.action_masks import attach_action_mask, get_action_mask
from lab.games.applicability import get_game_restrictions, reject_inapplicable
from lab.games.interface import TERMINATED, TRUNCATED, Game, Level, resolve_style
from lab.games.wrappers import get_observation_transform, unwrap_game
from lab.settings import build_settings
from lab.training.dataset_settings import DatasetSettings

_MAX_BUFFERED_BYTES: Final = 64 << 20
"""The limit on the observations of the episodes that run concurrently."""


def export_dataset(
    source: Any,
    directory: Path,
    game_name: str,
    overrides: Mapping[str, object],
    level_paths: Sequence[Path],
    action_format: str,
    report_progress: Callable[[float], object],
) -> tuple[int, int]:
    """Write a dataset to `directory`, and return its episode count and step count.

    Args:
        source: Anything that `open_model` accepts, or the path of a demo or a directory of demos.
        directory: The dataset's directory.
        game_name: The game of a model that does not name its own, or "".
        overrides: Values of `DatasetSettings` that replace the defaults.
        level_paths: Levels to play in rotation instead of generated training levels.
        action_format: The action format of an ONNX file that does not state its own, or "".
        report_progress: Called with the completed fraction after each episode.
    """
    game: Game
    episode_groups: Iterator[Sequence[RecordedEpisode]]
    if _is_demo_path(source):
        if overrides or level_paths:
            name = next(iter(overrides), "levels")
            raise LabError(f"{name} has no effect on a dataset of demos. Remove it.", name)
        demos = read_demos(Path(source))
        game, source_name = demos[0].game, "demos"
        if len(game_names := {demo.game.name for demo in demos} | {game_name or game.name}) > 1:
            raise LabError(f"A dataset requires demos of one game; got {sorted(game_names)}.")
        episode_groups, group_count = map(_replay_demo, demos), len(demos)
    else:
        source_name = Path(source).name if isinstance(source, str | Path) else "policy"
        model = resolve_model(open_model(source, game_name, action_format), source_name)
        settings = build_settings(DatasetSettings, overrides)
        game, group_count = unwrap_game(model.game), settings.episodes
        reject_inapplicable(settings, overrides, get_game_restrictions(game))
        levels = [level for path in level_paths for level in read_levels(game, path)]
        episode_groups = ([episode] for episode in _play_episodes(model, settings, levels))

    def track_progress() -> Iterator[RecordedEpisode]:
        for count, episodes in enumerate(episode_groups, 1):
            yield from episodes
            report_progress(count / group_count)

    return write_dataset(directory, game, track_progress(), source_name)


def _is_demo_path(source: Any) -> bool:
    """Return whether `source` is a JSON file, or a directory that contains no model."""
    if not isinstance(source, str | Path):
        return False
    path = Path(source)
    if path.is_dir():
        return not any(path.glob("*.safetensors")) and any(
            path.glob("*.json", case_sensitive=False)
        )
    return path.suffix.lower() == ".json"


def _play_episodes(
    model: Model, settings: DatasetSettings, custom_levels: Sequence[Level]
) -> Iterator[RecordedEpisode]:
    """Yield the episodes in order, with the game's observations before any `observe` hook."""
    game, transform = unwrap_game(model.game), get_observation_transform(model.game)
    policy, style = make_policy(model, settings.sampled), resolve_style(game, settings.style)
    max_envs = _MAX_BUFFERED_BYTES // (game.limits.decisions * game.layout.compact_size) or 1
    env_count = min(getattr(policy, "copies", game.copies), max_envs, settings.episodes)
    envs = [game.environment(game.limits) for _ in range(env_count)]
    for indices in batched(range(settings.episodes), env_count, strict=False):
        episodes, rngs = [], [Random(f"sticky {settings.seed} {index}") for index in indices]
        for env_index, index in enumerate(indices):
            level = (
                custom_levels[index % len(custom_levels)]
                if custom_levels
                else game.generate("training", settings.seed + index, settings.difficulty, style)
            )
            episodes.append(RecordedEpisode(level, [envs[env_index].reset(level)]))
            policy.start_episode(env_index, Random(f"policy {settings.seed} {index}"))
        sticky_actions = [StickyActions(settings.sticky) for _ in episodes]
        while active := [i for i, episode in enumerate(episodes) if not episode.status]:
            observations = [episodes[i].observations[-1] for i in active]
            inputs = [attach_action_mask(transform(o), get_action_mask(o)) for o in observations]
            for i, action in zip(active, policy.act(active, inputs), strict=True):
                episode = episodes[i]
                action = sticky_actions[i].apply(action, rngs[i], episode.observations[-1])
                observation, reward, episode.status = envs[i].step(action)
                episode.append_step(action, reward, observation)
                episode.cleared = envs[i].cleared
        yield from episodes


def _replay_demo(demo: Demo) -> list[RecordedEpisode]:
    """Return an episode for each sequence of consecutive decisions that the teacher played.

    A dataset cannot mark the decisions that a model played in between, and cloning would imitate
    them. Each action is the one that matches the decision's buttons best.
    """
    playthrough, episodes = demo.game.playthrough(demo.level), list[RecordedEpisode]()
    start_tick, previous_return, observation = 0, playthrough.episode_return, playthrough.observe()
    is_teacher_playing = False
    for stop_tick, nibble in enumerate(demo.inputs, 1):
        playthrough.tick(nibble)
        if not (playthrough.at_decision or stop_tick == len(demo.inputs)):
            continue
        was_teacher_playing, previous_observation = is_teacher_playing, observation
        observation = playthrough.observe()
        if is_teacher_playing := demo.has_teacher_input(start_tick, stop_tick):
            if not was_teacher_playing:
                episodes.append(
                    RecordedEpisode(demo.level, [previous_observation], [], [], TRUNCATED)
                )
            action = demo.game.intent(demo.inputs[start_tick:stop_tick])
            reward = playthrough.episode_return - previous_return
            episodes[-1].append_step(action, reward, observation)
        start_tick, previous_return = stop_tick, playthrough.episode_return
    if is_teacher_playing and demo.completed:
        episodes[-1].status, episodes[-1].cleared = TERMINATED, True
    return episodes
