"""Corrupted input is either accepted or raises LabError. FUZZ=20 runs 20 times as many cases."""

import json
import os
from random import Random

import pytest

from lab.evaluation.evaluator import Evaluator
from lab.evaluation.suites import EvaluationSettings, Suite
from lab.evaluation.tables import format_report_csv, format_report_markdown
from lab.experiments.sweep.plan import read_plan
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.formats.safetensors import read_tensors, write_tensors
from lab.library.item_formats import validate_any_file
from lab.library.runs import serialise_run_record
from lab.training.checkpoints import read_record, resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.fixtures.make import LEARNERS, build_sample_files, make_started_run
from tests.hardening.mutators import is_rejected, mutate_bytes, mutate_value

MODEL_FILE_NAMES = [f"{kind}.safetensors" for kind in ("actor", "neat", "sequence", "script")]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def files():
    return build_sample_files()


def run_fuzzer(read, mutate_input, valid_input, case_count):
    assert not is_rejected(read, valid_input)
    seeds = range(case_count * int(os.environ.get("FUZZ", 1)))
    assert (
        sum(is_rejected(read, mutate_input(valid_input, Random(seed))) for seed in seeds)
        > case_count / 20
    )


def render_reports(evaluator):
    evaluator.run_to_completion()
    report = evaluator.build_report()
    return json.dumps(report), format_report_markdown(report), format_report_csv(report)


@pytest.mark.parametrize(
    "name", ["demo.json", "level.txt", "neat.checkpoint.safetensors", *MODEL_FILE_NAMES]
)
def test_library_handles_corrupted_bytes(files, name):
    run_fuzzer(
        lambda file_bytes: validate_any_file(file_bytes, name), mutate_bytes, files[name], 200
    )


def test_sweep_reader_handles_corrupted_bytes(files, tmp_path):
    def read(file_bytes):
        (tmp_path / "sweep.toml").write_bytes(file_bytes)
        read_plan(tmp_path / "sweep.toml", tmp_path)

    run_fuzzer(read, mutate_bytes, files["sweep.toml"], 100)


def test_demo_reader_handles_corrupted_values(files):
    def read(document):
        validate_any_file(json.dumps(document).encode(), "The demo")

    run_fuzzer(read, mutate_value, json.loads(files["demo.json"]), 200)


def test_report_reader_handles_corrupted_values(files):
    def repeat(document):
        render_reports(
            Evaluator.from_report(files["script.safetensors"], json.dumps(document).encode())
        )

    report = json.loads(files["report.json"])
    required_keys = ("format_version", "model", "versions", "settings", "suites")
    run_fuzzer(repeat, mutate_value, {key: report[key] for key in required_keys}, 150)


@pytest.mark.parametrize("name", MODEL_FILE_NAMES)
def test_model_reader_handles_corrupted_values(files, name, game):
    def play(file_bytes):
        suite = Suite("own", [game.parse_level("S.G\n###", "short")], 1)
        render_reports(Evaluator(file_bytes, EvaluationSettings(sticky=0), [suite]))

    def mutate_input(file_bytes, rng):
        while True:
            try:
                tensors, metadata = mutate_value(list(read_tensors(file_bytes, name)), rng)
                return write_tensors(tensors, {key: str(value) for key, value in metadata.items()})
            except AttributeError, TypeError, ValueError:
                continue  # The mutated value cannot be serialised.

    run_fuzzer(play, mutate_input, files[name], 50)


@pytest.mark.parametrize("learner", LEARNERS)
def test_resume_handles_corrupted_state_with_valid_checksum(files, learner):
    """The checkpoint is rejected on opening, or else it trains and can be saved."""

    def resume(state):
        file_bytes = write_checkpoint(state)
        if not is_rejected(validate_any_file, file_bytes, "The run"):
            json.loads(serialise_run_record(file_bytes))
        run = resume_run(file_bytes)[0]
        for _ in range(20):
            run.advance(256)
        read_record(save_run(run))
        run.learner.export_demos()

    def mutate_input(state, rng):
        key = rng.choice([*state, *["learner", "rollout"] * 10, *["history"] * 4])
        return state | {key: mutate_value(state[key], rng)}

    run_fuzzer(
        resume, mutate_input, read_checkpoint(files[f"{learner}.checkpoint.safetensors"]), 40
    )


@pytest.mark.parametrize("learner", LEARNERS)
def test_run_handles_malformed_settings(learner):
    def mutate_input(values, rng):
        malformed_values = [
            "",
            "nan",
            "1e999",
            "-1",
            "0",
            "1,,2",
            "<b>",
            "\ud800",
            "9" * 5000,
            "a=nan",
            "=",
        ]
        return values | {rng.choice(list(values)): rng.choice(malformed_values)}

    def start(values):
        Trainer(resolve_run_settings(values)).advance(64)

    run_fuzzer(start, mutate_input, make_started_run(learner).settings.to_dict(), 100)
