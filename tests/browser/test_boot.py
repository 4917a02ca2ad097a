"""Tests the runtime on a minimal page, with stub_service.py added to the lab's wheel."""

import io
import json
import re
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pytest

from builder.workspace import BUILDER, run_program

BARE_PAGE_TEMPLATE = (
    '<link rel="icon" href="{icon}"><script type="application/json" id="assets">{assets}</script>'
)


@pytest.fixture(scope="module")
def runtime_script(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("runtime")
    run_program("node", BUILDER / "bundle.mjs", output_directory, "web/runtime/python-worker.js")
    return output_directory / "python-worker.js"


def add_probe_to_wheel(wheel):
    output_buffer = io.BytesIO()
    with ZipFile(io.BytesIO(wheel)) as source, ZipFile(output_buffer, "w") as target:
        for name in set(source.namelist()) - {"lab/apps/worker/about.pyc"}:
            target.writestr(name, source.read(name))
        target.write(Path(__file__).with_name("stub_service.py"), "lab/apps/worker/about.py")
    return output_buffer.getvalue()


def open_bare_page(page, runtime_script, **edits):
    """Open a page with `startPythonWorker` as a global. Return the assets after `edits`."""
    index_response = page.request.get("/")
    assets = json.loads(re.search(r'id="assets">(.*?)</script>', index_response.text())[1])
    for name, edit in edits.items():
        body = edit(page.request.get(assets[name]["url"]).body())
        assets[name]["bytes"] = len(body)
        page.route(
            f"**/{assets[name]['url']}", lambda route, _, content=body: route.fulfill(body=content)
        )
    bare_html = BARE_PAGE_TEMPLATE.format(
        icon=assets["favicon.svg"]["url"], assets=json.dumps(assets)
    )
    page.route("/", lambda route: route.fulfill(response=index_response, body=bare_html))
    page.route("/runtime.js", lambda route: route.fulfill(path=runtime_script))
    page.goto("/")
    page.evaluate("""async () => {
        window.startPythonWorker = (await import('./runtime.js')).startPythonWorker;
        window.failure = (promise) => promise.then(() => 'no error', (error) => error.message);
    }""")
    return assets


@pytest.fixture
def open_runtime(page, runtime_script):
    return partial(open_bare_page, page, runtime_script)


@pytest.fixture(scope="module")
def probed_page(shared_page, runtime_script):
    open_bare_page(shared_page[0], runtime_script, lab=add_probe_to_wheel)
    return shared_page[0]


@pytest.fixture
def numpy_page(probed_page, shared_browser_errors):
    """Return the shared page, whose global `numpyWorker` has booted with numpy."""
    probed_page.evaluate("""async () => {
        window.numpyWorker ??= await startPythonWorker({numpy: true});
    }""")
    return probed_page


@pytest.fixture
def with_lab(probed_page, shared_browser_errors):
    """Return a function that runs async JS with `lab`, a worker that is restarted if it died."""
    probed_page.evaluate("""async () => {
        if (await window.lab?.call('about.echo', true).catch(() => false)) return;
        window.lab = await startPythonWorker();
    }""")
    return lambda body: probed_page.evaluate(f"async () => {{ {body} }}")


def test_three_workers_share_one_download_and_report_progress(page, open_runtime):
    assets = open_runtime()
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    progress_events, versions = page.evaluate("""async () => {
        const steps = [];
        const labs = await Promise.all([
            startPythonWorker({onProgress: (step) => steps.push(step)}),
            startPythonWorker({numpy: true}), startPythonWorker(),
        ]);
        await labs[2].loadNumpy();
        return [steps, await Promise.all(labs.map((lab) => lab.call('about.get_versions')))];
    }""")
    assert [bool(version["numpy"]) for version in versions] == [False, True, True]
    loaded_bytes = [event["loaded"] for event in progress_events]
    assert len(loaded_bytes) > 5 and loaded_bytes == sorted(set(loaded_bytes))
    assert loaded_bytes[-1] == sum(assets[name]["bytes"] for name in ("wasm", "stdlib", "lab"))
    assert [event["stage"] for event in progress_events[-2:]] == ["download", "start"]
    for name in ("wasm", "stdlib", "lab", "numpy", "micropip"):
        assert sum(url.endswith(assets[name]["url"]) for url in requested_urls) == 1


def test_plain_data_round_trips(with_lab):
    assert with_lab("""
        return lab.call('about.get_type_names', null, undefined,
            new Uint8Array(1), new Float32Array(1), {})
    """) == ["NoneType", "NoneType", "bytes", "array", "dict"]
    assert with_lab("""
        const back = await lab.call('about.echo', {
            gaps: [null, NaN], bytes: Uint8Array.of(1, 255), shorts: Int16Array.of(-2, 3),
        });
        return Object.values(back).map((v) => `${v.constructor.name} ${Array.from(v, String)}`);
    """) == ["Array null,NaN", "Uint8Array 1,255", "Int16Array -2,3"]
    assert with_lab("""
        await lab.loadNumpy();
        return (await lab.call('about.from_numpy')).map((v) => `${v.constructor.name} ${v}`);
    """) == [
        "Float32Array 0,3,1,4,2,5",
        "Float32Array 0,2",
        "Number 0.5",
        "Number 3",
        "Boolean true",
    ]


def test_micropip_installs_wheel_and_indexes_with_numpy(numpy_page):
    installer, indexes = numpy_page.evaluate("""() => Promise.all([
        numpyWorker.call('about.get_installer'), numpyWorker.call('about.list_index_files'),
    ])""")
    assert installer == "micropip" and indexes


def test_errors_are_reported_without_terminating_worker(with_lab, shared_browser_errors):
    assert with_lab("return failure(lab.call('about.raise_error'))") == "That level has no start."
    assert not shared_browser_errors
    assert "object is not plain data" in with_lab(
        "return failure(lab.call('about.return_unserialisable'))"
    )
    assert with_lab("return lab.call('about.echo', 1)") == 1
    assert "Traceback" in shared_browser_errors.pop()


def test_calls_do_not_leak_memory(with_lab):
    usage_before, usage_after = with_lab("""
        const measure = async () => {
            for (let i = 0; i < 500; i++) {
                await lab.call('about.echo', {list: [{i}], floats: new Float32Array(50000)});
                await failure(lab.call('about.raise_error'));
            }
            return [await lab.call('about.count_allocated_blocks'), await lab.getMemoryBytes()];
        };
        return [await measure(), await measure()];
    """)
    assert usage_before[0] > 0 and usage_after[0] - usage_before[0] < 100
    assert usage_after[1] == usage_before[1] > 0


def test_run_loop_runs_until_done_or_stopped_without_blocking_calls(with_lab):
    finished_counts, resumed_counts, next_count = with_lab("""
        const finished = [], resumed = [];
        await lab.runLoop('about.count_to', [6], ({count}) => finished.push(count));
        const endless = lab.runLoop('about.count_to', [-1], ({count}) => resumed.push(count));
        while (resumed.length < 3) await lab.call('about.echo', 0);
        await lab.stopLoop();
        await endless;
        return [finished, resumed, (await lab.call('about.count_to', -1)).count];
    """)
    assert finished_counts == [1, 2, 3, 4, 5, 6]
    assert [*resumed_counts, next_count] == list(range(7, next_count + 1))
    assert "no start" in with_lab("return failure(lab.runLoop('about.raise_error', [], () => {}))")


def test_terminate_stops_busy_worker(with_lab):
    messages = with_lab("""
        const busy = failure(lab.call('about.loop_forever'));
        lab.terminate();
        return [await busy, await failure(lab.call('about.echo', 1))];
    """)
    assert messages == ["The worker was stopped."] * 2


def test_worker_crash_is_reported(with_lab, shared_browser_errors):
    crash_message, rejection_message = with_lab("""
        const told = new Promise((resolve) => lab.onCrash((error) => resolve(error.message)));
        const rejected = failure(lab.call('about.abort_process'));
        return [await told, await rejected];
    """)
    assert "Reload the page" in crash_message and rejection_message != "no error"
    shared_browser_errors.clear()


@pytest.mark.parametrize("corrupted_asset", ["lab", "numpy", "wasm"])
def test_corrupted_asset_error_suggests_reload(page, open_runtime, browser_errors, corrupted_asset):
    page.clock.install()
    open_runtime(**{corrupted_asset: lambda content: content[: len(content) // 2]})
    page.evaluate("""() => {
        const onProgress = ({stage}) => { window.stage = stage };
        window.outcome = failure(startPythonWorker({numpy: true, onProgress}));
    }""")
    if corrupted_asset == "wasm":  # Pyodide hangs, so only the watchdog can notice.
        page.wait_for_function("() => window.stage === 'start'")
        page.clock.fast_forward("01:01")
    assert re.fullmatch(r"The lab could not start .* reload the page\.", page.evaluate("outcome"))
    browser_errors.clear()


def test_unreachable_server_reports_download_error(page, open_runtime, server, browser_errors):
    open_runtime()
    server.stop()
    assert "could not be downloaded" in page.evaluate("failure(startPythonWorker())")
    page.close()
    browser_errors.clear()


def test_neat_python_loads_on_demand_and_ga_neat_and_jerk_resume(numpy_page):
    page, is_wheel_request = numpy_page, []
    wheel_url = json.loads(page.locator("#assets").text_content())["neat-python"]["url"]
    page.on("request", lambda request: is_wheel_request.append(request.url.endswith(wheel_url)))
    error_message = page.evaluate("""async () => {
        const evolution = {population: '8', finalists: '4', final_episodes: '2'};
        const overrides = {ga: {...evolution, parents: '2'}, neat: evolution};
        window.prepare = (learner) => numpyWorker.call('training.prepare_run', {
            overrides: {learner, decisions: '3072', levels: '5', ...overrides[learner]},
            demos: [], levels: [],
        });
        return prepare('neat').then(({error_message}) => error_message);
    }""")
    assert "needs the package neat-python" in error_message
    assert not any(is_wheel_request)
    actor_matches = page.evaluate("""async () => {
        await Promise.all([1, 2].map(() => numpyWorker.loadPackage('neat-python')));
        const finish = async () => {
            await numpyWorker.runLoop('training.advance_turbo', [], () => {});
            return (await numpyWorker.call('training.export_file', 'actor')).join();
        };
        const same = [];
        for (const learner of ['ga', 'neat', 'jerk']) {
            await prepare(learner);
            await numpyWorker.call('training.start_run');
            for (let frame = 0; frame < 20; frame++)
                await numpyWorker.call('training.advance_frame');
            const checkpoint = await numpyWorker.call('training.export_file', 'checkpoint');
            const straight = await finish();
            await numpyWorker.call('training.open_run', checkpoint, 'The checkpoint');
            same.push(straight === await finish());
        }
        return same;
    }""")
    assert actor_matches == [True] * 3
    assert sum(is_wheel_request) == 1
