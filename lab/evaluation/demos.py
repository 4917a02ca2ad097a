"""Records demos from a model."""

from collections.abc import Iterable, Iterator
from itertools import islice

from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.policies import make_policy
from lab.formats.demo import Demo, verify_demo
from lab.formats.model import Model
from lab.games.interface import Level, require_playable

_BATCH_SIZE = 64


def record_demos(
    model: Model, levels: Iterable[Level], seed: int = 0, sampled: bool = False
) -> Iterator[Demo]:
    """Yield a demo of each of `levels` that `model` clears, in order."""
    game, policy = require_playable(model.game), make_policy(model, sampled)
    pending_episodes = map(EpisodeSpec, levels)
    while episodes := list(islice(pending_episodes, _BATCH_SIZE)):
        results = run_episodes(game, policy, episodes, seed)
        for episode, result in zip(episodes, results, strict=True):
            if result.cleared:
                inputs = game.inputs_of(episode.level, result.actions)
                yield verify_demo(game, episode.level, inputs, {"source": "model"})
