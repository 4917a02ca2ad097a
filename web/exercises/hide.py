def observe(observation):
    position, speed, angle, spin = observation
    return [position, angle]
