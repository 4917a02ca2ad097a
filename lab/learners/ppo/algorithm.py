"""Proximal policy optimisation (Schulman et al., 2017).

Each iteration collects rollouts, computes advantages by GAE, and takes minibatch steps on the
clipped loss for several epochs. Every `yield Unit(...)` announces the work that follows it, so the
caller can pause there. The executor runs the functions that take a `shard` on every shard.
"""

from collections.abc import Iterator

import numpy as np

from lab.games.action_masks import mask_logits
from lab.learners.generator import Computation, Unit
from lab.learners.interface import Metrics
from lab.learners.ppo.losses import LossTerms, compute_loss_gradients
from lab.learners.ppo.memory_loss import apply_memory_loss
from lab.learners.ppo.rollout_buffer import RolloutBuffer
from lab.learners.ppo.schedule import Schedule
from lab.learners.ppo.shard import CRITIC_HEAD, RolloutSummary, Shard
from lab.learners.ppo.statistics import compute_approx_kl
from lab.learners.ppo.training_state import TrainingState
from lab.nn import Array
from lab.nn.minibatches import split_range


def train(state: TrainingState) -> Iterator[Unit | Metrics]:
    """Train until the decision budget is spent, and yield the metrics of each iteration."""
    settings, executor = state.settings, state.executor
    while state.decisions < settings.decisions:
        schedule = state.begin_iteration()
        rollouts = yield from executor.map_shards(collect_rollouts, schedule)
        state.record_rollouts(rollouts)
        loss_terms = yield from update_policy(state, schedule)
        yield state.end_iteration(schedule, rollouts, LossTerms.concatenate(loss_terms))


def collect_rollouts(shard: Shard, schedule: Schedule) -> Computation[RolloutSummary]:
    """Sample `schedule.step_count` steps in each of the shard's environments, and set its batch."""
    envs, network, buffer = shard.envs, shard.network, shard.begin_rollout(schedule)
    for step in range(schedule.step_count):
        yield Unit(len(envs.observations))
        inputs = network.encoder.encode(b"".join(envs.observations))
        logits, values = network.forward(inputs, buffer.get_recurrent_input(step))
        logits = mask_logits(logits, envs.get_action_masks())
        actions = shard.distribution.sample(logits, buffer.noise[step])
        if shard.settings.memory_weight:
            buffer.memory_targets += envs.get_memory_targets()
        buffer.add_step(
            inputs, logits, values, network.recurrent_state, actions, envs.step(actions)
        )

    settings, rewards = shard.settings, buffer.rewards
    if settings.normalise_rewards:
        rewards = shard.reward_normaliser.normalise_rewards(
            rewards, buffer.dones, buffer.terminations
        )
    advantages = compute_gae(
        rewards.astype(np.float32) * settings.reward_scale,
        buffer.values,
        estimate_next_values(shard, buffer),
        buffer.dones,
        settings.gamma,
        settings.gae_lambda,
    )
    return shard.end_rollout(buffer, advantages)


def estimate_next_values(shard: Shard, buffer: RolloutBuffer) -> Array:
    """Return V(s[t+1]) for every step, with shape [steps, environments].

    It is 0 after a termination. After a truncation, it is the value of the episode's final
    observation, and not that of the next episode's first.
    """
    final_observations = [observation for _, _, observation in buffer.truncations]
    inputs = shard.network.encoder.encode(b"".join(shard.envs.observations + final_observations))
    _, values = shard.network.forward(inputs, buffer.get_bootstrap_recurrent_input())
    last_values, truncation_values = np.split(values[0], [len(shard.envs.observations)])
    next_values = np.where(buffer.dones, 0, np.vstack([buffer.values[1:], last_values]))
    for (step, env_index, _), value in zip(buffer.truncations, truncation_values, strict=True):
        next_values[step, env_index] = value
    return next_values


def compute_gae(
    rewards: Array, values: Array, next_values: Array, dones: Array, gamma: float, gae_lambda: float
) -> Array:
    """Return generalised advantage estimates (Schulman et al., 2016).

        delta[t] = r[t] + gamma * V(s[t+1]) - V(s[t])
        A[t] = delta[t] + gamma * gae_lambda * (1 - done[t]) * A[t+1]

    All arrays, including the result, have shape [steps, environments].
    """
    advantages: Array = rewards + gamma * next_values - values
    decay = np.where(dones, 0, gamma * gae_lambda).astype(advantages.dtype)
    for step in reversed(range(len(advantages) - 1)):
        advantages[step] += decay[step] * advantages[step + 1]
    return advantages


def update_policy(state: TrainingState, schedule: Schedule) -> Computation[list[LossTerms]]:
    """Take one optimiser step for each minibatch of each epoch, and return all loss terms."""
    settings, loss_terms = state.settings, []
    for epoch in range(settings.epochs):
        for minibatch in split_range(0, schedule.sample_count, schedule.minibatch_size):
            terms = LossTerms.concatenate(
                (yield from state.executor.sum_gradients(compute_gradient, epoch, minibatch))
            )
            loss_terms.append(terms)
            if settings.target_kl and compute_approx_kl(terms.log_ratio) > settings.target_kl:
                state.network.gradient.fill(0)
                return loss_terms
            state.optimiser.apply_gradient(
                schedule.learning_rate, len(terms.log_ratio), settings.max_gradient_norm
            )
    return loss_terms


def compute_gradient(shard: Shard, epoch: int, minibatch: slice) -> Computation[LossTerms]:
    """Add the gradient of the summed loss of one minibatch to `shard.network.gradient`.

    `minibatch` is a range of the shard's shuffled batch. It is processed in blocks that are small
    enough for one animation frame. The block size affects only the rounding of the sum.
    """
    network, schedule, block_terms = shard.network, shard.schedule, []
    samples = shard.shuffled_batch.get_slice(minibatch)
    samples = samples._replace(advantages=normalise_advantages(samples.advantages))
    for block_range in split_range(0, len(samples.indices), schedule.block_size):
        block = samples.get_slice(block_range)
        yield Unit(len(block.indices), is_update=True)
        logits, values = network.forward(block.inputs, shard.get_recurrent_input(block))
        policy = shard.distribution(mask_logits(logits, block.action_masks))
        terms, grad_logits, grad_values = compute_loss_gradients(
            policy, values[0], block, shard.settings, schedule, shard.custom_loss
        )
        if block.memory_targets is not None:
            layers = network.gru_layers[CRITIC_HEAD if schedule.is_critic_only else 0 :]
            loss_sum = apply_memory_loss(layers, block.memory_targets, shard.settings.memory_weight)
            terms = terms._replace(memory_loss_sum=loss_sum)
        network.backward([grad_logits, grad_values[None]])
        block_terms.append(terms)
    network.input_layer.finish_gradient()
    if minibatch.stop == schedule.sample_count and epoch + 1 < shard.settings.epochs:
        shard.shuffle_batch()
    return LossTerms.concatenate(block_terms)


def normalise_advantages(advantages: Array) -> Array:
    """Return (A - mean) / std for an array of shape [samples]. One sample is left unchanged."""
    if (sample_count := len(advantages)) == 1:
        return advantages
    centred = advantages - np.add.reduce(advantages) / sample_count
    normalised: Array = centred / (float(centred @ centred / (sample_count - 1)) ** 0.5 + 1e-8)
    return normalised
