"""NEAT, which evolves the topology and the weights of networks."""
