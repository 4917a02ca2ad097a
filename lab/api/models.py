"""Implements `api.load`, `api.save_actor` and `api.onnx`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from lab.api.layer_conversion import convert_layers
from lab.api.user_code import AnyGame, AnyHook, Imports, activate_user_code
from lab.errors import LabError
from lab.evaluation.policies import make_policy
from lab.evaluation.policies.external import open_model, require_action_format_used
from lab.evaluation.policies.function import CURRENT_EPISODES
from lab.evaluation.policies.interface import resolve_model
from lab.evaluation.policies.onnx import OnnxModel
from lab.evaluation.policies.onnx_inputs import DenseEncoding
from lab.formats.actor import Actor
from lab.formats.files import write_file
from lab.formats.model import Model, write_model
from lab.formats.model_files import convert_to_onnx, read_model_bytes
from lab.formats.model_types import read_model
from lab.formats.neat import NeatNetwork
from lab.formats.output_paths import require_suffix
from lab.formats.squashed_actor import SquashedActor
from lab.formats.unavailable import register_stub_task
from lab.games.action_masks import attach_action_mask
from lab.games.catalogue import GAMES
from lab.games.user_spaces import from_user_observation, to_user_action
from lab.games.wrappers import TransformedGame, get_observation_transform, unwrap_game
from lab.nn import Array

_DIRECT_ENV_INDEX = 0
"""The policy's environment index for an episode that the user plays outside an evaluation."""


class LoadedModel:
    """A policy from `load`, which takes observations from the game's Gymnasium environment.

    It keeps the recurrent state and stacked frames of one episode, so call `reset` between
    episodes. If `evaluate` calls it through your function, each episode gets a separate state.
    """

    def __init__(self, source: str | Path, model: Model, sampled: bool, seed: int) -> None:
        self.source, self._rng = source, Random(seed)
        self.onnx_model = model if isinstance(model, OnnxModel) else None
        self._requires_action_mask = model.requires_action_mask
        self._game = unwrap_game(model.game)
        self._transform = (
            None if self._game is model.game else get_observation_transform(model.game)
        )
        # A pixel model is given the rendered image, which it must not render again.
        if isinstance(model, Actor) and model.image_size:
            layout = replace(model.architecture.layout, lazy_image=None)
            self._game, self._transform = TransformedGame(self._game, bytes, layout), None
            model = replace(model, game=self._game, image_size=0)
        elif (
            isinstance(model, OnnxModel)
            and isinstance(encoding := model.encoding, DenseEncoding)
            and encoding.layout.lazy_image
        ):
            layout = replace(encoding.layout, lazy_image=None)
            self._game, self._transform = TransformedGame(self._game, bytes, layout), None
            model = replace(model, encoding=replace(encoding, layout=layout))
        self._policy, self._is_stateless = make_policy(model, sampled), _is_stateless(model)
        self._unused_env_indices = count(_DIRECT_ENV_INDEX + 1)
        self.reset()

    def reset(self) -> None:
        """Clear the recurrent state and the stacked frames. Call this when an episode starts."""
        if not (episodes := CURRENT_EPISODES.get()):
            self._policy.start_episode(_DIRECT_ENV_INDEX, self._rng)
        for episode in episodes:
            episode.model_env_indices.pop(self, None)

    def predict(self, observation: Any, action_masks: Any = None) -> Any:
        """Return the action for `env.step`.

        Args:
            observation: The environment's observation.
            action_masks: The environment's action mask. By default it is the "action_mask" entry
                of a Dict observation, or Taxi's mask for the observation. A model that was trained
                with masks requires one.

        Raises:
            LabError: A required mask is missing, or the game does not support masks.
        """
        compact_observation = from_user_observation(self._game, observation)
        features = self._transform(compact_observation) if self._transform else compact_observation
        features = attach_action_mask(features, self._get_action_mask(observation, action_masks))
        return to_user_action(self._game, self._policy.act([self._get_env_index()], [features])[0])

    __call__ = predict

    def _get_action_mask(self, observation: Any, action_masks: Any) -> Array | None:
        """Combine the caller's mask with that of the episode that is being evaluated, if any."""
        episodes = CURRENT_EPISODES.get()
        mask = episodes[0].action_mask if len(episodes) == 1 else None
        if codec := self._game.action_codec:
            from lab.games.spaces import find_action_mask

            if action_masks is None and mask is None:
                compute_mask = self._game.compute_action_mask or find_action_mask
                action_masks = compute_mask(observation)
            if (user_mask := codec.read_mask(action_masks)) is not None:
                mask = user_mask if mask is None else user_mask & mask
        elif action_masks is not None:
            raise LabError(f"action_masks applies to Gymnasium tasks, not to {self._game.name}.")
        if mask is None and self._requires_action_mask:
            raise LabError(
                f"{self.source} was trained with action masks. Call "
                "predict(observation, action_masks=mask) with the environment's mask."
            )
        return mask

    def _get_env_index(self) -> int:
        """Return the policy's environment index for the episode that is being played."""
        if not (episodes := CURRENT_EPISODES.get()):
            return _DIRECT_ENV_INDEX
        if len(episodes) > 1 and not self._is_stateless:
            raise LabError(
                f"{self.source} keeps state between steps, so it cannot be called from batch, "
                "which mixes episodes. Remove the batch attribute."
            )
        episode = episodes[0]
        if self not in episode.model_env_indices:
            episode.model_env_indices[self] = env_index = next(self._unused_env_indices)
            self._policy.start_episode(env_index, episode.rng)
        return episode.model_env_indices[self]


def _is_stateless(model: Model) -> bool:
    if isinstance(model, OnnxModel):
        return model.encoding.frames == 1 and not model.state_size
    if isinstance(model, SquashedActor):
        return _is_stateless(model.actor)
    if isinstance(model, Actor):
        return model.frames == 1 and not model.recurrent
    return isinstance(model, NeatNetwork)


def load(
    model: str | Path,
    game: AnyGame = "",
    *,
    sampled: bool = False,
    seed: int = 0,
    action_format: str = "",
    imports: Imports = (),
    observe: AnyHook = None,
) -> LoadedModel:
    """Load a model to call from your own environment loop.

    Args:
        model: A model or ONNX file, a run directory, or a shipped model's name.
        game: The game, as in `evaluate`. A model that the lab wrote does not need it.
        sampled: Sample each action instead of taking the most probable one.
        seed: The seed for sampling.
        action_format: The meaning of an external ONNX file's outputs. See `save_actor`.
        imports: Plugins to load, as for `skyline --import`.
        observe: The observation hook that the model was trained with.

    Returns:
        A LoadedModel, with `predict(observation)` and `reset()`.

    Raises:
        LabError: The file is not a valid model, or it needs user code that was not passed.
    """
    model_bytes = read_model_bytes(str(model), "onnx")
    with (
        activate_user_code(game, imports, observe=observe) as game_name,
        register_stub_task(model_bytes, str(model)),
    ):
        model_source = open_model(model, game_name, action_format)
        require_action_format_used([model_source], action_format)
        return LoadedModel(model, resolve_model(model_source, str(model)), sampled, seed)


def onnx(
    model: str | Path,
    out: str | Path,
    game: AnyGame = "",
    *,
    action_format: str = "",
    imports: Imports = (),
    observe: AnyHook = None,
) -> Path:
    """Convert an actor to ONNX, or copy an external ONNX file and record its `action_format`.

    Args:
        model: An actor or ONNX file, a run directory, or a shipped model's name.
        out: The `.onnx` file to write. It must not exist.
        game: The game, as in `evaluate`, if the model's game is not registered by name.
        action_format: The meaning of an external ONNX file's outputs. See `save_actor`.
        imports: Plugins to load, as for `skyline --import`.
        observe: The observation hook that the model was trained with.

    Returns:
        The path of the written file.

    Raises:
        LabError: The model cannot be converted, or `out` has another format's suffix.
        FileExistsError: `out` exists.
    """
    with activate_user_code(game, imports, observe=observe):
        convert_to_onnx(str(model), Path(out), action_format)
    return Path(out)


def save_actor(
    layers: Iterable[Any],
    out: str | Path,
    game: AnyGame = "skyline",
    *,
    activation: str | None = None,
    frames: int = 1,
    decisions: int | None = None,
    action_format: str = "",
    imports: Imports = (),
) -> Path:
    """Write an actor file that computes the same actions as `layers`.

    Args:
        layers: (weight, bias) pairs, PyTorch modules, or a Sequential. The first layer takes the
            flattened observation.
        out: The file to write.
        game: The game that the actor plays.
        activation: "tanh", "relu" or "gelu". It applies between layers if `layers` has no
            activation module. For (weight, bias) pairs, the default is "tanh".
        frames: The number of stacked observations that the first layer takes, oldest first.
        decisions: The number of environment steps that trained the actor, which reports show.
        action_format: The meaning of the last layer's outputs. For continuous actions, "direct"
            is in the environment's units, "normalised" scales [-1, 1] to the action bounds, and
            "squashed" first applies tanh, as SAC and TD3 do. For an action with several discrete
            components, "direct" is one logit for each combination, and "factorised" is separate
            logits for each component.
        imports: Plugins that define the game.

    Returns:
        The path of the written file.

    Raises:
        LabError: An actor cannot represent `layers` exactly.
    """
    require_suffix(Path(out), ".safetensors")
    with activate_user_code(game, imports) as game_name:
        model = convert_layers(layers, GAMES[game_name], activation, frames, action_format)
        read_model(model_bytes := write_model(replace(model, decisions=decisions)), "The actor")
    Path(out).parent.mkdir(parents=True, exist_ok=True)
    write_file(Path(out), model_bytes)
    return Path(out)
