import autograd.numpy as np


def policy_loss(batch):
    ratio, advantages = batch.ratio, batch.advantages
    clipped = np.clip(ratio, 0.8, 1.2)
    gain = np.minimum(ratio * advantages, clipped * advantages)
    return -np.mean(gain + 0.02 * batch.entropy)
