import autograd
import autograd.numpy as anp
import numpy as np
import pytest

from lab.envs.training_levels import LevelSettings, TrainingLevels
from lab.envs.vector_env import VectorEnv
from lab.errors import LabError
from lab.formats.actor import read_actor
from lab.games.interface import TERMINATED, TRUNCATED, GameDefaults
from lab.layout import Layout
from lab.learners.method import LearnerContext
from lab.learners.ppo.algorithm import compute_gae
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.learner import Ppo
from lab.learners.ppo.losses import compute_loss_gradients, compute_losses
from lab.learners.ppo.rollout_buffer import Batch
from lab.learners.ppo.schedule import Schedule
from lab.nn.distributions.categorical import Categorical, encode_one_hot, to_gumbel_noise
from lab.nn.inputs import dense_view
from lab.nn.optimisers.adam import Adam
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer


def make_run(**settings):
    base_settings = {
        "environments": 4,
        "horizon": 16,
        "minibatch": 32,
        "levels": 5,
        "decisions": 192,
    }
    return Trainer(resolve_run_settings(base_settings | settings))


def finish_run(run):
    rows = []
    while run.stage != "finished":
        rows.append(run.advance(10**6).metrics)
    return rows


def collect_first_batch(learner):
    """Run the first rollout, and return its observations and its batch, in the order of play."""
    observations, shard = b"", learner.state.first_shard
    while not hasattr(shard, "shuffled_batch"):
        observations += b"".join(shard.envs.observations)
        learner.run_unit()
    return observations, shard.shuffled_batch.select_samples(shard.shuffled_batch.indices.argsort())


def log_softmax(logits):
    return logits - anp.log(anp.sum(anp.exp(logits), axis=0))


def test_gae_matches_worked_example():
    rewards, values = np.array([[1.0], [0.0], [2.0]]), np.array([[0.5], [1.0], [3.0]])
    next_values, dones = np.array([[1.0], [0.0], [4.0]]), np.array([[0], [1], [0]])
    advantages = compute_gae(rewards, values, next_values, dones, 0.5, 0.5)
    # The TD errors are 1, -1 and 1. The last belongs to another episode.
    assert advantages.ravel().tolist() == [1 - 0.25, -1, 1]


def test_gumbel_max_samples_softmax():
    probabilities = np.array([[0.1], [0.6], [0.3]])
    noise = to_gumbel_noise(np.random.default_rng(0).random((3, 40_000), np.float32))
    frequencies = np.bincount((np.log(probabilities) + noise).argmax(0)) / 40_000
    np.testing.assert_allclose(frequencies, probabilities.ravel(), atol=0.01)


class CountingGame(GameDefaults):
    """Observes its step count, gives a reward of 1 per step, and ends on the third step."""

    name, actions, layout = "counting", ("a", "b"), Layout(("count",))
    cleared, progress, starts, digest = False, 0.0, 1, "0"
    has_goal, save = False, list
    styles, generator_version, columns, text = (), 1, b"", ""

    def __init__(self, final_status, limits):
        self.final_status, self.limits = final_status, limits

    def campaign(self):
        return [self]

    def environment(self, limits):
        return CountingGame(self.final_status, limits)

    def reset(self, level, start):
        self.count = 0
        return np.float32(0).tobytes()

    def step(self, action):
        self.count += 1
        return np.float32(self.count).tobytes(), 1.0, self.final_status * (self.count == 3)


@pytest.mark.parametrize(
    ("final_status", "truncation_cost", "last_return"),
    [(TERMINATED, 0, 1), (TRUNCATED, 0, 1 + 30 / 2), (TRUNCATED, 5, 1 - 5), (TERMINATED, 5, 1)],
)
def test_returns_bootstrap_only_after_unpenalised_truncation(
    game, final_status, truncation_cost, last_return
):
    counting_game, rng = CountingGame(final_status, game.limits), np.random.default_rng(0)
    settings = PpoSettings(
        environments=1,
        horizon=5,
        time_out_cost=truncation_cost,
        gamma=0.5,
        gae_lambda=1,
        reward_scale=1,
        hidden=1,
        activation="relu",
    )
    levels = TrainingLevels(counting_game, LevelSettings(levels=0))
    envs = VectorEnv(counting_game, levels, settings, "", rng)
    learner = Ppo(LearnerContext(envs, settings, rng))
    learner.network.load_head(
        1, [(np.ones((1, 1)), np.zeros(1)), (np.full((1, 1), 10), np.zeros(1))]
    )
    observations, batch = collect_first_batch(learner)

    assert np.frombuffer(observations, np.float32).tolist() == [0, 1, 2, 0, 1]
    first_returns = [1 + (1 + last_return / 2) / 2, 1 + last_return / 2, last_return]
    partial_returns = [1 + (1 + 20 / 2) / 2, 1 + 20 / 2]
    assert batch.returns.tolist() == first_returns + partial_returns


@pytest.mark.parametrize(
    ("kickstart_weight", "is_critic_only"), [(0, False), (0.3, False), (0, True)]
)
def test_reported_loss_and_its_gradient_match_autograd(kickstart_weight, is_critic_only):
    rng = np.random.default_rng(0)
    logits, advantages = rng.standard_normal((8, 300)), rng.standard_normal(300)
    actions = encode_one_hot(rng.integers(0, 8, 300), 8)
    old_log_prob = (log_softmax(logits) * actions).sum(0) + rng.normal(0, 0.3, 300)

    value_error, teacher_probs = rng.standard_normal(300), rng.dirichlet(np.ones(8), 300).T

    def compute_reference_loss(logits, value_error):
        log_probs = log_softmax(logits)
        ratio = anp.exp(anp.sum(log_probs * actions, axis=0) - old_log_prob)
        surrogate = anp.minimum(ratio * advantages, anp.clip(ratio, 0.8, 1.2) * advantages)
        actor_loss = anp.sum(-surrogate) + anp.sum(
            (0.05 * anp.exp(log_probs) - kickstart_weight * teacher_probs) * log_probs
        )
        return anp.sum(0.7 * value_error**2) + (not is_critic_only) * actor_loss

    settings, policy = (
        PpoSettings(clip=0.2, value_weight=0.7, entropy_weight=0.05),
        Categorical(logits),
    )
    log_ratio = policy.compute_log_prob(actions) - old_log_prob
    assert 0.2 < (np.abs(np.expm1(log_ratio)) > 0.2).mean() < 0.8
    schedule = Schedule(*[0] * 7, 0.05, kickstart_weight, is_critic_only)
    zeros = np.zeros(300)
    batch = Batch(
        None,
        None,
        actions,
        old_log_prob,
        advantages,
        zeros,
        zeros,
        None,
        teacher_probs if kickstart_weight else None,
    )
    terms, grad_logits, grad_values = compute_loss_gradients(
        policy, value_error, batch, settings, schedule
    )
    losses = compute_losses(terms, settings, schedule, has_custom_loss=False)
    assert losses.total == pytest.approx(compute_reference_loss(logits, value_error) / 300)
    gradients = autograd.grad(compute_reference_loss, (0, 1))(logits, value_error)
    np.testing.assert_allclose(grad_logits, gradients[0], atol=1e-10)
    np.testing.assert_allclose(grad_values, gradients[1], atol=1e-10)


@pytest.mark.parametrize("shared_layer", [False, True])
def test_minibatch_gradient_matches_autograd(game, random_actor, monkeypatch, shared_layer):
    loss_weights = {"entropy_weight": 0.02, "value_weight": 0.7}
    run = make_run(minibatch=64, block=24, edge_rate=0, shared_layer=shared_layer, **loss_weights)
    network = run.learner.network
    network.load_head(0, random_actor(seed=1).layers)
    observations, batch = collect_first_batch(run.learner)
    inputs = dense_view(game.layout, observations)
    advantages = (batch.advantages - batch.advantages.mean()) / batch.advantages.std(ddof=1)

    def compute_output(layers):
        return (anp.tanh(inputs @ layers[0][0].T + layers[0][1]) @ layers[1][0].T + layers[1][1]).T

    def compute_loss(heads):
        log_probs = log_softmax(compute_output(heads[0]))
        ratio = anp.exp(anp.sum(log_probs * batch.actions, axis=0) - batch.old_log_prob)
        entropy = -anp.sum(anp.exp(log_probs) * log_probs)
        squared_error = anp.sum((compute_output(heads[1])[0] - batch.returns) ** 2)
        return -anp.sum(ratio * advantages) - 0.02 * entropy + 0.7 * squared_error

    expected = autograd.grad(compute_loss)([network.export_head(0), network.export_head(1)])
    if shared_layer:
        shared_gradient = tuple(map(np.add, expected[0][0], expected[1][0], strict=True))
        expected[0][0] = expected[1][0] = shared_gradient

    # The gradient has the parameters' layout, so it can be read out as layers.
    monkeypatch.setattr(Adam, "step", lambda *_: np.copyto(network.parameters, network.gradient))
    assert [run.learner.run_unit().update_samples for _ in range(3)] == [24, 24, 16]
    for head in (0, 1):
        for actual_layer, expected_layer in zip(
            network.export_head(head), expected[head], strict=True
        ):
            np.testing.assert_allclose(actual_layer[0], expected_layer[0], atol=2e-3)
            np.testing.assert_allclose(actual_layer[1], expected_layer[1], atol=2e-3)


@pytest.mark.parametrize("minibatch_size", [1, 63, 1000])
def test_any_minibatch_size_uses_every_sample_without_nan(minibatch_size):
    run, sample_count = make_run(minibatch=minibatch_size, epochs=2, decisions=64), 0
    while run.stage != "finished":
        sample_count += run.advance(64).update_samples
    assert sample_count == 128
    assert np.isfinite(run.learner.network.parameters).all()


def test_target_kl_stops_epochs_early():
    def count_samples(target_kl):
        run = make_run(decisions=64, epochs=20, learning_rate=0.05, target_kl=target_kl)
        return run.advance(10**6).update_samples

    assert count_samples(0) == 20 * 64
    assert 32 < count_samples(0.01) < 10 * 64


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_non_finite_loss_stops_run_and_keeps_weights():
    run = make_run()
    run.advance(10**6)
    finite_layers = run.learner.model().layers
    run.learner.network.parameters[-1] = np.inf  # This is the critic's bias.
    with pytest.raises(LabError, match="finite"):
        finish_run(run)
    assert (read_actor(run.serialise_actor()).layers[0][0] == finite_layers[0][0]).all()


def test_metrics_are_complete_and_decisions_stop_at_budget():
    rows = finish_run(make_run(decisions=150))
    assert [row["decisions"] for row in rows] == [64, 128, 152]
    assert set(rows[0]) >= {
        *("return", "clear_rate", "progress", "policy_loss", "value_loss", "entropy"),
        *("approx_kl", "clip_fraction", "explained_variance", "decisions_per_second"),
    }
    assert 0.9 < rows[0]["entropy"] <= 1
    assert rows[0]["learning_rate"] > rows[1]["learning_rate"] > 0


@pytest.mark.parametrize(
    "overrides",
    [{"game": "flappy"}, {"network": "cnn"}, {"observation": "pixels"}, {"recipe": "robust"}],
    ids=str,
)
def test_values_tuned_for_skyline_tiles_are_not_inherited(overrides):
    for settings, expected in (
        (resolve_run_settings({}), True),
        (resolve_run_settings(overrides), False),
    ):
        values = settings.shared_layer, settings.edge_rate, settings.averaging
        assert set(map(bool, values)) == {expected}


def test_ppo_learns_first_district():
    rows = finish_run(
        Trainer(resolve_run_settings({"districts": 1, "levels": 0, "decisions": 60_000}))
    )
    assert rows[-1]["clear_rate"] > 0.6
