"""Reads the Play view's state, for tests that step it one animation frame at a time."""

from playwright.sync_api import expect

from lab.games.skyline.campaign import campaign
from lab.games.skyline.physics import NIBBLES
from lab.games.skyline.playthrough import expand_nibbles
from lab.games.skyline.solver import solve


def solve_district(name="district-01"):
    """Return the solver's nibble for each tick of a district."""
    level = next(level for level in campaign() if level.name == name)
    return expand_nibbles(level, [NIBBLES[action] for action in solve(level)])


def open_level(lab, query="level=district-01"):
    """Open or restart a level in Play, and pause the animation frames."""
    lab.open(query, view="play")
    lab.pause_frames()
    if lab.view.get_attribute("data-state") != "ready":
        lab.page.keyboard.press("KeyR")
    lab.advance_frames(2)


def expect_phase(page, phase):
    expect(page.locator(".play-layout")).to_have_attribute("data-phase", phase)


def read_counter(page, name):
    return page.locator(f"[data-counter={name}]:visible").inner_text()


def get_highlighted_buttons(page):
    return page.locator(".pad-key.pressed:visible span").all_inner_texts()
