"""The Code view on an exported site."""

from collections.abc import Iterator

import onnx
from playwright.sync_api import expect

from bench.figures import Figure
from bench.plan import Plan, log_progress
from bench.servers import open_browser
from bench.verify.sandbox import build_code_query, serve_static_site
from builder.workspace import ROOT
from lab.testing import LabPage
from tests.browser.page_actions import get_button, open_tab

_EXERCISE_DIRECTORY = ROOT / "web" / "exercises"
_TIMEOUT_MS = 120_000


def check_exported_code(_: Plan) -> Iterator[Figure]:
    """A plain file server hosts the exported site. Chromium runs a policy and races it, trains a
    custom task with a custom loss, which fetches Gymnasium and autograd, and reloads. The browser's
    library then converts that run to ONNX, and reopens its code.
    """
    errors: list[str] = []
    with serve_static_site([]) as (url, _params), open_browser() as browser:
        page = browser.new_page(base_url=url)
        page.set_default_timeout(_TIMEOUT_MS)
        expect.set_options(timeout=_TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: _record_external_url(request.url, url, errors))
        lab = LabPage(page, url)
        _run_policy_race(lab)
        _train_custom_task(lab)
        page.reload()
        _open_stored_run(lab)
    for error in errors:
        log_progress(error)
    yield Figure("Errors and external requests", "", [len(errors)], max_target=0)


def _record_external_url(request_url: str, site_url: str, errors: list[str]) -> None:
    if request_url.startswith("http") and not request_url.startswith(site_url):
        errors.append(f"External request: {request_url}")


def _run_code(lab: LabPage, file_names: list[str], settings: str) -> None:
    """Run the concatenation of the exercise files `file_names` until its report is displayed."""
    code = "".join((_EXERCISE_DIRECTORY / name).read_text() for name in file_names)
    view = lab.page.locator(".view-code")
    lab.navigate(build_code_query(code, settings=settings))
    expect(view.get_by_label("Settings", exact=True)).to_have_value(settings)
    expect(view.get_by_role("status")).to_have_text("Ready to run")
    get_button(view, "Run").click()
    expect(view.locator(".report")).to_be_visible()


def _run_policy_race(lab: LabPage) -> None:
    log_progress("a policy")
    _run_code(lab, ["by-hand.solution.py"], "wide=5 sticky=0 episodes=1")
    lab.click_button("Race the champion")
    expect(lab.page.get_by_role("list", name="The race").locator("bdi")).to_have_count(2)


def _train_custom_task(lab: LabPage) -> None:
    log_progress("a custom task")
    _run_code(lab, ["gridworld.solution.py", "clip.py"], "decisions=2048 validation_levels=2")
    expect(lab.page.locator(".view-code").get_by_role("status")).to_have_text("Finished")
    onnx.checker.check_model(lab.download_file("Download ONNX").read_bytes())


def _open_stored_run(lab: LabPage) -> None:
    log_progress("the stored run")
    open_tab(lab.page, "Library")
    lab.page.get_by_role("link", name="Runs 1").click()
    lab.click_button("Download…")
    onnx.checker.check_model(lab.download_file("Last actor (.onnx)").read_bytes())
    lab.page.get_by_role("link", name="Open", exact=True).click()
    expect(lab.page.get_by_role("textbox", name="Your Python code")).to_contain_text(
        "import gymnasium"
    )
