def reward(step):
    # We want a fast runner, so we pay for speed. What could go wrong?
    return abs(step.state.vx) / 64 - 2 * step.died
