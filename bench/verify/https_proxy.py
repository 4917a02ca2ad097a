"""The main job behind an HTTPS reverse proxy on loopback."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.figures import Figure
from bench.plan import Plan
from bench.servers import open_browser
from bench.verify.browsers import NAME, ChromiumTab, run_main_job, wait_for_element
from bench.verify.sandbox import build_code_query
from lab.library.store import Library
from tests.apps.server.proxy import KEEP_PREFIX_RULE, NGINX, serve_behind_proxy

_REWARD_CODE = "def reward(step):\n    return 2 * step.reward\n"
_CODE_SETTINGS = "decisions=512 environments=16 horizon=16 levels=20 validation_levels=5"
_SET_NICKNAME_SCRIPT = "fetch('api/nickname?name=Ada', {method: 'PUT'}).then(({status}) => status)"


def check_https_proxy(_: Plan) -> Iterator[Figure]:
    """nginx terminates TLS with a self-signed certificate, and forwards a path prefix to `skyline
    serve --public-url`. A guest does the main job in Chromium, and then runs code in the sandbox.
    """
    if not NGINX:
        raise SystemExit("This check needs nginx, e.g. `sudo apt install nginx`.")
    with (
        TemporaryDirectory() as directory_name,
        serve_behind_proxy(
            directory := Path(directory_name), NAME, KEEP_PREFIX_RULE, use_tls=True
        ) as lab,
        open_browser() as browser,
    ):
        library = Library(directory / "data")
        tab = ChromiumTab(browser, directory, ignore_https_errors=True)
        request_urls: list[str] = []
        tab.context.on("request", lambda request: request_urls.append(request.url))
        run_main_job(tab, lab.guest, library, directory)
        is_secure = tab.evaluate("isSecureContext")
        tab.evaluate(_SET_NICKNAME_SCRIPT)
        tab.goto(f"{lab.url}?{build_code_query(_REWARD_CODE, settings=_CODE_SETTINGS)}")
        wait_for_element(tab, "button:enabled", "Run", "element.click()")
        wait_for_element(tab, "[role=status]", "Finished")
        run_count = sum(run["author"] == "Ada" for run in library.list_items("runs"))
        secure_cookie_count = sum(cookie["secure"] for cookie in tab.context.cookies())
    network_urls = [url for url in request_urls if url.startswith("http")]
    bypass_count = sum(not url.startswith(lab.url) for url in network_urls)
    yield Figure(f"Errors in Chromium {tab.version}", "", [len(tab.errors)], max_target=0)
    yield Figure("Requests that bypass the public URL", "", [bypass_count], max_target=0)
    yield Figure("Secure context", "", [int(is_secure)], min_target=1)
    yield Figure("Cookies with the Secure flag", "of 3", [secure_cookie_count], min_target=3)
    yield Figure("Runs stored under the guest's nickname", "of 2", [run_count], min_target=2)
