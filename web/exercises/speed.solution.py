def reward(step):
    # Only new ground pays, so running to and fro earns nothing.
    return step.terms.progress + 20 * step.cleared - 2 * step.died
