"""Relates the outputs of an externally trained network to a game's actions."""

from typing import Final

import numpy as np

from lab.errors import LabError
from lab.games.interface import Game
from lab.games.user_spaces import to_user_action
from lab.nn import Array

SCALED_FORMATS: Final = ("normalised", "squashed")
ACTION_FORMATS: Final = ("direct", "factorised", *SCALED_FORMATS)


def require_known_action_format(action_format: str) -> None:
    if action_format not in ("", *ACTION_FORMATS):
        format_names = ", ".join(ACTION_FORMATS)
        raise LabError(f"action_format is {action_format!r:.40}; expected one of {format_names}.")


def validate_action_format(game: Game, action_format: str) -> None:
    """Raise LabError unless `action_format` is "" (not stated) or applies to `game`."""
    require_known_action_format(action_format)
    if action_format in SCALED_FORMATS and not has_finite_bounds(game):
        raise LabError(
            f"action_format {action_format!r} requires continuous actions with finite bounds, "
            f"which {game.name} does not have."
        )
    if action_format == "factorised" and _get_factor_matrix(game) is None:
        raise LabError(
            "action_format 'factorised' requires MultiDiscrete or MultiBinary actions, "
            f"which {game.name} does not have."
        )


def has_finite_bounds(game: Game) -> bool:
    return bool(game.bounds) and bool(np.isfinite(game.bounds).all())


def get_action_scale(game: Game) -> tuple[Array, Array]:
    """Return `scale` and `offset`, each [actions], that map [-1, 1] onto the action bounds."""
    low, high = np.array(game.bounds, float).T
    return high / 2 - low / 2, high / 2 + low / 2


def get_action_values(game: Game) -> Array:
    """Return each discrete action as `env.step` takes it, flattened: [actions, components]."""
    return np.array([np.ravel(to_user_action(game, index)) for index in range(len(game.actions))])


def get_component_indicators(game: Game) -> Array:
    """Return each discrete action's components, one-hot and concatenated: [actions, values]."""
    columns = get_action_values(game).T
    return np.hstack([column[:, None] == np.unique(column) for column in columns])


def get_logit_matrix(game: Game, logit_count: int, action_format: str, name: str) -> Array:
    """Return the matrix [actions, logit_count] that maps a network's logits to one per action.

    The lab enumerates every combination of a MultiDiscrete or MultiBinary action. A factorised
    policy has independent logits for each component instead. A combination's logit is then the sum
    of its components' logits, which gives the same distribution.

    Raises:
        LabError: `logit_count` fits neither form, or fits both and `action_format` is "".
    """
    matrices_by_format = {"direct": np.eye(len(game.actions))}
    if (factor_matrix := _get_factor_matrix(game)) is not None:
        matrices_by_format["factorised"] = factor_matrix
    candidate_matrices = (
        [matrices_by_format[action_format]] if action_format else list(matrices_by_format.values())
    )
    matching_matrices = [matrix for matrix in candidate_matrices if matrix.shape[1] == logit_count]
    if not matching_matrices:
        expected_counts = " or ".join(
            dict.fromkeys(str(matrix.shape[1]) for matrix in candidate_matrices)
        )
        raise LabError(
            f"{name} has {logit_count} outputs, for {len(game.actions)} actions; expected "
            f"{expected_counts} logits."
        )
    if not np.array_equal(matching_matrices[0], matching_matrices[-1]):
        raise LabError(
            f"{name} has {logit_count} logits, which is ambiguous for {game.name}. Set "
            "action_format to 'factorised' if each component of the action has its own logits, as "
            "in Stable-Baselines3, or to 'direct' if each combination has one."
        )
    return matching_matrices[0]


def _get_factor_matrix(game: Game) -> Array | None:
    """Return [actions, factorised logits], or None if the actions have no components."""
    if game.bounds or not np.ndim(to_user_action(game, 0)):
        return None
    from gymnasium.spaces import MultiBinary

    if isinstance(game.action_codec.space, MultiBinary):
        return get_action_values(game).astype(float)
    return get_component_indicators(game).astype(float)
