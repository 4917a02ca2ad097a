"""Small valid files of every kind."""

import json
from functools import cache

from lab.apps.worker.play import Play
from lab.formats.demo import verify_demo, write_demo
from lab.formats.model_files import find_shipped_models
from lab.games.catalogue import GAMES
from lab.training.checkpoints import save_run
from lab.training.config import resolve_run_settings
from lab.training.evaluation_jobs import execute_request
from lab.training.trainer import Trainer

RIGHT = 2
TINY = {"environments": 2, "horizon": 8, "minibatch": 16, "decisions": 64, "hidden": "4"}
TINY |= {"levels": 2, "validation_levels": 1}


def make_demo(number=0, width=8, **notes):
    """Return a demo of a flat level. Each `number` produces a different file."""
    document = json.loads(_record_demo(width)) | {"take": number, **notes}
    return json.dumps(document).encode()


@cache
def _record_demo(width):
    game = GAMES["skyline"]
    rows = ["." * width] * 3 + ["S" + "." * (width - 2) + "G", "#" * width]
    level = game.parse_level("\n".join(rows), "flat")
    playthrough = game.playthrough(level)
    while not playthrough.completed:
        playthrough.tick(RIGHT)
    return write_demo(verify_demo(game, level, bytes(playthrough.inputs), {"source": "model"}))


@cache
def make_district_demo(game_name):
    """Return a built-in model's demo of the first level in Play's menu."""
    game, play_service = GAMES[game_name], Play()
    play_service.open_level({"game": game.name, "district": game.lessons()[0].name})
    play_service.set_model(
        find_shipped_models()["flappy" if game_name == "flappy" else "champion"].read_bytes()
    )
    play_service.advance(bytes(20_000), is_model_controlled=True)
    return play_service.export_demo()


@cache
def make_run_files(**settings):
    """Return a run's initial checkpoint, its final checkpoint, and its last actor."""
    run = Trainer(resolve_run_settings(TINY | settings))
    initial_checkpoint = save_run(run)
    run.request_evaluations("validation")  # This makes the best actor differ from the last.
    run.record_result(execute_request(run.pending[0]))
    while run.stage != "finished":
        run.advance(10**6)
    run.pending.clear()
    return initial_checkpoint, save_run(run), run.serialise_actor()
