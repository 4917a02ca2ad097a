"""`skyline train --config run.json`, a report's `reproduce` directory, and `skyline verify`."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from lab import api
from lab.apps.cli import main
from lab.errors import LabError
from lab.experiments.sweep.export import export_levels
from lab.formats.demo import write_demo
from tests.experiments.sweeps import BASE, SMALL, list_run_directories, read_actor_files

FIXTURES = Path(__file__).parent.parent / "fixtures"
TINY = SMALL | {"levels": 5}
PLUGIN = "def observe(observation):\n    return observation[1:]  # A private remark.\n"
CARTPOLE = {"game": "gym:CartPole-v1", "decisions": 200, "validation_levels": 2}


pytestmark = pytest.mark.usefixtures("short_final_evaluation", "skip_figure_files")


@pytest.fixture
def inputs(solved_demos):
    for directory, name, content in (
        ("demos", "1.json", write_demo(solved_demos[0])),
        ("demos", "2.json", write_demo(solved_demos[1])),
        ("own", "flat.txt", b"S....G\n######\n"),
    ):
        Path(directory).mkdir(exist_ok=True)
        Path(directory, name).write_bytes(content)


def read_actor(directory):
    return Path(directory, "actor.safetensors").read_bytes()


@pytest.mark.parametrize(
    "settings",
    [
        TINY | {"memory": 4, "shards": 2},
        TINY | {"init": "robust", "own_levels": "own", "demos": "demos", "clone_updates": 2},
        CARTPOLE | {"game": "gym:Pendulum-v1", "environments": 2, "horizon": 16, "minibatch": 32},
        CARTPOLE | {"learner": "dqn", "game": "flappy"},
        *(CARTPOLE | {"learner": name} for name in ("ga", "neat")),
        CARTPOLE | {"learner": "jerk", "game": "skyline"},
    ],
    ids=["gru", "inputs", "gaussian", "dqn", "ga", "neat", "jerk"],
)
def test_run_json_repeats_run_without_its_input_files(skyline, inputs, settings):
    api.train(out="first", seed=5, **settings)
    shutil.rmtree("demos")
    shutil.rmtree("own")
    exit_code, output = skyline("train --config first/run.json --out second")
    assert (exit_code, "The weights are identical" in output) == (0, True)
    assert read_actor("second") == read_actor("first")


def test_run_json_repeats_early_stop_and_extensions():
    api.train(out="first", **TINY | {"decisions": 200}, callback=lambda _: False)
    api.resume("first", decisions=250)
    api.resume("first", decisions=900, callback=lambda row: row["decisions"] < 384)
    api.train(config="first/run.json", out="second")
    assert read_actor("second") == read_actor("first")


def test_sweep_file_and_run_json_give_run_of_sweep(skyline, inputs):
    text = BASE + 'levels = 5\ndecisions = 64\ndemos = "demos"\ndemo_count = 1\nclone_updates = 2'
    Path("s.toml").write_text(text.replace("[1]", "[3, 4]"))
    api.sweep("s.toml", "runs")
    assert skyline("train --config s.toml --seed 4 --out from-toml")[0] == 0
    api.train(config=list_run_directories("runs")[1], out="from-json")
    assert read_actor("from-toml") == read_actor("from-json") == read_actor_files("runs")[1]


@pytest.mark.parametrize(
    "summary",
    sorted(FIXTURES.glob("0.[1-4].0/**/run.json")),
    ids=lambda path: "-".join(path.parts[-4:-1]),
)
def test_run_json_of_earlier_release_keeps_its_settings(summary):
    api.train(config=summary, out="again", decisions=64)
    stored, repeated = (
        json.loads(path.read_text())["settings"] for path in (summary, Path("again/run.json"))
    )
    assert all(
        repeated.get(key, value) == value for key, value in stored.items() if key != "decisions"
    )


def test_missing_or_changed_input_is_named(skyline, inputs):
    api.train(out="first", demos="demos", own_levels="own", clone_updates=2, **TINY)
    shutil.copy("first/run.json", "alone.json")
    command = "train --config alone.json --out second"
    assert "needs its input demos: 2 demos" in skyline(command)[1]
    assert "--demos has changed: it is 1 demo" in skyline(f"{command} --demos demos/1.json")[1]
    assert "needs its input own_levels" in skyline(f"{command} --demos demos")[1]
    assert "recipe cannot change" in skyline(f"{command} --recipe classic")[1]
    assert "not a run's run.json" in skyline("train --config first/report.json --out second")[1]
    assert not Path("second").exists()
    assert skyline(f"{command} --demos demos --own-levels own")[0] == 0
    assert read_actor("second") == read_actor("first")


def test_run_json_requires_explicit_import_of_unchanged_plugin(skyline):
    Path("mine.py").write_text(PLUGIN + "open('imported', 'w').close()\n")
    api.train(out="first", imports="mine.py", **CARTPOLE)
    Path("imported").unlink()
    command = "train --config first/run.json --out second"
    assert "--import mine.py" in skyline(command)[1]
    summary = json.loads(Path("first/run.json").read_text())
    summary["settings"] |= {"game": "gym:mine:CartPole-v1", "hooks": ""}
    Path("other.json").write_text(json.dumps(summary | {"code": []}))
    assert skyline("train --config other.json --out second")[0] == 1
    assert not Path("imported").exists()
    assert "are identical" in skyline(f"--import mine.py {command}")[1]
    Path("mine.py").write_text(PLUGIN.replace("[1:]", "[2:]"))
    assert "mine.py has changed" in skyline(f"--import mine.py {command} --overwrite")[1]


def test_moved_report_verifies_and_retrains(skyline, inputs, monkeypatch):
    variants = (
        '[[variants]]\nname = "a"\n[[variants]]\nlabel = "b"\ndemos = "demos"\nclone_updates = 2'
    )
    Path("s.toml").write_text(f'{BASE}levels = 5\ndecisions = 64\nown_levels = "own"\n{variants}')
    api.sweep("s.toml", "runs")
    original_actors = read_actor_files("runs")
    monkeypatch.setattr("lab.apps.cli.report.resolve_worker_count", lambda _: 0)
    monkeypatch.setattr("lab.apps.cli.verify.resolve_worker_count", lambda _: 0)
    monkeypatch.setattr("lab.apps.cli.sweep.resolve_worker_count", lambda _: 0)
    _, output = skyline("report runs hold-right --out page --wide 2 --episodes 1 --levels own")
    assert output.startswith("Best on validation levels") and output.count("variant  ") == 1
    Path("page").rename("moved")
    for directory in ("runs", "demos", "own"):
        shutil.rmtree(directory)
    monkeypatch.chdir("moved")
    for command in re.findall(r"(?m)^    skyline (.*)", Path("reproduce/README.md").read_text()):
        assert main(shlex.split(command)) == 0, command
    assert read_actor_files("retrained") == original_actors
    assert read_actor("repeated") == original_actors[0]

    for name, old, new in (("summary.csv", ",0.25,", ",0.5,"), ("report.html", "0.0%", "9.0%")):
        Path(name).write_text(Path(name).read_text("utf-8").replace(old, new, 1), "utf-8")
    Path("reproduce/runs/1-a-seed-1/actor.safetensors").write_bytes(original_actors[1])
    exit_code, output = skyline("verify .")
    assert exit_code == 1
    for expected in (
        "row 2, sticky: stored 0.5",
        "report.html, stored line",
        "not the final actor",
    ):
        assert expected in output


def test_report_omits_plugin_source_and_verifies_with_plugin(skyline):
    Path("mine.py").write_text(PLUGIN)
    api.train(out="first", imports="mine.py", **CARTPOLE)
    api.report("first", "page", imports="mine.py", wide=2)
    files = [path for path in Path("page").rglob("*") if path.is_file()]
    assert not any(b"private remark" in path.read_bytes() for path in files)
    assert "--import mine.py" in skyline("verify page")[1]
    assert skyline("--import mine.py verify page --workers 1")[0] == 0


def test_stored_report_of_first_format_has_same_numbers(skyline):
    shutil.copytree(FIXTURES / "0.5.0/report", "old")
    exit_code, output = skyline("verify old --workers 1")
    assert exit_code == 0 and output.startswith("Only summary.csv and runs.csv were compared.")
    with pytest.warns(UserWarning, match=r"use version 0\.5\.0"):
        api.verify("old")
    summary_path = Path("old/summary.csv")
    summary_path.write_bytes(summary_path.read_bytes().replace(b",mean,", b",edited,", 1))
    with pytest.raises(LabError, match="quantity: stored edited"):
        api.verify("old")


def test_replaced_report_deletes_stale_models_and_keeps_user_files():
    options = {"wide": 1, "episodes": 1, "sticky": 0, "replace": True}
    api.report("random", "page", **options)
    Path("page/reproduce/models/notes.txt").write_text("mine")
    api.report("hold-right", "page", **options)
    names = sorted(path.name for path in Path("page/reproduce/models").glob("[!.]*"))
    assert names == ["1-hold-right.safetensors", "notes.txt"]
    Path("page/reproduce/README.md").write_text("mine")
    with pytest.raises(LabError, match="cannot be overwritten"):
        api.report("random", "page", **options)


@pytest.mark.parametrize("names", [["../up"], ["b", "a"], ["A", "a"]])
def test_levels_with_unusable_names_are_numbered(names):
    files = export_levels([(name, name) for name in names])
    assert all(name.startswith("level-0") for name in files)
    assert [files[name].decode() for name in sorted(files)] == names


def test_train_help_lists_main_settings_only(capsys):
    for flag, has_clip in (("--help", False), ("--help-all", True)):
        with pytest.raises(SystemExit):
            main(["train", flag])
        output = capsys.readouterr().out
        assert ("--learning-rate" in output, "--clip" in output) == (True, has_clip)


@pytest.mark.parametrize("run_directory", ["page/reproduce", "page/reproduce/runs/repeated"])
def test_report_keeps_run_trained_inside_bundle_directory(run_directory):
    api.train(out=run_directory, **CARTPOLE)
    actor = read_actor(run_directory)
    api.report("random", "page", wide=1, episodes=1, sticky=0)
    assert read_actor(run_directory) == actor
    assert Path(run_directory, "run.json").is_file()
