"""Edge steps equal Adam on a network that has the edge features as further inputs."""

import numpy as np

from lab.layout import Layout
from lab.nn.inputs import dense_view
from lab.nn.network import Architecture, Network
from lab.nn.optimisers.optimiser import Optimiser

LAYOUT = Layout(("speed",), ("terrain", "hazard"), rows=2, columns=4)


def test_edge_steps_match_adam_on_explicit_edge_features():
    rng, (beta1, beta2), epsilon = np.random.default_rng(0), (0.6, 0.9), 1e-3
    network = Network(Architecture(LAYOUT, ()), [2], np.float64)
    optimiser = Optimiser(network, (beta1, beta2), epsilon, np.ones(LAYOUT.dense_size))
    edge_scales = rng.random((LAYOUT.rows, LAYOUT.columns))
    optimiser.enable_edges(edge_scales.T)
    cells = rng.integers(0, 4, (30, LAYOUT.cell_count), np.uint8)
    observations = np.hstack([cells, rng.random((30, 1), np.float32).view(np.uint8)]).tobytes()
    dense, targets = dense_view(LAYOUT, observations), rng.standard_normal((2, 30))
    edges = np.diff(dense[:, : LAYOUT.cell_count].reshape(30, *edge_scales.shape), prepend=0)
    features = np.hstack([dense, np.ones((30, 1)), edges.reshape(30, -1)])
    scales = np.r_[np.ones(LAYOUT.dense_size + 1), edge_scales.ravel()]
    weights, mean, mean_square = np.zeros((3, 2, features.shape[1]))

    for step in range(1, 5):
        [outputs] = network.forward(network.encoder.encode(observations))
        np.testing.assert_allclose(outputs, weights @ features.T, atol=1e-9)
        network.backward([outputs - targets])
        optimiser.step(0.1, 30)
        gradient = (weights @ features.T - targets) @ features / 30
        mean += (1 - beta1) * (gradient - mean)
        mean_square += (1 - beta2) * (gradient**2 - mean_square)
        rms = np.sqrt(mean_square / (1 - beta2**step))
        weights -= 0.1 * scales * mean / (1 - beta1**step) / (rms + epsilon)
