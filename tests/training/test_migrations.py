"""Checkpoints of release 0.1.0: two were saved during a cloning fit, and one is of CartPole."""

from pathlib import Path

import pytest

from lab.apps.cli import main
from lab.errors import LabError
from lab.formats.migrations.settings import RETIRED_SETTINGS
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from tests.training_runs import train_to_end


def resume_to_end(name):
    checkpoint_path = Path(__file__).parent / "released" / f"{name}.checkpoint.safetensors"
    run, warning = resume_run(checkpoint_path.read_bytes())
    run, second_warning = resume_run(save_run(run))
    assert second_warning is None
    train_to_end(run)
    return run, warning or ""


def test_resume_warns_about_retired_settings():
    run, warning = resume_to_end("cloning")
    assert "every_tick" in warning
    assert "number of demos" in warning
    assert len(run.history.cloning["losses"]) == 3


def test_classic_reaches_released_weights():
    run, warning = resume_to_end("classic")
    assert "retired" not in warning
    assert run.learner.model().layers[1][1][:2] == pytest.approx([0.00629245, -0.00937074], 1e-4)


def test_resumed_task_warns_about_seed_count():
    assert "exactly 2 seeds" in resume_to_end("task")[1]


@pytest.mark.parametrize("name", RETIRED_SETTINGS)
def test_retired_setting_is_rejected_as_unknown(name, tmp_path, capsys):
    with pytest.raises(LabError, match=f"no setting called '{name}'"):
        resolve_run_settings({name: RETIRED_SETTINGS[name]})
    with pytest.raises(SystemExit, match="2"):
        main(["train", f"--{name.replace('_', '-')}=0", "--out", str(tmp_path / "run")])
    assert name.replace("_", "-") in " ".join(capsys.readouterr().err.split())
