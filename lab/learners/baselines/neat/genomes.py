"""Converts neat-python's genomes to and from plain data, and to models."""

from graphlib import TopologicalSorter
from typing import Any, TypedDict

import numpy as np

from lab.formats.neat import NeatNetwork
from lab.games.interface import Game
from lab.state import Count, require_valid

Genome = Any
"""A `neat.DefaultGenome`. Its inputs have the keys -1, -2, ... and its outputs 0, 1, ..."""


class GenomeData(TypedDict):
    key: Count
    fitness: float | None
    nodes: list[tuple[Count, float]]
    links: list[tuple[int, Count, float, bool, Count]]


def build_network(game: Game, genome: Genome) -> NeatNetwork:
    """Return the enabled connections of `genome` as a model, with nodes in topological order."""
    connection_weights = {
        key: gene.weight for key, gene in genome.connections.items() if gene.enabled
    }
    output_nodes = range(len(game.actions))
    predecessors: dict[int, list[int]] = {
        node: [] for node in genome.nodes if node not in output_nodes
    }
    for source, target in connection_weights:
        if source in predecessors and target in predecessors:
            predecessors[target].append(source)
    nodes = [*TopologicalSorter(predecessors).static_order(), *output_nodes]
    index_by_node = {node: index for index, node in enumerate(nodes)}
    input_count = game.layout.dense_size
    sources = [
        -1 - source if source < 0 else input_count + index_by_node[source]
        for source, _ in connection_weights
    ]
    return NeatNetwork(
        game,
        np.array([genome.nodes[node].bias for node in nodes], np.float32),
        np.array(sources, np.int32),
        np.array([index_by_node[target] for _, target in connection_weights], np.int32),
        np.array(list(connection_weights.values()), np.float32),
    )


def serialise_genome(genome: Genome) -> GenomeData:
    """Return `genome` as plain data, in the gene order that the library's sampling depends on."""
    connections = genome.connections.values()
    return {
        "key": genome.key,
        "fitness": genome.fitness,
        "nodes": [(key, gene.bias) for key, gene in genome.nodes.items()],
        "links": [(*gene.key, gene.weight, gene.enabled, gene.innovation) for gene in connections],
    }


def deserialise_genome(genome_state: GenomeData, config: Any) -> Genome:
    genome, genome_config = config.genome_type(genome_state["key"]), config.genome_config
    genome.fitness = genome_state["fitness"]
    for key, bias in genome_state["nodes"]:
        genome.nodes[key] = genome.create_node(genome_config, key)
        genome.nodes[key].bias = bias
    for connection in genome_state["links"]:
        source, target = connection[:2]
        has_source = source in genome.nodes or -genome_config.num_inputs <= source < 0
        require_valid(has_source and target in genome.nodes, "links", "existing nodes", connection)
        genome.add_connection(genome_config, *connection)
    return genome
