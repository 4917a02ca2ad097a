"""Deep Q-learning (Mnih et al., 2015), with the extensions of Rainbow and DQfD.

Each step of the environments is followed by the minibatch updates that are then due. Every
`yield Unit(...)` announces the work that follows it, so the caller can pause there.
"""

import math
from collections.abc import Iterator

import numpy as np

from lab.errors import LabError
from lab.games.action_masks import choose_legal_action, mask_logits
from lab.learners.dqn.config import DqnSettings
from lab.learners.dqn.losses import LossSums, compute_large_margin_loss, compute_quantile_huber_loss
from lab.learners.dqn.network import QNetwork
from lab.learners.dqn.replay_buffer import Transitions
from lab.learners.dqn.training_state import TrainingState
from lab.learners.generator import NOMINAL_UNIT, Computation, Unit
from lab.learners.interface import Metrics
from lab.nn import Array
from lab.nn.minibatches import split_range


def train(state: TrainingState) -> Iterator[Unit | Metrics]:
    """Train until the decision budget is spent, and yield the metrics of each iteration.

    An iteration is `horizon` steps. Pre-training on demos is an extra iteration with no steps.
    """
    while state.demo_buffer.pending_count:
        yield NOMINAL_UNIT
        state.demo_buffer.load_next_demo()
    while not state.finished:
        if not state.count_pending_updates():  # Pre-training and resumed runs can start with some.
            yield from collect_step(state)
        for _ in range(state.count_pending_updates()):
            yield from update_network(state)
            if state.update_count % state.settings.target_every == 0:
                state.target_network.copy_from(state.network)
        if state.step_count % state.settings.horizon == 0 or state.finished:
            yield state.end_iteration()


def collect_step(state: TrainingState) -> Computation[None]:
    """Take one epsilon-greedy action in every environment, and store the transitions."""
    envs, network = state.envs, state.network
    yield Unit(state.settings.environments)
    if state.step_count % state.settings.horizon == 0:
        state.collector.apply_pin()
    inputs = network.encoder.encode(b"".join(envs.observations))
    with network.apply_noise(network.sample_noise(state.rng)):
        q_values = network.compute_q_values(network.compute_streams(inputs))
    explore_draws, action_draws = state.rng.random((2, len(inputs)))
    random_actions = (action_draws * len(q_values)).astype(np.intp)
    if (action_masks := envs.get_action_masks()) is not None:
        q_values = mask_logits(q_values, action_masks)
        random_actions[:] = list(
            map(choose_legal_action, action_masks.T, action_draws, strict=True)
        )
    explore_mask = explore_draws < state.epsilon
    state.collector.step(np.where(explore_mask, random_actions, q_values.argmax(0)))
    state.step_count += 1


def update_network(state: TrainingState) -> Computation[None]:
    """Sample a minibatch from the replay buffers, and take one optimiser step on its loss.

    The minibatch is processed in blocks that are small enough for one animation frame. Nothing
    but the gradient and the generator `state.rng` changes until the last block is complete.
    """
    settings, network = state.settings, state.network
    state.minibatch_rng_state = state.rng.bit_generator.state
    blocks, loss_sums, priority_updates = [], state.loss_sums, []
    for buffer, sample_count in state.split_minibatch():
        indices, weights = buffer.sample(sample_count, state.rng)
        for block in split_range(0, sample_count, settings.block or sample_count):
            blocks.append((buffer, indices[block], weights[block]))
    noise = network.sample_noise(state.rng)

    for buffer, indices, weights in blocks:
        yield Unit(len(indices), is_update=True)
        batch, is_demo = state.get_transitions(buffer, indices), buffer is not state.replay_buffer
        targets = compute_td_targets(network, state.target_network, batch, settings.double)
        with network.apply_noise(noise):
            td_errors, losses = compute_gradient(
                network, settings, batch, targets, weights, is_demo
            )
        loss_sums = loss_sums.add(losses)
        priority_updates.append((buffer, indices, td_errors))

    network.finish_noise_gradient(noise)
    state.optimiser.step(state.learning_rate, settings.minibatch, settings.max_gradient_norm)
    for buffer, indices, td_errors in priority_updates:
        buffer.update_priorities(indices, td_errors)
    state.loss_sums, state.minibatch_rng_state = loss_sums, None
    state.update_count += 1


def compute_td_targets(
    network: QNetwork, target_network: QNetwork, batch: Transitions, is_double: bool
) -> Array:
    """Return the n-step targets, with shape [quantiles, samples].

        y = returns + discounts * Z_target(s', argmax_a Q(s', a))

    Q is the online `network` if `is_double` (van Hasselt et al., 2016), and the target network
    otherwise. Weight noise serves only for exploration, so neither network uses it here.
    """
    inputs = network.encoder.encode(batch.next_observations)
    streams = target_network.compute_streams(inputs)
    q_values = network.compute_q_values(network.compute_streams(inputs) if is_double else streams)
    actions = mask_logits(q_values, batch.next_action_masks).argmax(0)
    next_quantiles = target_network.compute_quantiles(streams, actions)
    targets: Array = batch.returns + batch.discounts * next_quantiles
    return targets


def compute_gradient(
    network: QNetwork,
    settings: DqnSettings,
    batch: Transitions,
    targets: Array,
    weights: Array,
    is_demo: bool,
) -> tuple[Array, LossSums]:
    """Add the gradient of one block's loss to `network.gradient`.

        loss = sum(weights * (has_outcome * td_loss + is_demo * margin_weight * margin_loss))

    `targets` has shape [quantiles, samples] and the importance `weights` have shape [samples].
    Returns the absolute errors that set the samples' priorities, and the loss statistics.
    """
    streams = network.compute_streams(network.encoder.encode(batch.observations))
    quantiles = network.compute_quantiles(streams, batch.actions)
    td_losses, grad_quantiles = compute_quantile_huber_loss(quantiles, targets, settings.huber)
    td_weights = weights * batch.has_outcome
    losses = LossSums(
        sample_count=len(weights),
        td_loss=float(td_losses @ td_weights),
        q_value=float(quantiles.sum()) / len(quantiles),
    )
    if not math.isfinite(losses.td_loss):
        raise LabError(
            "Training stopped because the Q-values are no longer finite. The last good "
            "weights are kept. Try a lower learning_rate or reward_scale."
        )
    gradient = network.backpropagate_quantiles(grad_quantiles * td_weights, batch.actions)
    errors: Array = np.abs(np.add.reduce(quantiles - targets, 0)) / len(targets)
    if is_demo:
        margin_losses, grad_q_values = compute_large_margin_loss(
            network.compute_q_values(streams), batch.actions, settings.margin
        )
        margin_weights = weights * settings.margin_weight
        gradient += network.backpropagate_q_values(grad_q_values * margin_weights)
        errors = errors * batch.has_outcome + margin_losses
        losses = losses._replace(demo_count=len(weights), margin_loss=float(margin_losses.sum()))
    network.backward([gradient])
    return errors, losses
