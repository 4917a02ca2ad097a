"""The page object, which operates the lab through its URL, its buttons and the keyboard."""

import json
import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, cast
from urllib.parse import parse_qsl, urlencode, urlsplit

from playwright.sync_api import Locator, Page
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError

from lab.errors import LabError
from lab.evaluation.report import Report

type State = Literal["loading", "ready", "running", "preview", "paused", "finished", "error"]

_VIEW_SELECTOR = ".view:not([hidden])"
_KEYS_BY_BIT = {1: "ArrowLeft", 2: "ArrowRight", 4: "Space", 8: "KeyX"}
_TICKS_PER_SECOND = 60
_MAX_TICKS_PER_FRAME = 10
"""Drawing costs more than the game's physics, so one frame runs several ticks."""
_POLL_INTERVAL_MS = 50
_FRAME_CONTROL_SCRIPT = Path(__file__).with_name("frames.js").read_text(encoding="utf-8")
_NAVIGATE_SCRIPT = """(query) => {
  history.pushState(null, "", query);
  dispatchEvent(new Event("popstate"));
}"""
_MATCH_STATE_SCRIPT = """([selector, states]) => {
  const { state, error } = document.querySelector(selector).dataset;
  return (states.includes(state) || state === "error") && [state, error];
}"""


class PageError(LabError):
    """The page showed an error, whose text is this exception's message, or a step timed out."""


class LabPage:
    """Operates the lab in one browser tab.

    Only the first call loads the page, so later calls do not wait for its Python runtime to start.

    Args:
        page: The Playwright page to use.
        url: The address of a lab server or an exported site.
        timeout: The maximum duration in seconds of one step, such as a whole training run.
    """

    def __init__(self, page: Page, url: str, timeout: float = 300) -> None:
        self.page = page
        self.url = url
        self.timeout = timeout
        self.view = page.locator(_VIEW_SELECTOR)
        """The visible view. Views that were opened earlier stay in the page, hidden."""
        self._held_nibble = 0

    def open(self, query: str = "", /, **parameters: Any) -> None:
        """Show the Train, Evaluate, Play or Teach view, and wait until it has loaded.

        The arguments are those of `navigate`.
        """
        self.navigate(query, **parameters)
        self.wait_for_state("ready", "running", "preview", "paused", "finished")

    def train(self, query: str = "", /, **settings: Any) -> Report:
        """Train a new run at full speed (Turbo), and return the report of its final evaluation.

        The arguments are those of `set_up_run`.
        """
        self.set_up_run(f"pace=turbo&{query}", **settings)
        self.click_button("Train")
        if self.wait_for_state("preview", "finished") == "preview":
            # `click` would wait for the button if the preview's timer has just removed it.
            start_button = self.get_button(re.compile("^Start .* now$"))
            start_button.evaluate_all("buttons => buttons[0]?.click()")
            self.wait_for_state("finished")
        return self._download_report()

    def set_up_run(self, query: str = "", /, **settings: Any) -> None:
        """Close any current run, and wait until the Train view has validated the next one.

        Args:
            query: Settings as a URL query, such as "recipe=fast&seed=1".
            **settings: Training settings, and the Train view's `pace`, `init`, `own` and `demos`.
        """
        # The empty `run` makes the view close a run that has the same settings.
        self.navigate(query, view="train", run="", **settings)
        if self.get_button("Close this run").is_visible():
            self.click_button("Close this run")
        self.page.locator(".view-train.has-run").wait_for(state="detached")
        self.wait_for_state("ready")

    def evaluate(self, model: str | Path, **settings: Any) -> Report:
        """Evaluate a model in the Evaluate view, and return the report.

        Args:
            model: An actor file, the name of a shipped or exported model, or a library id.
            **settings: Evaluation settings, such as `wide`, `episodes`, `sticky` and `seed`.
        """
        if isinstance(model, Path) or Path(model).is_file():
            # The settings may be invalid for the previous model, until the file replaces it.
            self.navigate(view="evaluate", model="", **settings)
            self.wait_for_state("ready", "running", "finished", "error")
            self.page.get_by_label("Open an actor file").set_input_files(model)
        else:
            self.navigate(view="evaluate", model=model, **settings)
        self.wait_for_state("ready", "finished")
        self.click_button("Evaluate")
        self.wait_for_state("finished")
        return self._download_report()

    def record_demo(
        self, inputs: str | Iterable[int], level: str = "", game: str = "skyline"
    ) -> str:
        """Play a level with the keyboard, and return the library id of the saved demo.

        Args:
            inputs: The buttons of each tick as a 4-bit number, given as hex digits (a demo file's
                `inputs`) or as integers. The game's clock starts at the first that is not 0.
            level: A level name. The default is the game's first level.
            game: "skyline" or "flappy".
        """
        nibbles = _parse_nibbles(inputs)
        self.open(view="play", game=game, level=level)
        self.pause_frames()
        try:
            self.page.get_by_role("button", name="Restart").click()
            self.advance_frames(2)
            self.play_inputs(nibbles)
            if self.page.locator(".play-layout").get_attribute("data-phase") != "cleared":
                self.page.keyboard.press("KeyR")
                raise PageError(f"The {len(nibbles)} inputs do not reach the level's goal.")
        finally:
            self.resume_frames()
        self.wait_for_state("finished")
        replay_url = self.page.get_by_role("link", name="Replay last").get_attribute("href")
        return dict(parse_qsl(urlsplit(replay_url or "").query))["demo"]

    def download_actor(self, path: str | Path | None = None) -> Path:
        """Download the actor of the Train view's run to `path` or a temporary file.

        Returns:
            The file's path. A temporary file lasts until the browser context closes.
        """
        self.navigate(view="train")
        if not self.page.locator(".view-train.has-run").count():
            raise PageError("The Train view has no run. Call train() first.")
        return self.download_file("Download actor", path)

    def navigate(self, query: str = "", /, **parameters: Any) -> None:
        """Show the view that the URL parameters select. Only the first call loads the page.

        Args:
            query: URL parameters as a query, such as "view=play&level=district-02".
            **parameters: More URL parameters. A list or tuple is joined with commas.
        """
        values = dict(parse_qsl(query.removeprefix("?"), keep_blank_values=True))
        for name, value in parameters.items():
            values[name] = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
        base_url = urlsplit(self.url)
        if self.page.url.startswith(base_url._replace(query="").geturl()) and self.view.count():
            self.page.evaluate(_NAVIGATE_SCRIPT, f"?{urlencode(values)}")
            return
        # The URL of a shared server contains an access token.
        full_query = urlencode(dict(parse_qsl(base_url.query)) | values)
        response = self.page.goto(base_url._replace(query=full_query).geturl())
        if not self.view.count():
            text = self.page.locator("body").inner_text()[:200]
            status = response.status if response else None
            raise PageError(f"The lab did not load from {self.url} (HTTP status {status}): {text}")

    def wait_for_state(self, *states: State) -> State:
        """Wait until the visible view's `data-state` is one of `states`, and return it.

        Raises:
            PageError: The state is "error" and that is not expected, or the timeout expired.
        """
        try:
            state, error_message = self.page.wait_for_function(
                _MATCH_STATE_SCRIPT,
                arg=[_VIEW_SELECTOR, states],
                timeout=1000 * self.timeout,
                polling=_POLL_INTERVAL_MS,
            ).json_value()
        except PlaywrightTimeoutError:
            state = self.view.get_attribute("data-state")
            raise PageError(
                f"The page's state is {state!r} after timeout={self.timeout} seconds; "
                f"expected {' or '.join(map(repr, states))}."
            ) from None
        if state not in states:
            raise PageError(error_message)
        return cast(State, state)

    def get_button(self, name: str | re.Pattern[str]) -> Locator:
        """Return the locator of the visible button whose whole label is `name`."""
        return self.page.get_by_role("button", name=name, exact=True)

    def click_button(self, name: str) -> None:
        """Click the visible button whose whole label is `name`."""
        self.get_button(name).click()

    def download_file(self, button: str | Locator, path: str | Path | None = None) -> Path:
        """Click `button`, which is a label or a locator, and save the file that it downloads.

        Returns:
            `path`, or a temporary file's path if `path` is None.
        """
        with self.page.expect_download() as download:
            (self.get_button(button) if isinstance(button, str) else button).click()
        if path is None:
            return download.value.path()
        download.value.save_as(path)
        return Path(path)

    def pause_frames(self) -> None:
        """Stop animation frames until `resume_frames`. This pauses play, and training in Watch."""
        self.page.evaluate(_FRAME_CONTROL_SCRIPT)
        self.page.evaluate("frameControl.isPaused = true")

    def resume_frames(self) -> None:
        """Let animation frames run again after `pause_frames`."""
        self.page.evaluate("if (window.frameControl) frameControl.isPaused = false")

    def advance_frames(self, count: int, hertz: float = 60) -> None:
        """After `pause_frames`, run `count` frames of a display with the refresh rate `hertz`."""
        self.page.evaluate("args => frameControl.advance(...args)", [count, 1000 / hertz])

    def hold_buttons(self, nibble: int) -> None:
        """Hold the keys of the game buttons in `nibble`, and release the others.

        Bits 0 to 3 of `nibble` are left, right, jump and dash.
        """
        keyboard = self.page.keyboard
        for bit, key in _KEYS_BY_BIT.items():
            if (nibble ^ self._held_nibble) & bit:
                (keyboard.down if nibble & bit else keyboard.up)(key)
        self._held_nibble = nibble

    def play_inputs(self, inputs: str | Iterable[int]) -> None:
        """After `pause_frames`, advance the Play view by one tick for each element of `inputs`.

        `inputs` has the format that `record_demo` takes.
        """
        for nibble, ticks in groupby(_parse_nibbles(inputs)):
            self.hold_buttons(nibble)
            frame_count, remainder = divmod(len(list(ticks)), _MAX_TICKS_PER_FRAME)
            self.advance_frames(frame_count, _TICKS_PER_SECOND / _MAX_TICKS_PER_FRAME)
            if remainder:
                self.advance_frames(1, _TICKS_PER_SECOND / remainder)
        self.hold_buttons(0)

    def _download_report(self) -> Report:
        # The final report precedes a clone's report.
        path = self.download_file(self.get_button("JSON").first)
        return cast(Report, json.loads(path.read_bytes()))


def _parse_nibbles(inputs: str | Iterable[int]) -> list[int]:
    nibbles: list[int] = []
    values: Iterable[str | int] = inputs
    for tick, value in enumerate(values):
        nibble = "0123456789abcdef".find(value.lower()) if isinstance(value, str) else value
        if nibble not in range(16):
            raise LabError(f"inputs[{tick}] is {value!r}; expected a hex digit, or 0 to 15.")
        nibbles.append(nibble)
    return nibbles
