"""Runs an algorithm that is written as a generator, one bounded unit of work at a time."""

from abc import abstractmethod
from collections.abc import Generator, Iterator
from typing import Final, NamedTuple

from lab.learners.interface import NOMINAL_UNIT_SIZE, Learner, Metrics, Work


class Unit(NamedTuple):
    """Announces the work that follows a `yield`, so that the caller can fit it into a budget."""

    size: int
    """The number of decisions or samples."""
    is_update: bool = False
    """Whether it computes a gradient on that many samples."""


WAIT: Final = Unit(0)
"""The algorithm is about to poll another worker."""
NOMINAL_UNIT: Final = Unit(NOMINAL_UNIT_SIZE)
"""Work that is measured in neither decisions nor samples."""

type Computation[Result] = Generator[Unit, None, Result]
"""A function that announces each unit of its work. Call it with `yield from`."""


class GeneratorLearner(Learner):
    """A learner whose algorithm is the generator `train`.

    `train` yields a Unit before each piece of work, and the metrics at the end of each iteration.
    """

    _generator: Iterator[Unit | Metrics] | None = None
    _next_item: Unit | Metrics | None = None
    """What `train` yielded last, or None between two iterations."""
    _error: Exception | None = None
    update_sample_count = 0
    """The number of update samples processed since the generator started."""

    @abstractmethod
    def train(self) -> Iterator[Unit | Metrics]:
        """Run the algorithm from the learner's current state."""

    def begin_iteration(self) -> None:
        """Called between two iterations, before `train` continues."""

    def unit_size(self) -> int:
        item = self._peek_item()
        return item.size if isinstance(item, Unit) else 0

    def run_unit(self) -> Work:
        sample_count = self._execute_unit()
        if isinstance(self._next_item, dict):
            metrics, self._next_item = self._next_item, None
            return Work(sample_count, metrics)
        return Work(sample_count)

    @property
    def is_waiting(self) -> bool:
        return self._next_item is WAIT

    @property
    def is_between_iterations(self) -> bool:
        return self._next_item is None

    def restart_generator(self) -> None:
        """Make the next unit start `train` again. Call it when the state has been restored."""
        self._generator = self._next_item = self._error = None
        self.update_sample_count = 0

    def repeat_update_samples(self, sample_count: int) -> None:
        """Run the first units of a restored minibatch again, up to `sample_count` samples."""
        while 0 < self.unit_size() <= sample_count:
            sample_count -= self.unit_size()
            self._execute_unit()

    def _peek_item(self) -> Unit | Metrics | None:
        if self._next_item is None:
            self.begin_iteration()
            self._advance_generator()
        return self._next_item

    def _execute_unit(self) -> int:
        """Run the announced unit, if there is one, and return its number of update samples."""
        unit = self._peek_item()
        if not isinstance(unit, Unit):
            return 0
        self._advance_generator()
        sample_count = unit.size if unit.is_update else 0
        self.update_sample_count += sample_count
        return sample_count

    def _advance_generator(self) -> None:
        if self._error:  # A generator that has raised cannot continue, and would appear finished.
            raise self._error
        self._generator = self._generator or self.train()
        try:
            self._next_item = next(self._generator, None)
        except Exception as error:
            self._error = error
            raise
