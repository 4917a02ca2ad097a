import tomllib
from pathlib import Path

import pytest

import lab
from lab.envs.training_levels import make_level_series
from lab.evaluation.contamination import classify_exposure, get_index_path
from lab.evaluation.episodes import EpisodeRunner, EpisodeSpec
from lab.evaluation.policies.actor import ActorPolicy
from lab.formats.actor import read_actor
from lab.games.skyline.edits import load_validation_levels
from lab.games.skyline.generator import STYLES, generate
from lab.training.config import resolve_run_settings

MODEL_DIRECTORY = Path(lab.__file__).parent / "models"
FIRST_CHAMPION_PATH = Path(__file__).parent / "fixtures/0.1.0/champion.safetensors"
STAGE_DIRECTORY = Path(__file__).parents[1] / "bench/champion"
STAGES = [
    tomllib.loads(path.read_text())["settings"] for path in sorted(STAGE_DIRECTORY.glob("*.toml"))
]
RECIPES = {
    MODEL_DIRECTORY / "robust.safetensors": [{"recipe": "robust"}],
    FIRST_CHAMPION_PATH: STAGES[:1],
    MODEL_DIRECTORY / "champion.safetensors": STAGES,
}


@pytest.fixture(scope="module", params=RECIPES, ids=["robust", "first champion", "champion"])
def shipped_actor(request):
    """The actor, and the settings of each run that trained it."""
    file_bytes = request.param.read_bytes()
    assert len(file_bytes) <= 4_000_000
    return read_actor(file_bytes), [
        resolve_run_settings(overrides) for overrides in RECIPES[request.param]
    ]


def evaluate_clears(actor, levels):
    episodes = [EpisodeSpec(level) for level in levels]
    runner = EpisodeRunner(actor.game, ActorPolicy(actor), episodes, seed=0)
    runner.advance(float("inf"))
    return [runner.get_result(episode).cleared for episode in episodes]


def test_actor_clears_campaign(shipped_actor):
    actor, _ = shipped_actor
    assert all(evaluate_clears(actor, actor.game.campaign()))


def test_actor_clears_most_unseen_levels_across_styles(shipped_actor):
    actor, _ = shipped_actor
    levels = [generate("held-out", seed, 0.5, style) for style in STYLES for seed in range(10)]
    assert {classify_exposure(actor, level) for level in levels} == {"unseen"}
    assert sum(evaluate_clears(actor, levels)) >= 0.7 * len(levels)


def test_champion_beats_first_champion_on_edited_levels():
    files, levels = (
        (MODEL_DIRECTORY / "champion.safetensors", FIRST_CHAMPION_PATH),
        load_validation_levels()[::2],
    )
    new_clear_count, first_clear_count = (
        sum(evaluate_clears(read_actor(file.read_bytes()), levels)) for file in files
    )
    assert new_clear_count >= first_clear_count + 10


def test_actor_matches_recipe_and_generator(shipped_actor):
    actor, runs = shipped_actor
    settings = runs[0]
    assert actor.architecture == runs[-1].build_architecture(actor.game.layout)
    assert (
        0
        <= actor.decisions - sum(run.decisions for run in runs)
        < sum(run.environments for run in runs)
    )
    series = make_level_series(actor.game, settings, "training")
    level_count = max(run.first_level + run.levels for run in runs)
    assert actor.seen_levels.generated[series].get_ranges() == [range(level_count)]
    assert get_index_path(actor.game, series).exists()


def test_training_levels_are_recognised_from_text(shipped_actor):
    actor, (settings, *_) = shipped_actor
    series = make_level_series(actor.game, settings, "training")
    for seed in range(17, settings.levels, 3000):
        rows = series.generate_level(actor.game, seed).text.split()
        padded_text = "\n".join(f"..{row}" for row in [*rows, "." * len(rows[0])])
        assert classify_exposure(actor, actor.game.parse_level(padded_text, "mine")) == "seen"
