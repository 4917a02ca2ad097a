"""The landing view's episode: a trained model on a held-out level."""

from lab.apps.worker.episodes import Playback, replay_actions
from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.policies import make_policy
from lab.formats.model_types import read_model

_DIFFICULTY = 0.5
_STYLE = "mixed"


class ShowcaseEpisode(Playback):
    cleared: bool


class Showcase:
    def play_episode(self, file_bytes: bytes, seed: int) -> ShowcaseEpisode:
        model = read_model(file_bytes)
        level = model.game.generate("held-out", seed, _DIFFICULTY, _STYLE)
        [outcome] = run_episodes(model.game, make_policy(model), [EpisodeSpec(level)])
        return {**replay_actions(level, outcome.actions), "cleared": outcome.cleared}
