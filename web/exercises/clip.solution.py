import autograd.numpy as np


def policy_loss(batch):
    # Nothing now stops an epoch from pushing a lucky action's probability to 1.
    gain = batch.ratio * batch.advantages
    return -np.mean(gain + 0.02 * batch.entropy)
