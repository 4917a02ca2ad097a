"""Attributes a network's preferred action to its inputs and edges."""

from typing import NamedTuple, TypedDict

import numpy as np

from lab.inspection.network_graphs import Edges, NetworkGraph, find_top_indices, pack_edges
from lab.layout import Layout
from lab.nn import Array

_MAX_TRACED_UNITS = 6
_EDGES_PER_UNIT = 4
_PRESENT_TILE_COUNT = 4
_EMPTY_TILE_COUNT = 3
_FEATURE_COUNT = 2
_FEATURE_COUNT_WITHOUT_TILES = 5


class AblationResult(NamedTuple):
    """The effect of ablating each input alone. Arrays have shape [cells + floats]."""

    margin_drop: Array
    """The decrease in the action's logit margin over the next best action."""
    best_actions: Array
    """The action with the highest logit after the ablation."""


def ablate_inputs(
    graph: NetworkGraph, layout: Layout, inputs: Array, action: int
) -> AblationResult:
    """Ablate each cell (in row-major order) and each float of `inputs` [frames * dense_size].

    The margin is `logit[action] - max(logit[other actions])`.
    """
    preactivations = graph.compute_ablated_preactivations(layout, inputs)
    outputs = graph.forward_from_preactivations(preactivations)[:, -graph.action_count :]
    margins = outputs[:, action] - np.delete(outputs, action, 1).max(1)
    return AblationResult(margins[0] - margins[1:], outputs[1:].argmax(1).astype(np.int32))


class RankedInputs(TypedDict):
    """Indices of the positive entries of `AblationResult.margin_drop`, in descending order."""

    present_tiles: list[int]
    features: list[int]
    empty_tiles: list[int]
    """Their loss is counterfactual: it is what would happen if the tile were solid."""


def rank_inputs(layout: Layout, observation: Array, loss: Array) -> RankedInputs:
    """Return the inputs with the largest `loss`, ranked separately for each type of input.

    Empty tiles far outnumber the others, and terrain outnumbers hazards, so a single ranking would
    list little else. For that reason, `present_tiles` also includes the top tile of each plane.

    Args:
        layout: The layout of `observation`.
        observation: The newest frame's dense view, of shape [dense_size].
        loss: `AblationResult.margin_drop`, of shape [cells + floats].
    """
    cell_count, plane_count = layout.cell_count, len(layout.planes)
    planes = observation[: plane_count * cell_count].reshape(plane_count, cell_count) != 0
    is_present = planes.any(0)
    ranked_indices = [int(index) for index in np.argsort(-loss, kind="stable") if loss[index] > 0]
    tile_indices = [index for index in ranked_indices if index < cell_count]
    present_tiles = [index for index in tile_indices if is_present[index]]
    top_plane_tiles = [
        index for plane in planes for index in [i for i in tile_indices if plane[i]][:1]
    ]
    selected_tiles = list(dict.fromkeys(top_plane_tiles + present_tiles))[:_PRESENT_TILE_COUNT]
    feature_count = _FEATURE_COUNT if cell_count else _FEATURE_COUNT_WITHOUT_TILES
    return {
        "present_tiles": [index for index in present_tiles if index in selected_tiles],
        "features": [index for index in ranked_indices if index >= cell_count][:feature_count],
        "empty_tiles": [index for index in tile_indices if not is_present[index]][
            :_EMPTY_TILE_COUNT
        ],
    }


def trace_contributions(graph: NetworkGraph, inputs: Array, activations: Array, unit: int) -> Edges:
    """Trace the largest contributions (weight times activation) from `unit` back to the inputs.

    `inputs` has shape [inputs], and `activations` has shape [units].
    """
    node_values = np.concatenate([inputs, activations])
    edges: list[tuple[int, int, float]] = []
    frontier, visited, edge_count = [unit], {unit}, _MAX_TRACED_UNITS
    while frontier:
        new_edges = []
        for target in frontier:
            sources, weights = graph.get_incoming_edges(target)
            contributions = weights * node_values[sources]
            top_indices = [
                i for i in find_top_indices(contributions, edge_count) if contributions[i]
            ]
            new_edges += [
                (int(sources[i]), len(inputs) + target, contributions[i]) for i in top_indices
            ]
        new_edges.sort(key=lambda edge: -abs(edge[2]))
        source_units = dict.fromkeys(source - len(inputs) for source, _, _ in new_edges)
        unvisited_units = [
            source for source in source_units if source >= 0 and source not in visited
        ]
        frontier = unvisited_units[:_MAX_TRACED_UNITS]
        visited.update(frontier)
        edges, edge_count = edges + new_edges, _EDGES_PER_UNIT
    return pack_edges(edges)
