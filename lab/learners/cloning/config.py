"""Cloning's settings."""

from dataclasses import dataclass

from lab.learners.interface import NetworkSettings
from lab.settings import setting


@dataclass(frozen=True)
class CloningSettings(NetworkSettings):
    """Cloning."""

    clone_epochs: int = setting(6, "The number of training epochs over the demos.", 1, 1000)
    clone_updates: int = setting(
        7000, "The minimum number of cloning updates. Epochs are added to reach it.", 0, 10**6
    )
    clone_batch: int = setting(64, "The number of samples in each cloning minibatch.", 1, 4096)
    clone_rate: float = setting(0.025, "Adam's learning rate during cloning.", 0, 1)
    clone_anneal: bool = setting(True, "Decay the cloning learning rate linearly to 0.")
    clone_samples: int = setting(
        50_000, "The maximum number of samples to take from the demos.", 1, 500_000
    )
    projection: str = setting(
        "intent",
        "How a demo's buttons map to an action: by Hamming distance at the first tick, or by "
        "the player's intent over the whole decision.",
        choices=("hamming", "intent"),
    )
    retrace_weight: int = setting(
        6,
        "The sample weight of retraced demos. With few demos, a search reproduces each route "
        "with inputs that change only at decisions. 0 disables it.",
        0,
        100,
    )
    hold_back: float = setting(
        0.2,
        "The fraction of demos held out to measure validation accuracy. The final clone trains "
        "on all demos. 0 skips validation.",
        0,
        0.5,
    )
    keep_clone: bool = setting(
        False,
        "Use the cloned actor even if its validation score is lower than the initial model's.",
    )
