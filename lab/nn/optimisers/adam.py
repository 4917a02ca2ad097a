"""Adam (Kingma and Ba, 2015) with clipping of the global gradient norm, on flat arrays."""

import math

import numpy as np

from lab.errors import LabError
from lab.nn import Array
from lab.nn.optimisers.soap import Soap


class Adam:
    def __init__(
        self,
        parameters: Array,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-5,
        learning_rate_scales: Array | None = None,
    ) -> None:
        """`learning_rate_scales[i]` scales the rate of parameter i. It may omit the last ones."""
        self._parameters, self._betas, self._epsilon = parameters, betas, epsilon
        self._learning_rate_scales = learning_rate_scales
        self.step_count = 0
        # The moments are decayed sums. `step` applies their factors of (1 - beta) as scalars.
        self.first_moment, self.second_moment = np.zeros_like(parameters), np.zeros_like(parameters)
        self.preconditioners: list[Soap] = []

    def step(
        self, gradient: Array, learning_rate: float, sample_count: int, max_norm: float = math.inf
    ) -> float:
        """Update the parameters from `gradient`, a sum over `sample_count` samples, and zero it.

            parameters -= learning_rate * m / (sqrt(v) + epsilon)

        m and v are the bias-corrected moments of the mean gradient, whose norm is clipped to
        `max_norm`. A gradient that is not finite raises LabError, and leaves the parameters
        unchanged. Return the factor that averaged and clipped `gradient`.
        """
        beta1, beta2 = self._betas
        gradient_norm = math.sqrt(np.einsum("i,i", gradient, gradient)) / sample_count
        if not math.isfinite(gradient_norm):
            raise LabError(
                "Training stopped because the loss is no longer a finite number. The last good "
                "weights are kept. Try a lower learning rate."
            )
        gradient_scale = min(max_norm / (gradient_norm + 1e-6), 1.0) / sample_count
        gradient *= gradient_scale
        for preconditioner in self.preconditioners:
            preconditioner.rotate_gradient()
        self.step_count += 1
        self.first_moment *= beta1
        self.first_moment += gradient
        self.second_moment *= beta2
        self.second_moment += np.square(gradient, gradient)

        mean_scale = (1 - beta1) / (1 - beta1**self.step_count)
        rms_scale = math.sqrt((1 - beta2) / (1 - beta2**self.step_count))
        update = np.sqrt(self.second_moment, gradient)
        update += self._epsilon / rms_scale
        np.divide(self.first_moment, update, update)
        update *= learning_rate * mean_scale / rms_scale
        for preconditioner in self.preconditioners:
            preconditioner.rotate_update_back(learning_rate)
        if self._learning_rate_scales is not None:
            update[: len(self._learning_rate_scales)] *= self._learning_rate_scales
        self._parameters -= update
        gradient.view(np.uint8).fill(0)  # Filling bytes is much faster in wasm.

        if self.step_count % 64 == 0:
            # The moments of an input that stays inactive would decay into slow subnormal floats.
            for moment in (self.first_moment, self.second_moment):
                moment[np.abs(moment) < 1e-24] = 0
        return gradient_scale
