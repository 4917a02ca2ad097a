"""The built-in learning methods, by name."""

from lab.learners.baselines.ga.method import GA
from lab.learners.baselines.jerk.method import JERK
from lab.learners.baselines.neat.method import NEAT
from lab.learners.dqn.method import DQN
from lab.learners.method import Method
from lab.learners.ppo.method import PPO

METHODS: dict[str, Method] = {
    "ppo": PPO,
    "dqn": DQN,
    "ga": GA,
    "neat": NEAT,
    "jerk": JERK,
}
