"""Drives WebKitGTK through WebDriver. Playwright drives only its own patched build."""

import os
import shutil
import signal
import socket
import subprocess
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2

_REQUEST_TIMEOUT_SECONDS = 120
_CONNECT_RETRY_COUNT = 8
# A virtual display has no GPU, and emulating one leaves little CPU time for the workers.
_ENVIRONMENT_VARIABLES = {
    "WEBKIT_DISABLE_COMPOSITING_MODE": "1",
    "WEBKIT_SKIA_ENABLE_CPU_RENDERING": "1",
    "no_proxy": "127.0.0.1",
}
# The driver reports neither errors nor downloads, so the page records both.
_INSTRUMENT_PAGE_SCRIPT = """(() => {
  Object.assign(window, {recordedErrors: [], recordedDownloads: []});
  addEventListener("error", ({message}) => recordedErrors.push(message));
  addEventListener("unhandledrejection", ({reason}) => recordedErrors.push(String(reason)));
  addEventListener("securitypolicyviolation", (event) =>
    recordedErrors.push(`${event.violatedDirective} blocked ${event.blockedURI}`));
  console.error = (...values) => recordedErrors.push(values.join(" "));
  const [blobs, createObjectURL] = [new Map(), URL.createObjectURL];
  URL.createObjectURL = (blob) => {
    const url = createObjectURL(blob);
    blobs.set(url, blob);
    return url;
  };
  const click = HTMLElement.prototype.click;
  HTMLAnchorElement.prototype.click = async function () {
    if (!this.download) return click.call(this);
    const content = await blobs.get(this.href).bytes();
    recordedDownloads.push([this.download, content.toBase64()]);
  };
})()"""
_DRAIN_RECORDS_SCRIPT = "[recordedErrors.splice(0), recordedDownloads.splice(0)]"


class WebKitTab:
    """One WebDriver session. It writes the page's downloads to `download_directory`."""

    def __init__(self, client: httpx2.Client, download_directory: Path) -> None:
        self._client, self._download_directory = client, download_directory
        self._session_path = "/session"
        self.errors: list[str] = []
        session = self._post_command("", capabilities={})
        self._session_path += f"/{session['sessionId']}"
        self.version = session["capabilities"]["browserVersion"]

    def goto(self, url: str) -> None:
        self._post_command("/url", url=url)
        self.evaluate(_INSTRUMENT_PAGE_SCRIPT)

    def evaluate(self, expression: str) -> Any:
        """Return the JSON value of `expression`, and collect new errors and downloads."""
        script = f"return [{expression}, {_DRAIN_RECORDS_SCRIPT}]"
        value, (errors, downloads) = self._post_command("/execute/sync", script=script, args=[])
        self.errors += errors
        for file_name, content in downloads:
            (self._download_directory / Path(file_name).name).write_bytes(b64decode(content))
        return value

    def hold_key(self, key: str) -> None:
        key_actions = {"type": "key", "id": "keys", "actions": [{"type": "keyDown", "value": key}]}
        self._post_command("/actions", actions=[key_actions])

    def _post_command(self, path: str, **body: Any) -> Any:
        response = self._client.post(self._session_path + path, json=body)
        value = response.json()["value"]
        if response.is_error:
            raise RuntimeError(f"WebDriver {response.url.path} failed: {value}")
        return value


@contextmanager
def open_webkit_tab(download_directory: Path) -> Iterator[WebKitTab]:
    """Start WebKitGTK's browser on a virtual display, with a temporary profile."""
    if not (shutil.which("WebKitWebDriver") and shutil.which("xvfb-run")):
        raise SystemExit("This check needs `sudo apt install webkit2gtk-driver xvfb xauth`.")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = ["xvfb-run", "--auto-servernum", "WebKitWebDriver", f"--port={port}"]
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as home_directory,
        subprocess.Popen(
            command,
            env=os.environ | {"HOME": home_directory, **_ENVIRONMENT_VARIABLES},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        ) as process,
        httpx2.Client(
            base_url=f"http://127.0.0.1:{port}",
            transport=httpx2.HTTPTransport(retries=_CONNECT_RETRY_COUNT),
            timeout=_REQUEST_TIMEOUT_SECONDS,
            trust_env=False,
        ) as client,
    ):
        try:
            yield WebKitTab(client, download_directory)
        finally:
            os.killpg(process.pid, signal.SIGTERM)  # The display, the driver and the browser.
