"""One evaluation episode, with the network's activations and attributions at each decision."""

from collections.abc import Sequence
from random import Random
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.policies import ActorPolicy, Policy, make_policy
from lab.formats.actor import Actor
from lab.formats.model import Model
from lab.formats.neat import NeatNetwork
from lab.games.interface import require_playable
from lab.inspection.attribution import RankedInputs, ablate_inputs, rank_inputs, trace_contributions
from lab.inspection.convolutional_graph import ConvolutionalGraph, Saliency
from lab.inspection.inspected_model import InspectedModel
from lab.inspection.network_graphs import Edges, MlpGraph, NeatGraph, NetworkGraph
from lab.layout import push_frame
from lab.nn.distributions.categorical import softmax
from lab.nn.inputs import dense_view

Floats = NDArray[np.float64]


class NetworkTrace(TypedDict):
    activity: Floats
    outputs: Floats
    probabilities: Floats
    best: int
    value: float | None
    loss: Floats
    """`AblationResult.margin_drop`. `ablated_actions` is `AblationResult.best_actions`."""
    ablated_actions: NDArray[np.int32]
    ranked_inputs: RankedInputs
    flow: Edges
    excitation: Floats | None
    saliency: Saliency | None
    """The saliency of the selected unit, or else of the best action, if the input is an image."""


class DecisionTrace(TypedDict):
    inputs: Floats
    taken_action: int
    network: NetworkTrace | None


def build_network_graph(model: Model) -> NetworkGraph | None:
    """Return the graph of `model`, or None if it is not a network."""
    if not isinstance(model, Actor):
        return NeatGraph(model) if isinstance(model, NeatNetwork) else None
    if not model.architecture.is_sparse:
        return ConvolutionalGraph(model)
    return MlpGraph(model.layers, model.activation, model.recurrent)


class _PrefixPolicy:
    """Plays `action_prefix` first. `policy` observes those steps, so its state stays current."""

    def __init__(self, policy: Policy, action_prefix: bytes) -> None:
        self.deterministic = policy.deterministic
        self._policy, self._action_prefix = policy, iter(action_prefix)

    def start_episode(self, env_index: int, rng: Random) -> None:
        self._policy.start_episode(env_index, rng)

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[int]:
        (action,) = self._policy.act(env_indices, observations)
        return [next(self._action_prefix, action)]


def _compute_recurrent_states(actor: Actor, frame_stacks: Sequence[bytes]) -> list[Floats]:
    """Return the actor's recurrent state [units] before each decision of an episode."""
    policy, states = ActorPolicy(actor), [np.zeros(actor.architecture.memory)]
    for frame_stack in frame_stacks[:-1]:
        _, state = policy.forward(frame_stack, states[-1][:, None])
        assert state is not None
        states.append(state[:, 0])
    return states


class PolicyTrace:
    def __init__(
        self, inspected: InspectedModel, episode: EpisodeSpec, action_prefix: bytes = b""
    ) -> None:
        """Play `action_prefix`, and then greedy actions, as a default evaluation does."""
        model, game = inspected.model, require_playable(inspected.model.game)
        policy = _PrefixPolicy(make_policy(model), action_prefix)
        [self.result] = run_episodes(game, policy, [episode])
        self.graph = build_network_graph(model)
        self._layout, self._critic = game.layout, inspected.critic
        self.ticks: list[int] = []
        """The tick of each decision."""
        self._frame_stacks: list[bytes] = []
        playthrough, frame_stack = game.playthrough(episode.level), None
        frame_count = model.frames if isinstance(model, Actor) else 1
        for nibble in game.inputs_of(episode.level, self.result.actions):
            if playthrough.at_decision:
                frame_stack = push_frame(frame_stack, playthrough.observe(), frame_count)
                self._frame_stacks.append(frame_stack)
                self.ticks.append(len(playthrough.inputs))
            playthrough.tick(nibble)
        self._states: list[Floats] = []
        if isinstance(model, Actor) and model.recurrent:
            self._states = _compute_recurrent_states(model, self._frame_stacks)

    def trace_decision(self, index: int, unit: int | None = None) -> DecisionTrace:
        """Inspect decision `index`. `unit` selects whose edges and input gradient are traced."""
        frame_stack = dense_view(self._layout, self._frame_stacks[index]).astype(float)
        if self.graph and self._states:
            self.graph.state = self._states[index]
        network_trace = self._trace_network(self.graph, frame_stack, unit) if self.graph else None
        return {
            "inputs": frame_stack[-1],
            "taken_action": self.result.actions[index],
            "network": network_trace,
        }

    def _trace_network(
        self, graph: NetworkGraph, frame_stack: Floats, unit: int | None
    ) -> NetworkTrace:
        inputs = frame_stack.ravel()
        activations = graph.compute_activations(inputs)
        outputs = activations[-graph.action_count :]
        best_action = int(outputs.argmax())
        margin_drop, best_actions = ablate_inputs(graph, self._layout, inputs, best_action)
        traced_unit = len(activations) - len(outputs) + best_action if unit is None else unit
        gradient = None if unit is None else graph.compute_input_gradient(inputs, unit)
        return {
            "activity": activations,
            "outputs": outputs,
            "probabilities": softmax(outputs)[0],
            "best": best_action,
            "value": float(self._critic.compute_activations(inputs)[-1]) if self._critic else None,
            "loss": margin_drop,
            "ablated_actions": best_actions,
            "ranked_inputs": rank_inputs(self._layout, frame_stack[-1], margin_drop),
            "flow": trace_contributions(graph, inputs, activations, traced_unit),
            "excitation": None if gradient is None else gradient.reshape(frame_stack.shape).sum(0),
            "saliency": graph.compute_saliency(inputs, traced_unit)
            if isinstance(graph, ConvolutionalGraph)
            else None,
        }
