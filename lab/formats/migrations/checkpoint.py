"""Migrates the state of a checkpoint to the current format version."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.formats.migrations.dqn import discard_partial_minibatch
from lab.formats.migrations.model import add_validation_levels
from lab.formats.migrations.settings import RETIRED_SETTINGS

_LEGACY_DEMO_THRESHOLD = 25
"""In 0.1.0, a clone of fewer demos was fine-tuned with small steps only if it played well."""


def migrate_checkpoint(state: dict[str, Any], make_final_score: Callable[..., Any]) -> list[str]:
    """Migrate `state` in place.

    Args:
        state: The result of `read_checkpoint`.
        make_final_score: `lab.training.history.make_final_score`, which this layer cannot import.

    Returns:
        A warning for each way in which the resumed run will differ from an uninterrupted one.
    """
    warnings = []
    if state["format_version"] == 1:
        state["recording"] = _extract_recording(state["rollout"])
        # The network growth stage has separate environments.
        for envs_state in filter(None, (state["rollout"], state["learner"].get("rollout"))):
            envs_state["seen"] = envs_state["trained_on"]
            envs_state["recent"]["clear_rate"] = list(
                map(float, envs_state["recent"]["clear_rate"])
            )
        _add_final_score(state, make_final_score)
        if best_actor := state["history"]["best_actor"]:
            state["history"]["best_actor"] = add_validation_levels(best_actor, state["settings"])
    if state["format_version"] <= 2:
        warnings += discard_partial_minibatch(state)
        if "experience" in state["learner"]:
            warnings += _migrate_ppo_state(state)
    return [] if state["stage"] == "finished" else warnings + _migrate_retired_behaviour(state)


def _migrate_retired_behaviour(state: dict[str, Any]) -> list[str]:
    """Return warnings for behaviour that only 0.1.0 had, and restart a fit that depends on it."""
    settings, warnings = state["settings"], []
    is_first_release = "first_level" not in settings
    used_settings = [
        name
        for name, disabled_value in RETIRED_SETTINGS.items()
        if settings.get(name, disabled_value) != disabled_value
    ]
    if used_settings and "cloning" in state["stages"]:
        if state["stage"] == "cloning":  # The stored fit used different samples.
            state["learner"]["fit"] = None
        warnings.append(
            "This run's behaviour cloning used settings that have been removed "
            f"({', '.join(used_settings)}). It continues without them, so its result will differ."
        )
    is_warming_up = state["clock"][0] < settings.get("warm_up", 0)
    if is_first_release and is_warming_up and 0 < len(state["demos"]) < _LEGACY_DEMO_THRESHOLD:
        warnings.append(
            "The warm start no longer depends on the number of demos, so this run's result may "
            "differ."
        )
    if is_first_release and settings["game"].startswith("gym:"):
        warnings.append(
            "Each level of a Gymnasium task is now one reset seed. This run continues on exactly "
            f"{settings['levels']:,} seeds, so its result will differ."
        )
    return warnings


def _migrate_ppo_state(state: dict[str, Any]) -> list[str]:
    """Convert PPO's state to that of an iteration boundary, and return any warning.

    Versions 1 and 2 stored the buffers of an unfinished iteration. Those are discarded. The weights
    and the environments are kept as they are, and a new iteration starts from them.
    """
    learner_state, settings, warnings = state["learner"], state["settings"], []
    shard_count = settings.get("shards", 1)
    env_count = settings["environments"] // shard_count
    recurrent_state = learner_state.get("memory", np.zeros((1, 0, env_count), np.float32))
    step_count = (
        len(learner_state["experience"]["observations"]) if learner_state["experience"] else 0
    )
    if step_count:
        if recurrent_state.size:
            dones = learner_state["experience"]["arrays"]["ended"][step_count - 1]
            recurrent_state = recurrent_state[step_count:] * (1 - dones)
        if state["decisions"] >= settings["decisions"]:  # The last update must still happen.
            state["rollout"]["decisions"] -= step_count * env_count
            state["decisions"] -= step_count * env_count * shard_count
        warnings.append(
            "This run was saved by an earlier version during an iteration. That iteration starts "
            "again, so the run will differ slightly from an uninterrupted one."
        )

    # The earlier critic learnt uncentred rewards, so the episode length is marked as variable.
    defaults = {
        "returns": np.zeros(3 + env_count),
        "reward_statistics": np.r_[0.0, 0, 0, 1, 0, np.zeros(env_count)],
    }
    shards = [
        read_checkpoint(shard_bytes) if shard_bytes else None
        for shard_bytes in (learner_state.get("other_shards") or {"states": []})["states"]
    ]
    state["learner"] = {
        "shard": defaults | learner_state | {"memory": recurrent_state[:1]},
        "other_shards": [
            write_checkpoint(shard | {"shard": defaults | shard["shard"]}) if shard else b""
            for shard in shards
        ],
        "teacher_weight": learner_state["trust"],
        "optimiser": learner_state["optimiser"],
        "partial_iteration": None,
    }
    return warnings


def _extract_recording(envs_state: dict[str, Any]) -> dict[str, Any]:
    actions, episode_id = envs_state["shown_actions"], envs_state["shown_episodes"]
    return {"start": envs_state["start_of"][0], "actions": actions, "number": episode_id}


def _add_final_score(state: dict[str, Any], make_final_score: Callable[..., Any]) -> None:
    history, final_decision_count = state["history"], state["decisions"]
    if report := history["reports"].get("final"):
        scores = history["checks"]
        scores[:] = [
            score
            for score in scores
            if (score["kind"], score["decisions"]) != ("held-out", final_decision_count)
        ]
        sticky_values = {row["sticky"] for row in report["rows"]}
        scores.append(
            make_final_score(
                {"iteration": state["clock"][0], "decisions": final_decision_count},
                report,
                sticky_values,
            )
        )
