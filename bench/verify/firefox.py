"""Drives a stock Firefox by WebDriver BiDi. Playwright drives only its own patched build."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


class FirefoxTab:
    """One WebDriver BiDi session. It collects the page's console errors in `errors`."""

    def __init__(self, connection: Any) -> None:
        self._connection, self._ids = connection, count()
        self.errors: list[str] = []
        session = self._send_command("session.new", capabilities={})
        self.version = session["capabilities"]["browserVersion"]
        self._send_command("session.subscribe", events=["log.entryAdded"])
        self._context = self._send_command("browsingContext.create", type="tab")["context"]

    def goto(self, url: str) -> None:
        self._send_command(
            "browsingContext.navigate", context=self._context, url=url, wait="complete"
        )

    def evaluate(self, expression: str) -> Any:
        """Return the value of `expression`, which must be a string, a number or a boolean."""
        target = {"context": self._context}
        response = self._send_command(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        if response["type"] == "exception":
            raise RuntimeError(response["exceptionDetails"]["text"])
        return response["result"].get("value")

    def hold_key(self, key: str) -> None:
        key_actions = {"type": "key", "id": "keys", "actions": [{"type": "keyDown", "value": key}]}
        self._send_command("input.performActions", context=self._context, actions=[key_actions])

    def _send_command(self, method: str, **params: Any) -> Any:
        request_id = next(self._ids)
        self._connection.send(json.dumps({"id": request_id, "method": method, "params": params}))
        while (message := json.loads(self._connection.recv(timeout=120))).get("id") != request_id:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        if message["type"] == "error":
            raise RuntimeError(f"{method}: {message['message']}")
        return message["result"]


@contextmanager
def open_firefox_tab(preferences: dict[str, Any]) -> Iterator[FirefoxTab]:
    from websockets.sync.client import connect  # The tests import this module without it.

    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if not executable:
        raise SystemExit("This check needs Firefox, e.g. `sudo apt install firefox-esr`.")
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile_directory:
        preference_lines = (
            f"user_pref({json.dumps(preference)[1:-1]});\n" for preference in preferences.items()
        )
        Path(profile_directory, "user.js").write_text("".join(preference_lines))
        command = [
            executable,
            "--headless",
            "--profile",
            profile_directory,
            "--remote-debugging-port=0",
        ]
        stream_kwargs = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **stream_kwargs) as process:
            try:
                matches = (re.search(r"BiDi listening on (\S+)", line) for line in process.stderr)
                with connect(f"{next(filter(None, matches))[1]}/session", proxy=None) as connection:
                    yield FirefoxTab(connection)
            finally:
                process.terminate()
