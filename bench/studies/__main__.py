"""Runs the manual's studies, and writes their raw output beside this file.

python -m bench.studies DIRECTORY [STUDY ...] trains into DIRECTORY, where studies share their
common runs, and resumes the runs that exist there. All the studies take about an hour on one core.
`python -m bench.studies.summary` then writes their tables.
"""

import shutil
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

from bench.studies import contest, demos
from lab.apps import cli
from lab.evaluation.tables import format_csv_table
from lab.experiments.report.files import RUNS_FILE, SUMMARY_FILE
from lab.experiments.sweep.job import read_run
from lab.experiments.sweep.sweep_directory import read_manifest
from lab.formats.files import read_demos

STUDIES_DIRECTORY = Path(__file__).parent
_MIXED_STYLE_FLAGS = ("--style", "mixed")
SWEEPS = {
    "gap": ("gap", ("--x", "levels")),
    **{
        name: (name, ())
        for name in ("tools", "hidden-rooftops", "methods", "classic", "start-states")
    },
    **{name: (name, _MIXED_STYLE_FLAGS) for name in ("hidden-mixed", "growth", "level-order")},
    **{
        f"blindfold-{kind}": ("blindfold", ("--blindfold", kind))
        for kind in ("blank", "other-level")
    },
    "cloning": ("cloning", ("--x", "demos")),
}
"""Each study's sweep file, and the flags of its report."""
_MANUAL_FIGURES = {
    "gap": ("gap-by-levels.svg", "results-gap.svg"),
    "cloning": ("held-out-by-demos.svg", "results-clones.svg"),
}
"""The report's figures that the manual shows."""
_SHIPPED_MODELS = ("heuristic", "random", "hold-right", "trap-neat", "trap-jerk", "trap-ppo")


def run_skyline(*arguments: object) -> None:
    if exit_code := cli.main(list(map(str, arguments))):
        sys.exit(exit_code)


def write_csv(name: str, rows: list[dict[str, object]]) -> None:
    (STUDIES_DIRECTORY / f"{name}.csv").write_text(
        format_csv_table(list(rows[0]), rows), "utf-8", newline=""
    )


def run_sweep(name: str, directory: Path) -> list[tuple[str, Path]]:
    """Run the sweep `name` in `directory`, and return each run's variant and directory."""
    inputs_directory, runs_directory = directory / "inputs", directory / "runs"
    if name == "cloning" and not (inputs_directory / "sloppy").exists():
        demos.write_demos(inputs_directory)
    if name == "start-states" and not (inputs_directory / "one-level.txt").exists():
        run_skyline("record", "robust", "--count", 1, "--out", inputs_directory / "one-demo")
        level_text = read_demos(inputs_directory / "one-demo")[0].level.text
        (inputs_directory / "one-level.txt").write_text(level_text, "utf-8")
    if name == "growth" and not (inputs_directory / "parent/report.csv").exists():
        shutil.rmtree(inputs_directory / "parent", ignore_errors=True)
        run_skyline(
            "train", *_MIXED_STYLE_FLAGS, "--decisions", 10**6, "--out", inputs_directory / "parent"
        )
    run_skyline(
        "sweep",
        STUDIES_DIRECTORY / f"{name}.toml",
        "--out",
        runs_directory,
        "--inputs",
        inputs_directory,
        "--workers",
        1,
    )
    return read_manifest(runs_directory).runs


def run_study(name: str, directory: Path) -> None:
    """Run the study `name` in `directory`, and write its CSV files beside this module."""
    if name == "shipped":
        with redirect_stdout(StringIO()) as output_buffer:
            run_skyline("eval", *_SHIPPED_MODELS, "--csv")
        (STUDIES_DIRECTORY / "shipped.csv").write_text(
            output_buffer.getvalue(), "utf-8", newline=""
        )
    elif name == "contest":
        write_csv(name, list(contest.run_contest(run_sweep("methods", directory))))
    elif name == "peer":
        from bench.studies import peer  # It imports PyTorch.

        write_csv(name, list(peer.collect_results()))
    else:
        (sweep_name, flags), report_directory = SWEEPS[name], directory / "reports" / name
        runs = run_sweep(sweep_name, directory)
        options = ("--title", name, "--replace", "--workers", 1, *flags)
        run_skyline("report", directory / "runs", "--out", report_directory, *options)
        shutil.copy(report_directory / RUNS_FILE, STUDIES_DIRECTORY / f"{name}.csv")
        shutil.copy(report_directory / SUMMARY_FILE, STUDIES_DIRECTORY / f"{name}.summary.csv")
        if name in _MANUAL_FIGURES:
            figure_name, image_name = _MANUAL_FIGURES[name]
            shutil.copy(
                report_directory / figure_name,
                STUDIES_DIRECTORY.parents[1] / "docs/images" / image_name,
            )
        if name == "growth":
            records = [(variant, read_run(run_directory).record) for variant, run_directory in runs]
            events: list[dict[str, object]] = [
                {"variant": variant, "seed": record.settings["seed"], "event": event["text"]}
                for variant, record in records
                for event in record.history.events
            ]
            write_csv("growth.events", events)


if __name__ == "__main__":
    for study_name in sys.argv[2:] or [*SWEEPS, "shipped", "contest", "peer"]:
        run_study(study_name, Path(sys.argv[1]))
