"""Converts an ONNX model's first output into the outputs of one of the lab's networks."""

import numpy as np

from lab.errors import LabError
from lab.games.action_outputs import (
    SCALED_FORMATS,
    get_action_scale,
    get_action_values,
    get_logit_matrix,
    has_finite_bounds,
    validate_action_format,
)
from lab.games.interface import Game
from lab.nn import Array

_EXCLUDED_LOGIT = -1e9


class OutputDecoder:
    def __init__(self, game: Game, action_format: str, output_operator: str, name: str) -> None:
        """Prepare to decode one model's outputs.

        Args:
            game: The game that the model plays.
            action_format: One of ACTION_FORMATS, or "" if the user has not stated it.
            output_operator: The ONNX operator that computes the output.
            name: The model's name in error messages.
        """
        validate_action_format(game, action_format)
        self.action_format, self._game, self._name = action_format, game, name
        self._operator = output_operator
        self._action_values = None if game.bounds else get_action_values(game)
        self._logit_matrices: dict[int, Array] = {}
        needs_scaling = has_finite_bounds(game) and set(game.bounds) != {(-1, 1)}
        if output_operator == "Tanh" and needs_scaling and not action_format:
            raise LabError(
                f"{name} ends in tanh, so its outputs are in [-1, 1], but {game.name}'s action "
                f"bounds are {list(game.bounds)!s:.80}. Pass --action-format squashed "
                "(action_format='squashed' in Python) to scale them to the bounds, as SAC and TD3 "
                "do, or 'direct' to use them unscaled."
            )

    def decode(self, output: Array, sampled: bool) -> Array:
        """Convert `output` [batch, outputs] for a policy that is greedy or `sampled`.

        Returns:
            Logits [batch, actions], or means followed by log deviations [batch, 2 * actions].
        """
        if not np.isfinite(output).all():
            raise LabError(f"{self._name} output a value that is not finite.")
        if self._action_values is None:
            return self._decode_continuous(output)
        if not self.has_discrete_actions(output):
            return self._decode_logits(output)
        if sampled:
            raise LabError(f"{self._name} outputs actions, not logits, so sampled does not apply.")
        match_mask = (output[:, None] == self._action_values).all(2)
        if not (is_valid := match_mask.any(1)).all():
            raise LabError(
                f"{self._name} output {output[is_valid.argmin()].tolist()}, which is not an action "
                f"of {self._game.name} ({', '.join(self._game.actions[:10])}). An action must be "
                "the value that env.step takes. For MultiBinary logits, set action_format to "
                "'factorised'."
            )
        return np.where(match_mask, 0, _EXCLUDED_LOGIT)

    def has_discrete_actions(self, output: Array) -> bool:
        """Return whether `output` [batch, outputs] holds discrete actions rather than logits."""
        if self._action_values is None or self.action_format == "factorised":
            return False
        action_count, component_count = self._action_values.shape
        return bool(output.shape[1] == component_count != action_count)

    def _decode_continuous(self, output: Array) -> Array:
        if output.shape[1] != (action_count := len(self._game.actions)):
            raise LabError(f"{self._name} has {output.shape[1]} outputs; expected {action_count}.")
        if self.action_format == "squashed" and self._operator != "Tanh":
            output = np.tanh(output)
        if self.action_format in SCALED_FORMATS:
            scale, offset = get_action_scale(self._game)
            output = output * scale + offset
        return np.hstack([output, np.zeros_like(output)])

    def _decode_logits(self, output: Array) -> Array:
        if (logit_count := output.shape[1]) not in self._logit_matrices:
            self._logit_matrices[logit_count] = get_logit_matrix(
                self._game, logit_count, self.action_format, self._name
            )
        if self._operator == "Softmax":
            output = np.log(np.maximum(output, np.finfo(float).tiny))
        logits: Array = output @ self._logit_matrices[logit_count].T
        return logits
