"""The `skyline train` command."""

import argparse
import signal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.apps.cli import sanitise_text
from lab.apps.cli.display import create_progress_bar, print_report
from lab.apps.cli.flags import parse_with_settings
from lab.distributed.signals import handle_stop_signals
from lab.errors import LabError
from lab.evaluation.report import Report
from lab.experiments.config import create_configured_run, find_run_summary, read_config
from lab.experiments.reproduce import ConfiguredRun, read_summary
from lab.learners.cloning.algorithm import CloningSummary
from lab.learners.interface import Metrics
from lab.settings import FOREIGN_SETTING_NAMES, MAIN_GROUP, make_unknown_setting_error
from lab.training.config import (
    RunSettings,
    describe_run_settings,
    load_stored_settings,
    resolve_run_settings,
)
from lab.training.loop import format_status, train_run
from lab.training.run_directory import CHECKPOINT_FILE, is_saved_in
from lab.training.start import make_immutable_setting_error, resume_from_path

_SELECTOR_SETTINGS = ("learner", "recipe", "game", "observation")


@dataclass
class Options:
    """Train a model, or resume a run. Ctrl-C or SIGTERM saves the run so far.

    --help lists the main settings. --help-all lists every setting of the chosen --learner.
    """

    out: Path | None = None
    """The directory for the run's files. It is required, except with --resume."""
    demos: Path | None = None
    """Demonstrations to learn from: a demo file, a directory of them, or a Minari dataset."""
    init: str | None = None
    """A model to initialise from, with a new critic and optimiser. Its network is grown if the
    settings specify another architecture."""
    own_levels: Path | None = None
    """A level file, or a directory of them, to add to the training levels."""
    resume: Path | None = None
    """A run's directory or checkpoint to resume. A larger --decisions trains it further."""
    config: Path | None = None
    """A run's run.json to repeat, or a sweep file that describes one run. Flags override it."""
    workers: int | None = None
    """The number of training processes, at most one per shard. It never changes the result. The
    default is the number that is expected to be fastest."""
    overwrite: bool = False
    """Replace the run in the output directory, once the new run has a valid checkpoint."""
    tensorboard: bool = False
    """Also write the metrics for TensorBoard, into the run's directory."""


def main(arguments: list[str]) -> int:
    flags = (argument.partition("=")[0] for argument in arguments if argument.startswith("--"))
    flag_names = [flag[2:].removeprefix("no-").replace("-", "_") for flag in flags]
    defaults = _resolve_recipe_defaults(arguments)
    known_settings = defaults.to_dict()
    for name in FOREIGN_SETTING_NAMES.keys() & flag_names - known_settings.keys():
        raise make_unknown_setting_error(name, list(known_settings))
    field_specs = describe_run_settings(defaults)
    if "--help-all" in arguments:
        arguments = ["--help"]
    elif {"-h", "--help"} & set(arguments):
        arguments = ["--help"]
        field_specs = [spec for spec in field_specs if spec["group"] == MAIN_GROUP]
    options, overrides = parse_with_settings(
        Options, type(defaults), "train", arguments, field_specs
    )
    configured_run, output_directory = (
        _resume_run(options, options.resume, overrides)
        if options.resume
        else _create_run(options, overrides)
    )
    if (options.workers or 0) > (shard_count := configured_run.run.shard_count):
        print(
            f"This run uses only {shard_count} of the requested workers, one per shard. For PPO, "
            "increase --shards to use more."
        )
    was_complete, stop_signal = configured_run.run.is_complete, None
    for _ in configured_run.iterate_segments(output_directory):
        if stop_signal := _train_with_progress(configured_run, output_directory, options):
            break
        options.overwrite = False
    run = configured_run.run
    messages = [sanitise_text(event["text"]) for event in run.history.events]
    if stop_signal:
        outcome_message = f"The previous run in {output_directory} was not replaced."
        if is_saved_in(output_directory, run):
            outcome_message = (
                f"The checkpoint and the current actor are in {output_directory}.\nResume with: "
                f"skyline train --resume {output_directory}"
            )
        with suppress(OSError):  # After SIGHUP there is no terminal.
            stop_message = f"Stopped at {run.decisions:,} decisions. {outcome_message}"
            print(*messages, stop_message, sep="\n", flush=True)
        return 128 + stop_signal
    for message in messages:
        print(message)
    if run.history.cloning:
        _print_cloning(run.history.cloning, run.history.reports.get("clone"))
    print_report(run.history.reports["final"], show_levels=False)
    print(
        f"Finished {run.decisions:,} decisions in {run.seconds:.1f} s. The files are in "
        f"{output_directory}."
    )
    if was_complete:
        print("This run had already finished. To train it further, pass a larger --decisions.")
    if comparison := configured_run.compare_with_original()[1]:
        print(sanitise_text(comparison))
    return 0


def _resolve_recipe_defaults(arguments: list[str]) -> RunSettings:
    """Resolve the learner, which determines the flags, and the preset, which sets defaults."""
    parser = argparse.ArgumentParser("skyline train", add_help=False, allow_abbrev=False)
    for name in (*_SELECTOR_SETTINGS, "config"):
        parser.add_argument(f"--{name}", default=argparse.SUPPRESS)
    selectors = vars(parser.parse_known_args(arguments)[0])
    config_settings: Mapping[str, object] = {}
    if config := selectors.pop("config", None):
        if summary_path := find_run_summary(Path(config)):
            return load_stored_settings(read_summary(summary_path)["settings"])
        config_settings = read_config(Path(config)).settings
    selectors = {
        name: config_settings[name] for name in _SELECTOR_SETTINGS if name in config_settings
    } | selectors
    # Hooks are disabled, because they may be written for the game of a resumed run.
    return resolve_run_settings(selectors | {"hooks": "none"})


def _create_run(options: Options, overrides: dict[str, str | bool]) -> tuple[ConfiguredRun, Path]:
    run = create_configured_run(
        options.config, overrides, options.demos, options.init, options.own_levels
    )
    if not options.out:
        raise LabError("--out is required: it is the output directory for the run's files.")
    return run, options.out


def _resume_run(
    options: Options, path: Path, overrides: dict[str, str | bool]
) -> tuple[ConfiguredRun, Path]:
    for name in ("demos", "init", "own_levels", "config", "overwrite"):
        if getattr(options, name):
            raise make_immutable_setting_error(name)
    run, output_directory = resume_from_path(path, options.out, overrides)
    return ConfiguredRun(run), output_directory


def _train_with_progress(
    configured_run: ConfiguredRun, output_directory: Path, options: Options
) -> int | None:
    """Train with a progress bar. Return the signal that stopped the run, or None if it finished."""
    run = configured_run.run
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # A shell's background job ignores it.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    with handle_stop_signals(defer=True) as stop_signals, create_progress_bar() as progress_bar:
        task_id = progress_bar.add_task(run.stage, total=1)

        def callback(metrics: Metrics | None) -> bool:
            progress_bar.update(task_id, completed=run.fraction_done)
            if metrics:
                configured_run.stop_if_scheduled()
                progress_bar.update(task_id, description=format_status(metrics, run))
            elif run.stage != "training":
                status_text = (
                    "evaluating on the held-out levels" if run.stage == "finished" else run.stage
                )
                progress_bar.update(task_id, description=status_text)
            return not stop_signals

        try:
            is_finished = train_run(
                run,
                output_directory,
                callback,
                use_evaluation_process=True,
                tensorboard=options.tensorboard,
                overwrite=options.overwrite,
                workers=options.workers,
            )
        except OSError as error:
            if not run.is_consistent:  # The environment raised it, and not a save.
                raise
            message = f"Cannot save the run in {output_directory}: {error.strerror}."
            if (output_directory / CHECKPOINT_FILE).is_file() and not options.overwrite:
                message += f" Fix the cause, then run: skyline train --resume {output_directory}"
            raise LabError(message) from None
    return None if is_finished else next(iter(stop_signals))


def _print_cloning(cloning: CloningSummary, report: Report | None) -> None:
    validation_accuracy = cloning["held_back_accuracy"]
    print(
        f"Cloned {cloning['demos']} demos ({cloning['samples']:,} samples) with a training "
        f"accuracy of {cloning['accuracy']:.0%}"
        + (
            "."
            if validation_accuracy is None
            else f", and {validation_accuracy:.0%} on validation demos."
        )
    )
    if cloning["changed"] or cloning["presses_between"]:  # A dataset has no buttons.
        print(
            f"Converting the demos' buttons to actions changed {cloning['changed']:.1%} of the "
            f"labels, and {cloning['tied']:.1%} were a tie between two actions. "
            f"{cloning['presses_between']:.1%} of the button presses began between two decisions, "
            f"and {cloning['presses_lost']:.1%} were dropped."
        )
    print(f"After behaviour cloning: {report['verdict']}\n" if report else "")
