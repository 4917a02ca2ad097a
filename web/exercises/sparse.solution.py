def reward(step):
    height, speed, distance_to_gap, next_pipe = step.observation
    # A point for each pipe, and a hint at every step on the way to it.
    return step.terms.pipe + 0.1 - 0.1 * abs(distance_to_gap) - step.died
