import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest
from filelock import FileLock

from lab.distributed import process_pool
from lab.experiments.sweep.cluster import run_on_cluster
from lab.experiments.sweep.job import read_run
from lab.experiments.sweep.plan import read_plan
from lab.formats.actor import read_actor
from lab.formats.demo import write_demo
from tests.experiments.sweeps import BASE, STUDY, list_run_directories, read_actor_files

RELEASED_CHECKPOINT = Path(__file__).parents[1] / "fixtures/0.1.0/ppo.checkpoint.safetensors"


def parse_plan(text):
    Path("s.toml").write_text(text)
    return read_plan(Path("s.toml"), Path())


def test_plan_is_product_of_variants_grid_and_seeds(solved_demos, tmp_path):
    for index, demo in enumerate(solved_demos):
        (tmp_path / f"{index}.json").write_bytes(write_demo(demo))
    text = """\ufeffseeds = [4, 5]
    grid.hidden = [8, [8, 4]]
    variants = [{name = "a"}, {name = "b", demos = ".", demo_count = 2, gamma = 0.5}]
    settings.gamma = 0.9"""
    (tmp_path / "s.toml").write_text(text, "utf-8", newline="\r\n")
    jobs = read_plan(tmp_path / "s.toml", tmp_path)
    assert [job.settings["seed"] for job in jobs] == [4] * 4 + [5] * 4
    assert [(job.variant, job.settings["gamma"], len(job.inputs.demos)) for job in jobs[:4]] == [
        ("a, hidden=8", 0.9, 0),
        ("a, hidden=8,4", 0.9, 0),
        ("b, hidden=8", 0.5, 2),
        ("b, hidden=8,4", 0.5, 2),
    ]
    assert len({job.fingerprint for job in jobs}) == 8
    (tmp_path / "0.json").unlink()
    new_jobs = read_plan(tmp_path / "s.toml", tmp_path)
    is_unchanged = [
        new_job.fingerprint == old_job.fingerprint
        for new_job, old_job in zip(new_jobs, jobs, strict=True)
    ]
    assert is_unchanged == [True, True, False, False] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[settings]", "needs a top-level list of seeds"),
        ("seeds = [1, 1]", "a seed twice"),
        ("seeds = [1", "not valid TOML"),
        ("seeds = " + "[\n" * 2000, "nested too deeply"),
        ("seeds = [1]\n" + "a." * 5000 + "a = 1", "line longer"),
        ("format_version = 2", "format version 2"),
        ("seeds = [1]\ngamma = 1", "top-level key 'gamma'"),
        (BASE + "gama = 1", "Did you mean gamma"),
        (BASE + "gamma = nan", "gamma must be between"),
        (BASE + "gamma = [0.5, 0.9]", "list them in [grid]"),
        (BASE + "levels = [1, 100]", "list them in [grid]"),
        (BASE + "seed = 2", "List the seeds"),
        (BASE + "demo_count = 2", "up to the 0 demos"),
        (BASE + "demos = 'lost'", "no demos at"),
        (BASE + "demos = '../demos'", "must be inside"),
        (BASE + "init = 'nothing'", "no model file"),
        (BASE + "[grid]\nlevels = [1, 0]", "variant levels=0: There is nothing to train on"),
        (BASE + "[grid]\nlevels = [1, 1.0]", "have identical settings"),
        (BASE + "[grid]\nlevels = 1", "must be a list"),
        (BASE + "[grid]\n" + "".join(f"k{n} = [1, 2]\n" for n in range(99)), "limit of 1,000"),
        (BASE + "[[variants]]\nlevels = 1", "needs a name"),
    ],
    ids=lambda value: value[-24:],
)
def test_invalid_sweep_file_starts_no_run(skyline, tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    exit_code, output = skyline("sweep s.toml --out runs")
    assert (exit_code, cause in output, (tmp_path / "runs").exists()) == (1, True, False), output


def test_edited_sweep_retrains_changed_runs_despite_failure(skyline, finished_sweep, tmp_path):
    shutil.copytree(finished_sweep, "runs")
    fresh_directory, outdated_directory = list_run_directories(tmp_path / "runs")
    (tmp_path / "s.toml").write_text(STUDY.replace("fresh", "renamed"))
    assert "Runs to train: 0 of 2" in skyline("sweep s.toml --out runs")[1]
    with FileLock(tmp_path / "runs/.lock"):
        assert "Another sweep" in skyline("sweep s.toml --out runs")[1]

    (fresh_directory / "report.csv").unlink()
    (fresh_directory / "checkpoint.safetensors").write_bytes(b"damaged")
    (tmp_path / "s.toml").write_text(STUDY.replace('init = "robust"', ""))
    exit_code, output = skyline("sweep s.toml --out runs --workers 1")
    assert (exit_code, "1 of 2 runs failed" in output) == (1, True)
    edited_directory = list_run_directories(tmp_path / "runs")[1]
    assert edited_directory != outdated_directory
    assert outdated_directory.exists()
    assert "has not finished" in skyline("report runs --out page --wide 2 --episodes 1")[1]
    [row] = csv.DictReader((tmp_path / "page/runs.csv").read_text().splitlines())
    assert (
        row["model"]
        == json.loads((edited_directory / "report.json").read_text())["model"]["hash"][:12]
    )


@pytest.mark.parametrize(
    ("setting", "block_count"),
    [
        ("levels = 50_000", 4),
        ("pinned = 'district-02'", 4),
        ("game = 'flappy'", 4),
        ("recipe = 'classic'", 1),
        ("first_level = 7", 1),
        ("pinned = 'training-2'", 1),
    ],
)
def test_seeds_use_disjoint_levels_unless_levels_are_fixed(setting, block_count):
    jobs = parse_plan(f"seeds = [0, 1, 100_000, 4_000_000_000]\n[settings]\n{setting}")
    first_levels = sorted({job.settings["first_level"] for job in jobs})
    assert len(first_levels) == block_count
    assert all(
        next_level - previous_level >= 50_000
        for previous_level, next_level in pairwise(first_levels)
    )
    if block_count == 1:
        assert first_levels == [7 if "first_level" in setting else 0]


def test_version_1_sweep_resumes_with_shared_levels(skyline):
    run_directory = Path("runs/base-seed-1-0123456789ab")
    run_directory.mkdir(parents=True)
    shutil.copy(RELEASED_CHECKPOINT, run_directory / "checkpoint.safetensors")
    manifest = {"format_version": 1, "runs": [{"variant": "base", "folder": run_directory.name}]}
    Path("runs/sweep.json").write_text(json.dumps(manifest))
    initial_record = read_run(run_directory).record
    setting_names = initial_record.settings.keys() - {"seed", "first_level", "pin"}
    setting_lines = (
        f"{name} = {json.dumps(initial_record.settings[name])}" for name in setting_names
    )
    Path("s.toml").write_text("\n".join(["seeds = [1, 2]", "[settings]", *setting_lines]))
    assert "the same training levels for every seed" in skyline("sweep s.toml --out runs")[1]
    first_record, second_record = (
        read_run(directory).record for directory in list_run_directories("runs")
    )
    assert (first_record.id, first_record.stage) == (initial_record.id, "finished")
    assert second_record.settings == initial_record.settings | {"seed": 2}
    assert "Runs to train: 0 of 2" in skyline("sweep s.toml --out runs")[1]


@pytest.mark.parametrize(
    ("stop_signal", "send_signal"),
    [(signal.SIGINT, os.kill), (signal.SIGTERM, os.killpg)],
    ids=["int", "term"],
)
def test_stopped_sweep_saves_and_resumes_mid_run(skyline, stop_signal, send_signal):
    Path("s.toml").write_text(BASE + "levels = 3\ndecisions = 6400")
    command = [sys.executable, "-m", "lab.apps.cli", "sweep", "s.toml", "--out", "runs"]
    with subprocess.Popen(command, start_new_session=True) as process:
        while not any(file.stat().st_size for file in Path().glob("runs/*/metrics.jsonl")):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.005)
        send_signal(process.pid, stop_signal)
        assert process.wait() == 128 + stop_signal
    assert 0 < read_actor(read_actor_files("runs")[0]).decisions < 6400
    [metrics_path] = Path().glob("runs/*/metrics.jsonl")
    saved_metrics = metrics_path.read_text()
    if stop_signal == signal.SIGTERM:
        assert skyline("sweep s.toml --out runs")[0] == 0
        assert metrics_path.read_text().startswith(saved_metrics), (
            "the rows keep their first timings"
        )
        assert read_actor(read_actor_files("runs")[0]).decisions == 6400


def test_worker_processes_have_one_accelerate_thread(monkeypatch):
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    tasks = [partial(os.getenv, "VECLIB_MAXIMUM_THREADS")] * 3
    assert [event.result for event in process_pool.run_in_processes(tasks, 3)] == ["1"] * 3


@pytest.fixture
def cluster():
    from distributed import LocalCluster

    options = {"n_workers": 0, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as local_cluster:
        yield local_cluster


def test_adaptive_cluster_scales_up_and_trains_identical_models(
    skyline, finished_sweep, cluster, tmp_path
):
    from distributed import SchedulerPlugin

    task_counts = []

    class TaskCounter(SchedulerPlugin):
        def transition(self, *_, **__):
            task_counts.append(
                [len(worker.processing) for worker in cluster.scheduler.workers.values()]
            )

    cluster.scheduler.add_plugin(TaskCounter())
    cluster.adapt(minimum=0, maximum=2, interval="100ms", target_duration="100ms")
    (tmp_path / "s.toml").write_text(STUDY)
    exit_code, output = skyline(f"sweep s.toml --out runs --scheduler {cluster.scheduler_address}")
    assert (exit_code, output.count("has no workers. Waiting")) == (0, 1)
    assert max(map(len, task_counts)) == 2
    assert max(map(max, filter(None, task_counts))) == 1, "Dask fails every task of a dead worker"
    assert read_actor_files("runs") == read_actor_files(finished_sweep)


def test_interrupted_cluster_returns_active_runs(cluster, monkeypatch):
    [job] = parse_plan(BASE + "levels = 3\ndecisions = 1e6")

    def raise_interrupt(_):
        while not any(worker.processing for worker in cluster.scheduler.workers.values()):
            time.sleep(0.05)
        raise KeyboardInterrupt

    cluster.scale(1)
    cluster.wait_for_workers(1)
    monkeypatch.setattr("lab.experiments.sweep.cluster.sleep", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        next(run_on_cluster([(job, Path("run"))], cluster.scheduler_address, print))
    assert read_run(Path("run")).record.stage == "training"
