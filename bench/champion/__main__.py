"""Trains the champion's stages in order, and writes validation.csv in the output directory.

Running the command again resumes the stage that was interrupted.
"""

import argparse
import sys
from pathlib import Path

from bench.champion.validation import COLUMNS, validate_model
from lab.apps import cli
from lab.evaluation.tables import format_csv_table

STAGE_PATHS = sorted(Path(__file__).parent.glob("*.toml"), key=lambda path: int(path.stem))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.champion", description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument(
        "--first-stage", type=int, choices=range(1, len(STAGE_PATHS) + 1), default=1
    )
    parser.add_argument("--init", help="the actor of the stage before --first-stage")
    options, train_flags = parser.parse_known_args()
    if (options.first_stage > 1) != bool(options.init):
        parser.error("pass --init if and only if --first-stage is above 1")

    parent, rows = options.init, []
    for stage_path in STAGE_PATHS[options.first_stage - 1 :]:
        run_directory = options.output_directory / stage_path.stem
        flags = ["--config", stage_path, "--out", run_directory, *train_flags]
        flags += ["--init", parent] if parent else []
        if (run_directory / "checkpoint.safetensors").exists():
            flags = ["--resume", run_directory]
        if exit_status := cli.main(["train", *map(str, flags)]):
            return exit_status
        parent = run_directory / "actor.safetensors"
        rows += validate_model(str(parent))
        csv_path = options.output_directory / "validation.csv"
        csv_path.write_text(format_csv_table(COLUMNS, rows), newline="")
    return 0


if __name__ == "__main__":
    sys.exit(main())
