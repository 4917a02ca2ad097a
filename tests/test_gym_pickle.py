import copy
import pickle

import gymnasium
import pytest


def play_actions(env, step_count):
    transitions = []
    for index in range(step_count):
        observation, reward, terminated, truncated, info = env.step(index % 3 % 2)
        transitions.append((observation.tobytes(), reward, terminated, truncated, info))
        if terminated or truncated:
            transitions.append(env.reset()[1])
    return transitions


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("Skyline-v0", {}),
        ("Skyline-v0", {"observation": "pixels"}),
        ("Skyline-v0", {"level": "S.......G\n#########\n"}),
        ("Flappy-v0", {}),
    ],
)
def test_copy_made_mid_episode_continues_identically(clone, name, keywords):
    env = gymnasium.make(f"lab.gym:{name}", sticky=0.3, max_decisions=20, **keywords)
    env.reset(seed=3)
    play_actions(env, 5)
    copied_env = clone(env)
    assert play_actions(copied_env, 50) == play_actions(env, 50)
