"""A custom environment's API violations are reported at the line that causes them."""

import gymnasium
import pytest

from lab import api
from lab.apps.cli import main
from lab.apps.worker.code import UserCode
from lab.plugins import CodeError

ENV_SOURCE = """\
import gymnasium

class Walk(gymnasium.Env):
    metadata = {"render_modes": ["ansi"]}
    observation_space = gymnasium.spaces.Discrete(2)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.position = 0

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, 1.0, True, False, {}

    def render(self):
        return "."

gymnasium.register("Walk-v0", Walk, max_episode_steps=9)
"""
TRAINING_ERROR_CASES = [
    ("True, False, {}", "True, {}", 15, "observation, reward, terminated, truncated, info"),
    ("return 1, 1.0, True, False, {}", "pass", 14, "observation, reward, terminated"),
    ("step(self, action)", "step(self)", 14, "step(self, action)"),
    ("def step", "def advance", 3, "must define step"),
    ("1, 1.0", "1, None", 14, "the reward None"),
    ("1, 1.0", "7, 1.0", 14, "not in its space"),
    ("seed=None, options=None", "", 11, "seed=None, options=None"),
    ("seed=None, options=None", "seed=None", 11, "seed=None, options=None"),
    ("return 0, {}", "return 0", 11, "observation, info"),
    ("render_mode=None", "size, render_mode=None", 8, "'size'"),
    ("observation_space =", "observations =", 3, "must set observation_space"),
    ("action_space = gymnasium.spaces.Discrete(2)", "action_space = 2", 3, "set action_space"),
    ("Walk(gymnasium.Env)", "Walk", 3, "subclass of gymnasium.Env"),
    ('{"render_modes": ["ansi"]}', "[]", 3, "metadata"),
    (", Walk,", ", Walk(),", 20, "a Walk instance"),
    (", Walk,", ', "__main__:Walk",', 20, "Pass the class itself"),
    (", Walk,", ', "Walk",', 20, "Pass the class itself"),
    (", Walk,", ', "absent_module:Walk",', 20, "Pass the class itself"),
]
PAGE_ERROR_CASES = [
    ("self, render_mode=None", "self", 8, "must take render_mode"),
    ("def render", "def draw", 3, "must define render"),
    ('["ansi"]', '["rgb_array"]', 17, "(height, width, 3)"),
    ('gymnasium.register("Walk-v0", Walk, max_episode_steps=9)', "Walk()", 3, "gymnasium.register"),
]


@pytest.fixture(autouse=True)
def unregister_environment():
    yield
    gymnasium.registry.pop("Walk-v0", None)


def dry_run_source(source):
    with UserCode() as user_code:
        user_code.dry_run(user_code.load_code("walk.py", source, "", ""))


def test_valid_environment_is_accepted():
    with UserCode() as user_code:
        plan = user_code.load_code("walk.py", ENV_SOURCE, "", "")
        user_code.dry_run(plan)
    assert plan["game"] == "gym:Walk-v0"


@pytest.mark.parametrize(
    ("old_text", "new_text", "line_number", "message"), TRAINING_ERROR_CASES + PAGE_ERROR_CASES
)
def test_page_reports_mistake_at_its_line(old_text, new_text, line_number, message):
    with pytest.raises(CodeError) as error_info:
        dry_run_source(ENV_SOURCE.replace(old_text, new_text))
    assert error_info.value.line == line_number
    assert message in str(error_info.value).partition("). ")[2]


@pytest.mark.parametrize(("old_text", "new_text", "line_number", "message"), TRAINING_ERROR_CASES)
def test_terminal_reports_mistake_at_its_line(
    tmp_path, capsys, old_text, new_text, line_number, message
):
    (path := tmp_path / "walk.py").write_text(ENV_SOURCE.replace(old_text, new_text))
    options = ["--game", "gym:Walk-v0", "--workers", "1", "--out", str(tmp_path / "run")]
    assert main(["--import", str(path), "train", *options]) == 1
    output = capsys.readouterr().err
    assert f"walk.py, line {line_number} " in output and message in output


def test_python_api_reports_mistake_behind_wrappers_of_factory(tmp_path):
    class OldApi(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, 0.0, True, {}

    with pytest.raises(CodeError, match=r"test_gym_errors.py, line \d+ \(return 0, 0.0, True"):
        api.train(game=lambda: gymnasium.wrappers.TimeLimit(OldApi(), 5), out=tmp_path)


def test_exception_inside_constructor_keeps_its_frames():
    with pytest.raises(TypeError) as error_info:
        dry_run_source(ENV_SOURCE.replace("self.position = 0", "self.position = 0 + ''"))
    assert error_info.traceback[-1].lineno + 1 == 9
