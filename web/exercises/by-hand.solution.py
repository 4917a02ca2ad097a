def policy(observation):
    solid, ledge, hazard = observation[:432].reshape(3, 12, 12)
    can_jump, jump_held = observation[436:438]
    floor = solid + ledge
    if not can_jump:
        if observation[433] <= 0:  # rising
            return "right + jump"
        safe_below = floor[6:, 2].any() and not hazard[5:, 2].any()
        return "wait" if safe_below and not floor[6:, 4].any() else "right"
    gap = not floor[6:, 3].any()
    in_the_way = solid[5, 3:5].any() or hazard[5:7, 3].any()
    return "right + jump" if (gap or in_the_way) and not jump_held else "right"
