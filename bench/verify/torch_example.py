"""Runs the manual's PyTorch actor unchanged."""

from collections.abc import Iterator
from contextlib import chdir, suppress
from tempfile import TemporaryDirectory

import numpy as np

from bench.figures import Figure
from bench.plan import Plan
from lab import api
from lab.errors import LabError
from tests.actor_examples import (
    ACTOR_PATH,
    compute_actions,
    make_supported_actors,
    make_unsupported_actors,
    record_lab_episode,
)
from tests.examples import read_examples, run_example


def verify_torch_example(_: Plan) -> Iterator[Figure]:
    """The example must choose the lab's actions with each supported actor, and reject the others.
    The lab must reject a real `torch.save` file with a message that names `api.save_actor`.
    """
    import torch

    example = read_examples("actors.md")[2]
    with TemporaryDirectory() as directory, chdir(directory):
        for name, file_bytes in make_supported_actors().items():
            ACTOR_PATH.write_bytes(file_bytes)
            observations, expected_actions = record_lab_episode()
            actions = compute_actions(run_example(example)["act"], observations)
            matches = np.isclose(actions, expected_actions, atol=1e-5)
            yield Figure(f"Equal actions: {name}", "%", [100 * matches.mean()], min_target=100)
        accepted_count = 0
        for file_bytes in make_unsupported_actors().values():
            ACTOR_PATH.write_bytes(file_bytes)
            with suppress(AssertionError):
                run_example(example)
                accepted_count += 1
        yield Figure("Unsupported files that it accepts", "files", [accepted_count], max_target=0)
        torch.save(torch.nn.Linear(443, 8).state_dict(), "weights.pt")
        message = ""
        try:
            api.load("weights.pt")
        except LabError as error:
            message = str(error)
        yield Figure("The error names it", "times", [message.count("api.save_actor")], min_target=1)
