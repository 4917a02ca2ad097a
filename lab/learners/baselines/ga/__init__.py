"""A genetic algorithm over the weights of an actor."""
