def reward(step):
    height, speed, distance_to_gap, next_pipe = step.observation
    # All that we want is the whole course of 100 pipes.
    return float(step.cleared)
