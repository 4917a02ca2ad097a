"""Infers the action that a player intended from the buttons of one decision."""

from lab.games.skyline.physics import DASH, JUMP, LEFT, NIBBLES, RIGHT


def infer_action(nibbles: bytes) -> int:
    """Return the action for `nibbles`, one per tick.

    A jump or dash counts if it is pressed on any tick. The direction is the one held longer.
    """
    pressed_buttons = direction = 0
    for nibble in nibbles:
        pressed_buttons |= nibble
        direction += bool(nibble & RIGHT) - bool(nibble & LEFT)
    jump_bit = pressed_buttons & JUMP
    if direction < 0:
        return NIBBLES.index(LEFT | jump_bit)
    # A dash without a direction follows the runner's facing, which is assumed to be right.
    if pressed_buttons & DASH:
        return NIBBLES.index(RIGHT | DASH | jump_bit)
    return NIBBLES.index(RIGHT | jump_bit if direction else jump_bit)
