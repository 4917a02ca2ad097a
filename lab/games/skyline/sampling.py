"""The random sampling that the level generator and the level edits share."""

from collections.abc import Callable, Sequence


class RandomSampler:
    """Each method consumes one number from `uniform`, which returns floats in [0, 1)."""

    def __init__(self, uniform: Callable[[], float]) -> None:
        self.uniform = uniform

    def randint(self, low: int, high: int) -> int:
        """Return an integer from `low` to `high`, inclusive."""
        return low + int(self.uniform() * (high - low + 1))

    def choice[T](self, options: Sequence[T]) -> T:
        return options[int(self.uniform() * len(options))]
