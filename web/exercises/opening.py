"""Define any of reward(step), observe(observation), policy_loss(batch)
and policy(observation), or register a Gymnasium task. Then press Run.
"""


def reward(step):
    # Type "step." to see what a step has.
    return step.reward - 2 * step.died
