"""Shows the progress of a sweep's or a report's tasks in the terminal."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

from lab.apps.cli.display import create_progress_bar
from lab.distributed.process_pool import TaskEvent, filter_completions
from lab.distributed.signals import handle_stop_signals


@contextmanager
def track_progress[T](
    stream: Generator[TaskEvent[T]], count: int, description: str
) -> Iterator[Iterator[TaskEvent[T]]]:
    """Show a progress bar, and yield an iterator over the completion events in `stream`.

    SIGTERM, like Ctrl-C, lets the tasks save before the process exits.
    """
    with handle_stop_signals(defer=False), closing(stream), create_progress_bar() as progress_bar:
        task_id = progress_bar.add_task(description, total=1)
        yield filter_completions(
            stream, count, lambda fraction: progress_bar.update(task_id, completed=fraction)
        )
