def policy(observation):
    # 12 rows by 12 columns of 0 and 1. The runner is at row 5, column 2,
    # so the floor under it is solid[6, 2].
    solid, ledge, hazard = observation[:432].reshape(3, 12, 12)
    can_jump, jump_held = observation[436:438]
    # Also: "wait", "left", "jump", "right + jump", "right + dash".
    return "right"
