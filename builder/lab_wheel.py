"""Builds the lab's pure-Python wheels for the browser, without the modules in `NATIVE_ONLY`."""

import runpy
from pathlib import Path

from builder.archives import write_archive
from builder.runtime import Runtime
from builder.workspace import ROOT, build_cached

NATIVE_ONLY = tuple(
    """
    api/ apps/cli/ apps/server/ distributed/channel.py distributed/process.py
    distributed/process_pool.py distributed/signals.py distributed/worker_process.py
    evaluation/demos.py evaluation/policies/external.py evaluation/policies/onnx.py
    evaluation/policies/onnx_inputs.py evaluation/policies/onnx_outputs.py
    evaluation/requests.py experiments/config.py experiments/report/axis.py
    experiments/report/deaths.py experiments/report/discovery.py experiments/report/figures.py
    experiments/report/files.py experiments/report/latex.py experiments/report/measure.py
    experiments/report/page.css experiments/report/page.html experiments/report/page.py
    experiments/report/study.py experiments/report/table.py experiments/sweep/ formats/files.py
    formats/migrations/legacy_presets.json formats/migrations/sweep.py formats/model_files.py
    formats/onnx_reader.py formats/output_paths.py games/animation.py games/flappy/renderer.py
    games/skyline/renderer.py gym.py library/database.py library/paths.py library/store.py
    models/ training/callbacks/checkpointing.py training/callbacks/evaluation_worker.py
    training/callbacks/tensorboard_logger.py training/callbacks/worker_processes.py
    training/loop.py training/run_directory.py training/start.py testing/ experiments/tune/
    experiments/reproduce.py experiments/protocol/command.py experiments/report/bundle.py
    evaluation/fingerprints/ formats/dataset.py training/dataset_export.py
    training/dataset_settings.py training/parallel_evaluation.py training/teaching/loop.py
    experiments/report/verify.py
    """.split()  # noqa: SIM905
)
# These import a deferred package, so Play's worker cannot use them.
_DEFERRED_WORKER_MODULES = ("compare", "evaluation", "replays", "teaching", "training")
_DEFERRED_PATHS = (
    *(f"lab/apps/worker/{name}.py" for name in _DEFERRED_WORKER_MODULES),
    "lab/envs/",
    "lab/inspection/",
    "lab/training/",
    "lab/learners/",
    "lab/experiments/",
    "lab/distributed/",
)


def collect_browser_sources(package: Path) -> dict[str, bytes]:
    files = {}
    for path in package.rglob("*"):
        parts = path.relative_to(package).parts
        is_hidden = any(part.startswith(".") or part == "__pycache__" for part in parts)
        if path.is_file() and not is_hidden and not "/".join(parts).startswith(NATIVE_ONLY):
            files["/".join((package.name, *parts))] = path.read_bytes()
    return files


def build_lab_wheels(runtime: Runtime) -> tuple[dict[str, Path], dict[str, Path]]:
    """Build the core wheel that Play needs, and the training wheel that loads after it."""
    files = collect_browser_sources(ROOT / "lab")
    deferred_names = [
        name for name in files if name.endswith(".index") or name.startswith(_DEFERRED_PATHS)
    ]
    deferred_files = {name: files.pop(name) for name in deferred_names}
    core_wheel = _build_wheel("lab", "skyline-lab", files, runtime)
    return core_wheel, _build_wheel("training", "skyline-lab-training", deferred_files, runtime)


def _build_wheel(
    asset_name: str, project_name: str, source_files: dict[str, bytes], runtime: Runtime
) -> dict[str, Path]:
    version = runpy.run_path(str(ROOT / "lab" / "__init__.py"))["__version__"]
    wheel_stem = f"{project_name.replace('-', '_')}-{version}"
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: {project_name}\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    files = source_files | {
        f"{wheel_stem}.dist-info/{file_name}": text.encode() for file_name, text in metadata.items()
    }

    def write_wheel(directory: Path) -> None:
        write_archive(directory / f"{wheel_stem}-py3-none-any.whl", files)
        runtime.compile_archives(directory)

    cache_inputs = files | {"stdlib": runtime.files["stdlib"].read_bytes()}
    return {asset_name: next(build_cached(asset_name, cache_inputs, write_wheel).glob("*.whl"))}
