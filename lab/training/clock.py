"""Measures a run's training time, and estimates the remaining time of its current stage."""

import time
from collections import deque

_PAUSE_SECONDS = 1.0
"""A longer gap between two steps is a pause, which is not counted as training time."""
_MAX_SAMPLES, _SAMPLE_INTERVAL_SECONDS = 10, 0.5


class TrainingClock:
    def __init__(self) -> None:
        self.seconds = 0.0
        self._last_time = -float("inf")
        self._progress_samples: deque[tuple[float, float]] = deque(maxlen=_MAX_SAMPLES)
        """Recent pairs of the training time and the completed fraction."""

    def start(self) -> None:
        if (now := time.perf_counter()) - self._last_time > _PAUSE_SECONDS:
            self._last_time = now

    def stop(self) -> None:
        previous_time, self._last_time = self._last_time, time.perf_counter()
        self.seconds += self._last_time - previous_time

    def record_progress(self, fraction_done: float) -> None:
        samples = self._progress_samples
        if not samples or self.seconds - samples[-1][0] >= _SAMPLE_INTERVAL_SECONDS:
            samples.append((self.seconds, fraction_done))

    def reset_estimate(self) -> None:
        self._progress_samples.clear()

    def estimate_remaining_seconds(self) -> float | None:
        """Extrapolate the recent progress linearly. Return None if there has been none."""
        samples = self._progress_samples
        if not samples or samples[-1][1] <= samples[0][1]:
            return None
        (first_time, first_fraction), (last_time, last_fraction) = samples[0], samples[-1]
        remaining_seconds = (
            (1 - last_fraction) * (last_time - first_time) / (last_fraction - first_fraction)
        )
        return max(last_time + remaining_seconds - self.seconds, 0.0)
