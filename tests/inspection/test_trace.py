"""The values that the Inspect view shows are compared with the policy's own outputs."""

from dataclasses import replace

import numpy as np
import pytest

from lab.evaluation.episodes import EpisodeSpec
from lab.evaluation.policies import make_policy
from lab.formats.actor import Actor
from lab.formats.neat import NeatNetwork
from lab.games.catalogue import GAMES
from lab.inspection.inspected_model import InspectedModel, inspect_run
from lab.inspection.trace import PolicyTrace
from lab.layout import push_frame
from lab.nn.inputs import dense_view
from lab.training.checkpoints import save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer


def make_random_genome(game):
    rng, node_count = np.random.default_rng(0), 6 + len(game.actions)
    targets = rng.integers(1, node_count, 120)
    hidden_sources = game.layout.dense_size + rng.integers(targets)
    sources = np.where(rng.random(120) < 0.3, hidden_sources, rng.integers(200, size=120) * 2 + 44)
    biases, weights = (rng.normal(0, 0.6, size).astype("f4") for size in (node_count, 120))
    return NeatNetwork(game, biases, sources.astype("i4"), targets.astype("i4"), weights)


def make_flappy_actor():
    rng = np.random.default_rng(0)
    layers = [
        (rng.normal(size=(output_size, input_size)), rng.normal(size=output_size))
        for input_size, output_size in [(4, 5), (5, 2)]
    ]
    return Actor(GAMES["flappy"], layers)


def add_gru(actor, unit_count):
    rng, feature_count = np.random.default_rng(0), len(actor.layers[-2][1])
    weight_shapes = [
        (3 * unit_count, feature_count),
        (3 * unit_count, unit_count),
        (8, feature_count + unit_count),
    ]
    added_layers = [(rng.normal(size=size), rng.normal(size=size[0])) for size in weight_shapes]
    return replace(actor, layers=[*actor.layers[:-1], *added_layers], recurrent=True)


@pytest.fixture(params=["default", "deep", "linear", "neat", "flappy", "memory"])
def model(request, game, random_actor):
    return {
        "default": random_actor,
        "deep": lambda: random_actor((12, 7, 5), "gelu", 3),
        "linear": lambda: random_actor(()),
        "neat": lambda: make_random_genome(game),
        "flappy": make_flappy_actor,
        "memory": lambda: add_gru(random_actor((12, 7), "tanh", 2), 5),
    }[request.param]()


def trace_episode(inspected_model):
    """Return a trace, and the frame stack that the environment gives at each decision."""
    game = inspected_model.model.game
    level = game.generate("validation", 0, 1.0, "mixed")
    trace = PolicyTrace(inspected_model, EpisodeSpec(level, 0.5))
    environment, frame_count = (
        game.environment(game.limits),
        getattr(inspected_model.model, "frames", 1),
    )
    stacks = [push_frame(None, environment.reset(level), frame_count)]
    for action in trace.result.actions[:-1]:
        stacks.append(push_frame(stacks[-1], environment.step(action)[0], frame_count))
    return trace, stacks


def make_logit_function(model, stacks):
    """Return a function that computes the logits of a frame stack that follows `stacks`."""
    policy = make_policy(model)
    if not getattr(model, "recurrent", False):
        return lambda stack: np.ravel(policy.compute_logits(bytes(stack)))
    state = np.zeros((model.architecture.memory, 1))
    for stack in stacks:
        _, state = policy.forward(stack, state)
    return lambda stack: np.ravel(policy.forward(stack, state)[0])


def test_outputs_and_probabilities_match_policy(model):
    trace, stacks = trace_episode(InspectedModel(model))
    assert len(trace.ticks) == len(stacks)
    for decision_index, stack in list(enumerate(stacks))[:150:5]:
        network = trace.trace_decision(decision_index)["network"]
        expected = make_logit_function(model, stacks[:decision_index])(stack)
        assert network["outputs"] == pytest.approx(expected)
        assert network["probabilities"] == pytest.approx(np.exp(expected) / np.exp(expected).sum())
        assert network["best"] == expected.argmax()


def test_margin_drop_matches_policy_on_ablated_input(model):
    trace, stacks = trace_episode(InspectedModel(model))
    layout, network = model.game.layout, trace.trace_decision(5)["network"]

    def compute_margin(outputs):
        return outputs[network["best"]] - np.delete(outputs, network["best"]).max()

    compute_logits = make_logit_function(model, stacks[:5])
    original_margin = compute_margin(compute_logits(stacks[5]))
    for index in range(layout.cell_count + len(layout.floats)):
        frames = np.frombuffer(stacks[5], np.uint8).reshape(-1, layout.compact_size).copy()
        if index < layout.cell_count:
            row, column = divmod(index, layout.columns)
            frames[:, column * layout.rows + row] = not frames[-1, column * layout.rows + row]
        else:
            frames[:, layout.cell_count :].view("f4")[:, index - layout.cell_count] = 0
        ablated_logits = compute_logits(frames.tobytes())
        assert network["loss"][index] == pytest.approx(
            original_margin - compute_margin(ablated_logits), abs=1e-9
        )
        assert network["ablated_actions"][index] == ablated_logits.argmax()
    assert network["loss"].argmax() in [
        ranked_indices[0] for ranked_indices in network["ranked_inputs"].values() if ranked_indices
    ]


def test_input_gradient_and_edge_contributions_match_activations(model):
    trace, stacks = trace_episode(InspectedModel(model))
    graph, layout = trace.graph, model.game.layout
    inputs = dense_view(layout, stacks[5]).astype(float).ravel()
    last_unit = len(graph.compute_activations(inputs)) - 1
    network = trace.trace_decision(5, last_unit)["network"]
    activations = graph.compute_activations(inputs)
    perturbations = 1e-6 * np.tile(np.eye(layout.dense_size), len(inputs) // layout.dense_size)
    finite_differences = (graph.compute_activations(inputs + perturbations) - activations) / 1e-6
    for unit_index in [last_unit, *(graph.layers[-1] if len(graph.state) else [])]:
        excitation = trace.trace_decision(5, unit_index)["network"]["excitation"]
        assert excitation == pytest.approx(finite_differences[:, unit_index], abs=1e-4)
    values, edges = np.r_[inputs, activations], network["flow"]
    assert len(inputs) + last_unit in edges["targets"]
    for source, target, strength in zip(*edges.values(), strict=True):
        sources, weights = graph.get_incoming_edges(target - len(inputs))
        assert np.isclose(weights[sources == source] * values[source], strength).any()


@pytest.mark.parametrize("overrides", [{}, {"normalise": True, "frames": 2, "hidden": "8,6"}])
def test_value_matches_critic_of_run(overrides):
    run = Trainer(
        resolve_run_settings({"environments": 4, "horizon": 16, "levels": 2, **overrides})
    )
    while run.iteration < 2:
        run.advance(1024)
    trace, stacks = trace_episode(inspect_run(save_run(run), "It"))
    frames = np.frombuffer(stacks[9], np.uint8).reshape(run.settings.frames, -1)
    observation = b"".join(
        map(run.normaliser.normalise_observation if run.normaliser else bytes, map(bytes, frames))
    )
    network = run.learner.network
    inputs = network.encoder.encode(observation)
    value = network.forward(inputs)[1].item() / run.settings.reward_scale
    assert trace.trace_decision(9)["network"]["value"] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("unit_count", [0, 4])
def test_policy_acts_after_action_prefix(game, random_actor, unit_count):
    actor = add_gru(random_actor(), unit_count) if unit_count else random_actor()
    episode = EpisodeSpec(game.campaign()[0])
    prefix = bytes([2, 2, 5, 2, 1, 0])
    trace = PolicyTrace(InspectedModel(actor), episode, prefix)
    assert trace.result.actions.startswith(prefix)
    decisions = [trace.trace_decision(decision_index) for decision_index in range(len(prefix), 30)]
    assert all(
        decision_trace["taken_action"] == decision_trace["network"]["best"]
        for decision_trace in decisions
    )


@pytest.mark.parametrize("overrides", [{"network": "cnn"}, {"observation": "pixels", "memory": 3}])
def test_convolutional_trace_matches_policy(game, overrides):
    base_settings = {
        "hidden": "6",
        "frames": 2,
        "levels": 1,
        "environments": 2,
        "activation": "tanh",
    }
    actor = Trainer(resolve_run_settings(base_settings | overrides)).learner.model()
    actor.layers[-1][0][:] *= 100
    trace = PolicyTrace(InspectedModel(actor), EpisodeSpec(game.campaign()[0]))
    for index in (0, 5):
        decision = trace.trace_decision(index, unit=2)
        assert decision["network"]["best"] == decision["taken_action"]
    network = decision["network"]
    stack = dense_view(game.layout, trace._frame_stacks[5]).astype(float)

    changed_stack = stack.copy()
    changed_stack[:, 30] = 1  # Make an empty cell solid.
    outputs, best_action = (
        trace.graph.compute_activations(changed_stack.ravel())[-8:],
        network["best"],
    )
    margins = [
        logits[best_action] - np.delete(logits, best_action).max()
        for logits in (network["outputs"], outputs)
    ]
    assert network["loss"][30] == pytest.approx(margins[0] - margins[1])
    assert network["excitation"].shape == (443,)
    if saliency := network["saliency"]:
        assert saliency["pixels"].size == 3 * saliency["magnitudes"].size == 3 * 48 * 48
    assert bool(saliency) == ("observation" in overrides)
