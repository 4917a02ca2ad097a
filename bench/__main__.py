"""Benchmarks the lab and its peers, and prints medians, ranges and ratios against targets."""

from bench.classroom import measure_classroom
from bench.plan import RESULTS, Measure, run_measures
from bench.sections import (
    boot,
    browser,
    code,
    commands,
    dqn,
    evaluation,
    hooks,
    interfaces,
    kinds,
    native,
    page_wait,
    scaling,
    tasks,
    workers,
)

SECTIONS: dict[str, Measure] = {
    "browser": browser.measure_speed,
    "wait": page_wait.measure_wait,
    "evaluation": evaluation.measure_evaluation,
    "native": native.measure_speed,
    "two-cores": native.measure_two_cores,
    "workers": workers.measure_workers,
    "gym": native.measure_gym_step,
    "dqn": dqn.measure_speed,
    "tasks": tasks.measure_tasks,
    "kinds": kinds.measure_network_kinds,
    "hooks": hooks.measure_hooks,
    "clears": native.measure_clears,
    "race": native.measure_race,
    "boot": boot.measure_boot,
    "code": code.measure_first_step,
    "exercises": code.measure_exercises,
    "frames": browser.measure_frames,
    "wide": scaling.measure_scaling,
    "interfaces": interfaces.measure_interfaces,
    "commands": commands.measure_commands,
    "classroom": measure_classroom,
    "soak": browser.measure_soak,
}

if __name__ == "__main__":
    run_measures(
        __doc__, SECTIONS, RESULTS, repeats=3, optional_names=["soak", "wait", "evaluation"]
    )
