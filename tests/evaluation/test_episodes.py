import pytest

from lab.evaluation.episodes import EpisodeRunner, EpisodeSpec
from lab.evaluation.policies import ActorPolicy


class AlternatingPolicy:
    """Alternates between right and right + jump, so it never repeats an action."""

    deterministic = True

    def __init__(self):
        self.counts = {}

    def start_episode(self, env_index, rng):
        self.counts[env_index] = 0

    def act(self, env_indices, observations):
        for env_index in env_indices:
            self.counts[env_index] += 1
        return [2 if self.counts[env_index] % 2 else 5 for env_index in env_indices]


def collect_results(game, policy, episodes, budget=1e9, seed=0):
    runner = EpisodeRunner(game, policy, episodes, seed)
    while not runner.finished:
        runner.advance(budget)
    return [runner.get_result(episode) for episode in episodes]


@pytest.mark.parametrize("sampled", [False, True])
def test_results_do_not_depend_on_order_or_batching(game, random_actor, sampled):
    policy = ActorPolicy(random_actor(frames=2), sampled)
    episodes = [
        EpisodeSpec(level, 0.25, repeat_index)
        for level in game.campaign()[:3]
        for repeat_index in (0, 1)
    ]
    batched_results = collect_results(game, policy, episodes)
    assert collect_results(game, policy, episodes[::-1], budget=1)[::-1] == batched_results
    assert [collect_results(game, policy, [episode])[0] for episode in episodes] == batched_results
    assert collect_results(game, policy, episodes, seed=1) != batched_results


def test_sticky_action_does_not_carry_over_reset(game):
    level = game.parse_level("S.....G\n#######", "flat")
    results = collect_results(
        game,
        AlternatingPolicy(),
        [EpisodeSpec(level, 0.9, repeat_index) for repeat_index in range(200)],
    )
    assert {result.actions[0] for result in results} == {2}
    assert sum(result.actions[1] == 2 for result in results) == pytest.approx(180, abs=15)


def test_episode_count_does_not_depend_on_episode_length(game):
    short_level = game.parse_level("SG\n##", "short")
    long_level = game.parse_level(f"S{'.' * 80}G\n{'#' * 82}", "long")
    episodes = [
        EpisodeSpec(level, 0.25, repeat_index)
        for level in (short_level, long_level)
        for repeat_index in range(70)
    ]
    results = collect_results(game, AlternatingPolicy(), episodes)
    assert all(result.flawless for result in results)
    assert [len(result.actions) > 100 for result in results] == [False] * 70 + [True] * 70


def test_frame_stack_starts_with_first_observation_and_is_oldest_first(random_actor, observations):
    policy, (a, b, c) = ActorPolicy(random_actor(frames=3)), observations[:3]
    stacks = []
    policy.forward = lambda data, _, step=policy.forward: stacks.append(data) or step(data)
    for episode in ([a, b, c], [c]):
        policy.start_episode(0, None)
        for observation in episode:
            policy.act([0], [observation])
    assert stacks == [a + a + a, a + a + b, a + b + c, c + c + c]
