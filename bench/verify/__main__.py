"""Runs the long checks. It exits with 1 if a figure misses its threshold."""

import sys

from bench.plan import RESULTS, Measure, run_measures
from bench.sections import browser
from bench.verify import (
    browsers,
    exercises,
    exported_code,
    external_models,
    gamepad,
    https_proxy,
    kills,
    learning,
    manual,
    page,
    peer_page,
    pythons,
    sandbox,
    torch_example,
    update,
)

# Each check yields figures that carry thresholds, and its docstring is printed as their method.
CHECKS: dict[str, Measure] = {
    "update": update.compare_with_sb3,
    "browser-training": page.verify_trained_actor,
    "sparse": page.compare_sparse_and_dense,
    "frames": browser.measure_frames,
    "first-clear": page.verify_first_clear,
    "inspect": page.measure_inspect_cost,
    "cloning": learning.verify_clean_cloning,
    "sloppy-cloning": learning.verify_noisy_cloning,
    "firefox": browsers.verify_firefox,
    "plain-http": browsers.verify_chromium,
    "webkit": browsers.check_webkit,
    "https-proxy": https_proxy.check_https_proxy,
    "gamepad": gamepad.check_gamepad,
    "exported-code": exported_code.check_exported_code,
    "sandbox": sandbox.verify_isolation,
    "exercises": exercises.verify_goals,
    "kills": kills.verify_kill_recovery,
    "released-manual": manual.verify_released_examples,
    "stable-baselines3": peer_page.verify_sb3_page,
    "external-models": external_models.compare_exports,
    "torch-example": torch_example.verify_torch_example,
    "newest-python": pythons.verify_newest_python,
}

if __name__ == "__main__":
    sys.exit(0 if run_measures(__doc__, CHECKS, RESULTS / "verify", repeats=1) else 1)
