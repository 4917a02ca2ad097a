import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.games.interface import TERMINATED, TRUNCATED
from lab.games.level_names import resolve_level
from lab.games.skyline.physics import make_spawn_state
from lab.games.skyline.renderer import HEIGHT, TILE_PIXELS, WIDTH, render_skyline
from lab.games.skyline.solver import solve
from lab.nn.inputs import dense_view

GAME = GAMES["skyline"]
FLAT_LEVEL = "S......G\r\n########\r\n"
WAIT, RIGHT = 0, 2


def make_env(**kwargs):
    return gymnasium.make("lab.gym:Skyline-v0", **kwargs)


def run_episode(env, action):
    env.reset(seed=0)
    steps = [env.step(action)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(action))
    return len(steps), *steps[-1][2:]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("Skyline", {}),
        ("Skyline", {"observation": "pixels", "sticky": 0.25, "split": "held-out"}),
        ("Flappy", {"sticky": 0.25}),
    ],
)
def test_env_passes_gymnasium_checker(name, keywords):
    check_env(gymnasium.make(f"lab.gym:{name}-v0", render_mode="rgb_array", **keywords).unwrapped)


@pytest.mark.parametrize("level", GAME.campaign()[2::2], ids=lambda level: level.name)
def test_env_matches_engine(level):
    env, engine = make_env(pinned=level.name), GAME.environment(GAME.limits)
    env.reset(seed=0)
    engine.reset(level)
    for action in solve(level):
        observation, *result, info = env.step(action)
        compact_observation, reward, status = engine.step(action)
        assert np.array_equal(observation, dense_view(GAME.layout, compact_observation)[0])
        assert observation in env.observation_space
        assert result == [reward, status == TERMINATED, status == TRUNCATED]
        reward_terms = info.pop("reward_terms")
        assert sum(reward_terms.values()) == pytest.approx(reward)
        observation[:] = 9  # a trainer may scale it in place
    assert info == {"is_success": True, "progress": 1.0, "deaths": 0}
    assert (reward_terms["goal"], reward_terms["death"], reward_terms["time"]) == (
        20,
        0,
        pytest.approx(-0.01),
    )


def test_seed_determines_sampled_training_levels():
    def sample_names(seed):
        env = make_env(districts=1, levels=3)
        env.reset(seed=seed)
        return [env.reset()[1]["level"] for _ in range(40)]

    assert sample_names(1) == sample_names(1) != sample_names(2)
    assert set(sample_names(1)) == {"district-01", *(f"training-d0.75-{seed}" for seed in range(3))}


def test_split_settings_and_reset_option_select_level():
    env = make_env(split="held-out", first_level=5, levels=2, difficulty=0.5)
    level_names = {env.reset(seed=seed)[1]["level"] for seed in range(20)}
    assert level_names == {"held-out-5", "held-out-6"}
    level = GAME.generate("held-out", 40, 0.5, "rooftops")
    for selector in (40, np.int64(40), "held-out-40"):
        assert env.reset(options={"level": selector})[1] == {"level": "held-out-40"}
        assert [env.step(action) for action in solve(level)][-1][4]["is_success"]
    assert make_env().reset(options={"level": "district-03"})[1] == {"level": "district-03"}
    for options in ({"level": "district-99"}, {"level": -1}, {"lvl": 1}):
        with pytest.raises(LabError, match="option"):
            env.reset(options=options)


@pytest.mark.parametrize("name", ["held-out-5", "held-out-trails-d0.8-15", "district-03"])
def test_level_name_opens_same_level_whatever_the_keywords(name):
    expected = resolve_level(GAME, name).text
    for env, options in ((make_env(difficulty=0.2), {"level": name}), (make_env(level=name), None)):
        assert env.reset(options=options)[1] == {"level": name}
        assert env.unwrapped._engine.level.text == expected


def test_sticky_actions_repeat_last_executed_action():
    env, executed_actions = make_env(level=FLAT_LEVEL, sticky=0.25, patience=4500).unwrapped, []
    original_step = env._engine.step
    env._engine.step = lambda action: executed_actions.append(action) or original_step(WAIT)
    env.reset(seed=0)
    requested_actions = [index % 8 for index in range(1, 2001)]
    for action in requested_actions:
        env.step(action)
    repeat_indices = [
        index for index, action in enumerate(requested_actions) if executed_actions[index] != action
    ]
    assert all(
        index and executed_actions[index] == executed_actions[index - 1] for index in repeat_indices
    )
    assert len(repeat_indices) / len(requested_actions) == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("side", [48, 84])
def test_pixel_observation_equals_network_input(side):
    env = make_env(pinned="district-01", observation="pixels", picture_size=side)
    image, _ = env.reset(seed=0)
    compact_observation = GAME.environment(GAME.limits).reset(GAME.campaign()[0])
    assert (image.shape, image.dtype) == ((side, side, 3), np.uint8)
    assert np.array_equal(
        image.ravel(), dense_view(GAME.layout.make_pixel_layout(side), compact_observation)[0]
    )


def test_flappy_has_one_life_and_rejects_pixels():
    env = gymnasium.make("lab.gym:Flappy-v0")
    for action in (0, 1):
        _, terminated, _, info = run_episode(env, action)
        assert (terminated, info["deaths"]) == (True, 1)
        assert list(info["reward_terms"]) == ["pipe", "survival"]
    with pytest.raises(LabError, match="no observation in pixels"):
        gymnasium.make("lab.gym:Flappy-v0", observation="pixels")


def test_limits_end_episodes():
    assert run_episode(make_env(level=FLAT_LEVEL, patience=5), WAIT)[:3] == (5, False, True)
    assert run_episode(make_env(level=FLAT_LEVEL, max_decisions=3), RIGHT)[:3] == (3, False, True)
    _, terminated, _, info = run_episode(make_env(level="S.^..G\n######", lives=2), RIGHT)
    assert (terminated, info["deaths"], info["is_success"]) == (True, 2, False)


def test_episodes_can_begin_at_checkpoints():
    def get_first_observations(**kwargs):
        env = make_env(level="S..C..C..G\n##########", **kwargs)
        return {env.reset(seed=seed)[0].tobytes() for seed in range(20)}

    assert (len(get_first_observations()), len(get_first_observations(checkpoint_starts=True))) == (
        1,
        3,
    )


def test_level_directory_is_played_and_finished_episode_requires_reset(tmp_path):
    (tmp_path / "flat.txt").write_text(FLAT_LEVEL)
    env = make_env(level=tmp_path)
    assert env.reset()[1] == {"level": "flat"}
    with pytest.raises(LabError, match="0 to 7"):
        env.unwrapped.step(-1)
    assert run_episode(env, RIGHT)[3]["is_success"]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(RIGHT)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"pinned": "held-out-0"}, "training level"),
        ({"lives": 0}, "lives"),
        ({"livs": 1}, "livs"),
        ({"order": "round-robin"}, "uniformly"),
        ({"split": "test"}, "one of training, validation, held-out"),
        ({"split": "held-out", "districts": 1}, "are training levels"),
        ({"observation": "pixels", "picture_size": 64}, "48 or 84"),
    ],
)
def test_invalid_keywords_are_rejected_with_cause(keywords, cause):
    with pytest.raises(LabError, match=cause):
        make_env(**keywords)


def test_renderer_positions_hazards_and_keeps_runner_visible():
    level = GAME.parse_level("S..^...G\n########", "spike")
    rows, columns = (
        (render_skyline(level, make_spawn_state(level)) == (255, 61, 104)).all(2).nonzero()
    )
    assert set(zip(rows // TILE_PIXELS, columns // TILE_PIXELS, strict=True)) == {
        (HEIGHT // TILE_PIXELS - 2, 3)
    }

    tall_level = GAME.parse_level("\n".join(["S" + "." * 98 + "G", *["#" * 100] * 60]), "tower")
    for state in (
        make_spawn_state(tall_level),
        (98 * 256, -900, *make_spawn_state(tall_level)[2:]),
    ):
        image = render_skyline(tall_level, state)
        assert image.shape == (HEIGHT, WIDTH, 3)
        assert (image == (255, 122, 61)).all(2).any()
