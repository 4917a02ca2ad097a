"""The physics engine, which play, replay, training and search all use.

This is the lab's hottest loop, so it uses local integers and literal constants. A tile is 256 units
wide, and the runner's box is 192 by 224 units, with its centre at (96, 112).
"""

from typing import Final

from lab.games.skyline.level import DRONE_OFFSETS, Level

ENGINE_VERSION: Final = 1
TICKS_PER_SECOND: Final = 60
TICKS_PER_DECISION: Final = 4
RUNNER_WIDTH: Final = 192
RUNNER_HEIGHT: Final = 224

LEFT, RIGHT, JUMP, DASH = 1, 2, 4, 8
ACTIONS: Final = {
    "wait": 0,
    "left": LEFT,
    "right": RIGHT,
    "jump": JUMP,
    "left + jump": LEFT | JUMP,
    "right + jump": RIGHT | JUMP,
    "right + dash": RIGHT | DASH,
    "right + jump + dash": RIGHT | JUMP | DASH,
}
NIBBLES: Final = tuple(ACTIONS.values())

ALIVE: Final = 0
DIED: Final = 1
COMPLETED: Final = 2

STATE_FIELDS: Final = (
    *("x", "y", "vx", "vy", "facing", "coyote", "buffer", "dash", "cool", "charge", "held"),
    *("t", "checkpoints"),
)
State = tuple[int, ...]
"""The values of STATE_FIELDS. It is immutable for searches, and faster than a named tuple."""
(
    X,
    Y,
    VX,
    VY,
    FACING,
    COYOTE,
    BUFFER,
    DASH_REMAINING,
    COOLDOWN,
    CHARGE,
    JUMP_HELD,
    T,
    CHECKPOINTS,
) = range(13)

_BUTTONS_BY_NIBBLE = tuple(((n >> 1 & 1) - (n & 1), n >> 2 & 1, n >> 3) for n in range(16))


def make_spawn_state(level: Level, checkpoints: int = 0, t: int = 0) -> State:
    """Return the state at tick `t` at the start, or at the last of the reached `checkpoints`."""
    column, row = level.spawns[checkpoints]
    return (column * 256 + 32, row * 256 + 32, 0, 0, 1, 0, 0, 0, 0, 1, 0, t, checkpoints)


def is_valid_state(level: Level, state: State) -> bool:
    """Return whether `advance_state` can continue from `state`, which may come from a file."""
    x, y, vx, vy, facing, *timers, dash_charge, jump_held, _, checkpoint_count = state
    return (
        0 <= x <= level.width * 256 - 192
        and -2048 <= y < level.height * 256
        and (abs(vx) <= 80 and -96 <= vy <= 112 and abs(facing) == 1)
        and all(0 <= timer <= limit for timer, limit in zip(timers, (6, 6, 8, 32), strict=True))
        and {dash_charge, jump_held} <= {0, 1}
        and 0 <= checkpoint_count < level.starts
    )


def advance_state(level: Level, state: State, nibble: int, ticks: int) -> tuple[State, int, int]:
    """Simulate `ticks` ticks with the buttons `nibble` held, stopping at a death or the goal.

    Returns:
        The new state, which is the respawn state after a death; the outcome, which is ALIVE, DIED
            or COMPLETED; and the last x before any respawn.
    """
    (
        x,
        y,
        vx,
        vy,
        facing,
        coyote_ticks,
        jump_buffer,
        dash_ticks,
        cooldown,
        dash_charge,
        jump_held,
        t,
        checkpoint_count,
    ) = state
    direction, jump_button, dash_button = _BUTTONS_BY_NIBBLE[nibble]
    target_vx = direction * 32
    tiles, drones_in_reach = level.tiles, level.drones_in_reach
    max_y = level.height * 256
    target_column = level.target_columns[checkpoint_count]
    outcome = ALIVE
    # Only the first tick can be a new press. The loop immediately decrements the buffer to 6.
    if jump_button and not jump_held:
        jump_buffer = 7
    jump_held = jump_button

    while ticks:
        ticks -= 1
        if direction and not dash_ticks:
            facing = direction
        if jump_buffer:
            jump_buffer -= 1
        if cooldown:
            cooldown -= 1
        if dash_button and dash_charge and not cooldown:
            dash_ticks, cooldown, dash_charge = 8, 32, 0

        if dash_ticks:
            vx = facing * 80
            vy = 0
            dash_ticks -= 1
        else:
            if vx != target_vx:
                vx = 32 if vx > 32 else -32 if vx < -32 else vx
                # Speeds are multiples of 4, so this never overshoots.
                vx += 4 if vx < target_vx else -4 if vx > target_vx else 0
            if jump_buffer and coyote_ticks:
                vy, jump_buffer, coyote_ticks = -96, 0, 0
            if vy < 0:
                vy += 4 if jump_button else 12
            else:
                vy = vy + 6 if vy < 106 else 112

        # The box never overlaps a solid tile, so only an edge that enters a new column or row can
        # collide. Entering a row from above is also the condition for landing on a ledge.
        x += vx
        if vx > 0:
            leading_edge = x + 191
            if leading_edge & 255 < vx:
                column = leading_edge >> 8
                if (tiles[y >> 8][column] | tiles[(y + 223) >> 8][column]) & 1:
                    x, vx = column * 256 - 192, 0
        elif vx and x & 255 > 255 + vx:
            column = x >> 8
            if (tiles[y >> 8][column] | tiles[(y + 223) >> 8][column]) & 1:
                x, vx = column * 256 + 256, 0

        if coyote_ticks:
            coyote_ticks -= 1
        y += vy
        if vy > 0:
            leading_edge = y + 223
            if leading_edge & 255 < vy:
                tile_row = tiles[leading_edge >> 8]
                if tile_row[x >> 8] & 3 or tile_row[(x + 191) >> 8] & 3:
                    y, vy = (leading_edge & -256) - 224, 0
                    coyote_ticks, dash_charge = 6, 1
        elif vy and y & 255 > 255 + vy:
            tile_row = tiles[y >> 8]
            if (tile_row[x >> 8] | tile_row[(x + 191) >> 8]) & 1:
                y, vy = (y & -256) + 256, 0

        t += 1
        column = (x + 96) >> 8
        if y >= max_y or tiles[(y + 112) >> 8][column] == 4:
            return make_spawn_state(level, checkpoint_count, t), DIED, x
        if drones_in_reach[column]:
            for base_x, base_y, is_horizontal, phase in drones_in_reach[column]:
                dx, dy = base_x - x - 96, base_y - y - 112
                if is_horizontal:
                    dx += DRONE_OFFSETS[(t + phase) & 127]
                else:
                    dy += DRONE_OFFSETS[(t + phase) & 127]
                if -160 < dx < 160 and -160 < dy < 160:
                    return make_spawn_state(level, checkpoint_count, t), DIED, x

        # A tick moves less than one tile, so it passes at most one checkpoint.
        if column >= target_column:
            if checkpoint_count == len(level.checkpoints):
                outcome = COMPLETED
                break
            checkpoint_count += 1
            target_column = level.target_columns[checkpoint_count]

    return (
        (
            x,
            y,
            vx,
            vy,
            facing,
            coyote_ticks,
            jump_buffer,
            dash_ticks,
            cooldown,
            dash_charge,
            jump_held,
            t,
            checkpoint_count,
        ),
        outcome,
        x,
    )
