"""Implements `api.teach`."""

from pathlib import Path
from typing import Any, cast

from lab.api.display import DisplayableReport, NotebookProgress
from lab.api.models import LoadedModel
from lab.api.user_code import AnyGame, AnyHook, Imports, activate_user_code
from lab.errors import LabError
from lab.evaluation.report import Report
from lab.training.start import OptionalPath, OptionalPaths
from lab.training.teaching.loop import teach_in_directory


def teach(
    teacher: Any,
    game: AnyGame = "",
    out: OptionalPath = None,
    *,
    demos: OptionalPaths = None,
    init: OptionalPath = None,
    imports: Imports = (),
    observe: AnyHook = None,
    **settings: Any,
) -> Report:
    """Teach an actor by correcting its failures, and return the final report on it.

    Args:
        teacher: A model or ONNX file, a run directory, a shipped model's name, a LoadedModel, or a
            function from an observation to an action.
        game: A game's name, an environment factory or a game object. The default is the game of
            `init`, `demos` or `teacher`, or Skyline Run for a function.
        out: The output directory, which receives `actor.safetensors`.
        demos: Demo files or directories to train on before the first correction.
        init: An actor to start from, instead of random weights.
        imports: Plugins to load, as for `skyline --import`.
        observe: A hook that transforms each observation of the actor that is taught.
        **settings: `teacher_decisions` is the teacher's total budget, and `demo_decisions` is the
            part of it for whole demos. `sloppy` adds simulated mistakes to the teacher's input.
            `seed`, `difficulty` and `style` select the levels.

    Returns:
        The report of the final evaluation, as `evaluate` returns it.

    Raises:
        LabError: An argument is invalid, or the game cannot restore a state.
    """
    if not out:
        raise LabError("out is required: it is the output directory for the actor's files.")
    if isinstance(teacher, LoadedModel):
        teacher = teacher.onnx_model or teacher.source
    with activate_user_code(game, imports, observe=observe) as game_name:
        progress = NotebookProgress()
        report = teach_in_directory(
            teacher, game_name, Path(out), settings, demos, init, progress.update
        )
        progress.update(1, "finished", force=True)
    return cast(Report, DisplayableReport(report))
