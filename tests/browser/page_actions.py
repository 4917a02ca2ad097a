"""Page actions that the browser tests share, beyond those of `lab.testing`."""

import re
from base64 import b64encode

from playwright.sync_api import expect

SMALL_RUN_QUERY = (
    "environments=16&horizon=32&levels=20&validation_levels=5&evaluate_every=20&clone_updates=50"
)
FLAT_LEVEL = "S..........G\r\n############\r\n"

# Dispatches a file drop, and returns the hint that the page shows during the drag.
DROP_SCRIPT = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, base64] of files) {
    const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
    dataTransfer.items.add(new File([bytes], name));
  }
  const init = {dataTransfer, bubbles: true, cancelable: true};
  const send = (type) => document.body.dispatchEvent(new DragEvent(type, init));
  send("dragover");
  const hint = getComputedStyle(document.body, "::after").content;
  if (send("drop")) throw new Error("The browser would have left the page");
  return hint;
}"""


def get_button(scope, name):
    """Return the button `name` inside the locator `scope`."""
    return scope.get_by_role("button", name=name, exact=True)


def open_tab(page, tab):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=tab).click()


def drop_files(page, files):
    """Drop `files` (bytes by name) on the page's body, and return the drag hint."""
    return page.evaluate(
        DROP_SCRIPT, [[name, b64encode(file_bytes).decode()] for name, file_bytes in files.items()]
    )


def create_uploads(files):
    return [
        {"name": name, "mimeType": "", "buffer": file_bytes} for name, file_bytes in files.items()
    ]


def expect_run_saved(page, seed):
    """Return a context manager that waits until the library accepts the run with this `seed`.

    Shortly after a run starts, the page also uploads earlier runs from browser storage to the same
    URL, so the URL alone does not identify the run.
    """

    def is_expected_upload(response):
        is_upload = response.request.method == "POST" and "/api/runs?" in response.url
        return is_upload and response.ok and response.json()["facts"]["seed"] == seed

    return page.expect_response(is_expected_upload)


def expect_status(page, text):
    expect(page.get_by_role("status")).to_have_text(text)


def download_trained_actor(lab):
    """Return the actor's bytes when training ends, without waiting for the final evaluation."""
    expect_status(lab.page, re.compile("Testing|Saving the run|Finished"))
    return lab.download_actor().read_bytes()
