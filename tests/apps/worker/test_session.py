import subprocess
import sys
from functools import partial

import pytest

import lab
from lab.apps.worker import Session
from lab.errors import LabError


def test_call_is_dispatched_to_service():
    assert Session().call("about.get_versions")["lab"] == lab.__version__


def test_none_argument_takes_default():
    list_styles = partial(Session().call, "play.list_styles")
    assert (
        list_styles([None])
        == list_styles([])
        == list_styles(["skyline"])
        != list_styles(["flappy"])
    )


@pytest.mark.parametrize("name", ["", "about", "about.nothing", "about.__init__", "bridge.call"])
def test_unknown_and_private_calls_are_rejected(name):
    with pytest.raises(LabError, match="no call named"):
        Session().call(name)


def test_session_works_without_numpy():
    script = (
        "from lab.apps.worker import Session; print(Session().call('about.get_versions')['numpy'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "None"
