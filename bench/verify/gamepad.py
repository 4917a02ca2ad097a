"""The Play view under a gamepad."""

from collections.abc import Iterator

from playwright.sync_api import expect

from bench.figures import Figure
from bench.plan import Plan, log_progress
from bench.servers import open_browser, start_lab_server
from lab.formats.demo import read_demo
from lab.testing import LabPage
from tests.browser.play_actions import get_highlighted_buttons, open_level, solve_district

# Button indices of the W3C standard mapping.
A, B, Y, LEFT_BUMPER, BACK, START, DPAD_LEFT, DPAD_RIGHT = 0, 1, 3, 4, 8, 9, 14, 15
_BUTTON_BY_BIT = {1: DPAD_LEFT, 2: DPAD_RIGHT, 4: A, 8: B}
_TIMEOUT_MS = 120_000
_SET_GAMEPAD_SCRIPT = """([pressedIndices, stickX]) => {
  const buttons = Array.from({length: 17}, (_, index) => pressedIndices.includes(index))
    .map((pressed) => ({pressed, touched: pressed, value: Number(pressed)}));
  const axes = [stickX, 0, 0, 0];
  const gamepad = {index: 1, connected: true, mapping: "standard", buttons, axes};
  navigator.getGamepads = () => [null, gamepad, null, null];
}"""


class GamepadPlayer(LabPage):
    """Plays through `navigator.getGamepads`, in place of key events."""

    def set_state(self, *buttons: int, stick_x: float = 0) -> None:
        self.page.evaluate(_SET_GAMEPAD_SCRIPT, [list(buttons), stick_x])

    def hold_buttons(self, nibble: int) -> None:
        self.set_state(*(button for bit, button in _BUTTON_BY_BIT.items() if nibble & bit))

    def press_button(self, button: int, stick_x: float = 0) -> None:
        """Hold `button` for several frames, as a person does, and release it."""
        for buttons in ([button], []):
            self.set_state(*buttons, stick_x=stick_x)
            self.advance_frames(4)

    def get_phase(self) -> str | None:
        return self.page.locator(".play-layout").get_attribute("data-phase")


def check_gamepad(_: Plan) -> Iterator[Figure]:
    """Chromium gets a simulated gamepad with the standard mapping. It replays the solver's inputs
    for the first district, which the stored demo must equal, and then uses every command button.
    """
    with start_lab_server() as url, open_browser() as browser:
        page = browser.new_page(base_url=url)
        page.set_default_timeout(_TIMEOUT_MS)
        expect.set_options(timeout=_TIMEOUT_MS)
        results = dict(_run_steps(GamepadPlayer(page, url)))
    for name, has_passed in results.items():
        log_progress(f"{name}: {'pass' if has_passed else 'FAIL'}")
    step_count = len(results)
    yield Figure("Steps passed", f"of {step_count}", [sum(results.values())], min_target=step_count)


def _run_steps(player: GamepadPlayer) -> Iterator[tuple[str, bool]]:
    """Yield each step's name and whether it passed."""
    page, inputs = player.page, solve_district()
    open_level(player)
    player.play_inputs(inputs)
    expect(page.get_by_role("link", name="Clone from it")).to_be_visible()
    [item] = page.request.get("/api/demos").json()
    demo = read_demo(page.request.get(f"/api/demos/{item['id']}").body())
    yield "The demo has the gamepad's inputs", bytes(demo.inputs) == bytes(inputs)

    player.press_button(START)
    yield "Start opens the next level", "district-02" in page.url
    player.set_state(stick_x=0.2)
    player.advance_frames(4)
    yield "Stick drift starts no run", player.get_phase() == "ready"
    player.set_state(stick_x=1)
    player.advance_frames(4)
    yield (
        "The stick moves right",
        (player.get_phase(), get_highlighted_buttons(page)) == ("running", ["Right"]),
    )
    player.press_button(BACK, stick_x=1)
    yield "Back pauses while the stick is held", player.get_phase() == "paused"
    player.press_button(BACK)
    yield "Back resumes", player.get_phase() == "running"
    player.press_button(BACK)
    yield "Back pauses", player.get_phase() == "paused"

    player.set_state(DPAD_RIGHT)
    player.advance_frames(4)
    page.evaluate("() => { navigator.getGamepads = () => [null, null, null, null]; }")
    player.advance_frames(4)
    yield "Disconnecting releases the buttons", get_highlighted_buttons(page) == []
    player.press_button(LEFT_BUMPER)
    yield "The left bumper opens one model picker", page.locator("dialog").count() == 1
    page.reload()
    open_level(player, "level=district-01&model=champion")
    expect(page.get_by_role("heading", name="champion")).to_be_visible()
    player.press_button(DPAD_RIGHT)
    player.press_button(Y)
    yield "Y restarts", player.get_phase() == "ready"
    player.press_button(LEFT_BUMPER)
    yield "The left bumper hands over", page.get_by_label("Model drives").is_checked()

    open_level(player, "game=flappy")
    player.press_button(A)
    yield "A flaps in Flappy", player.get_phase() == "running"
