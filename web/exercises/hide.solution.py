def observe(observation):
    position, speed, angle, spin = observation
    # An angle alone does not say which way the pole is falling.
    return [angle, spin]
