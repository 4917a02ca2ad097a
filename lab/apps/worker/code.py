"""Runs user code. Only the sandbox accepts these calls."""

import ast
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any, Final, TypedDict

from lab import plugins
from lab.apps.worker import user_policy
from lab.apps.worker.code_command import parse_overrides, remove_training_settings
from lab.apps.worker.dry_run import create_dry_run
from lab.apps.worker.episodes import replay_actions
from lab.apps.worker.exercise_goals import Goal, HookProbe
from lab.apps.worker.hook_probes import count_observed_features, is_unclipped_surrogate
from lab.apps.worker.packages import ON_DEMAND_PACKAGES
from lab.errors import LabError
from lab.evaluation.episodes import EpisodeRunner, EpisodeSpec
from lab.evaluation.suites import EvaluationSettings, make_held_out_suite
from lab.games.catalogue import GAMES
from lab.games.interface import is_playable
from lab.games.source_analysis import has_unused_definition
from lab.learners.catalogue import METHODS
from lab.learners.ppo.config import PpoSettings
from lab.settings import build_settings
from lab.training.config import resolve_run_settings

_DRY_RUN_DECISIONS: Final = 64


class CodePlan(TypedDict):
    game: str
    overrides: dict[str, str]
    is_policy: bool
    """Whether the code defines a policy to evaluate, in which case nothing is trained."""
    has_custom_game: bool
    needs_code: bool
    """Whether playing requires the code. If so, only the sandbox can evaluate the model."""
    packages: list[str]


class UserCode:
    def __init__(self) -> None:
        self._exit_stack = ExitStack()

    def __enter__(self) -> UserCode:
        return self

    def __exit__(self, *_: object) -> None:
        """Unload the code and its tasks. The sandbox does not need this, as it is discarded."""
        self._exit_stack.close()

    def import_packages(self, text: str, game: str) -> None:
        """Import the packages that `text` and `game` need, without executing `text`."""
        service_modules = "lab.apps.worker.training", "lab.apps.worker.evaluation"
        for package in (*service_modules, *_find_imports(text)):
            import_module(package)
        if "def policy_loss" in text:
            import_module("autograd.numpy")
        with suppress(LabError):
            GAMES[game or "skyline"]

    def load_code(self, name: str, text: str, game: str, settings: str) -> CodePlan:
        """Execute `text` as the plugin `name`, and return the plan for running it.

        An empty `game` selects the last task that the code registers. `settings` has the form
        "seed=1 clip=0.1".
        """
        overrides = parse_overrides(settings)
        self.import_packages(text, game)  # No package can be fetched during a step.
        self._exit_stack.close()
        custom_games = [f"gym:{env_id}" for env_id in self._load_plugin(name, text)]
        game = overrides.pop("game", game or (custom_games[-1] if custom_games else "skyline"))
        has_custom_game = game in custom_games
        if is_policy := bool(plugins.find_hook("policy")):
            user_policy.set_policy_game(GAMES[game])
            requested_overrides, overrides = overrides, remove_training_settings(overrides)
            if unused_names := ", ".join(
                setting for setting in requested_overrides if setting not in overrides
            ):
                print(f"A policy is not trained, so these settings do not apply: {unused_names}.")
        run_overrides = overrides | {"game": game}
        run_settings = (
            None if is_policy else resolve_run_settings(run_overrides, allow_inapplicable=False)
        )
        return {
            "game": game,
            "overrides": overrides,
            "is_policy": is_policy,
            "has_custom_game": has_custom_game,
            "needs_code": bool(
                is_policy or has_custom_game or (run_settings and run_settings.get_hook("observe"))
            ),
            "packages": list(METHODS[run_settings.learner].packages) if run_settings else [],
        }

    def dry_run(self, plan: CodePlan) -> None:
        """Run a few steps through every hook, to report most errors before a run is created."""
        game = GAMES[plan["game"]]
        if plan["is_policy"]:
            settings = build_settings(EvaluationSettings, plan["overrides"]).resolve_for_game(game)
            episode = EpisodeSpec(make_held_out_suite(game, settings).levels[0])
            policy = user_policy.get_user_policy().make_policy(False)
            EpisodeRunner(game, policy, [episode], 0).advance(_DRY_RUN_DECISIONS)
        else:
            run_settings = resolve_run_settings(plan["overrides"] | {"game": game.name})
            run = create_dry_run(run_settings, env_count=2)
            while not (run.iteration or run.must_wait or run.decisions > _DRY_RUN_DECISIONS):
                run.advance(1)
        if not is_playable(game):
            replay_actions(game.generate("training", 0, 0, ""))

    def probe_hooks(self, game_name: str, goal: Goal) -> HookProbe:
        """Measure the hooks as far as `goal` requires, after a run on `game_name`."""
        probe = HookProbe(observed_feature_count=None, is_loss_unclipped=None)
        if game_name != goal["game"]:
            return probe
        if "max_observed_features" in goal and (hook := plugins.find_hook("observe")):
            game = GAMES[game_name]
            probe["observed_feature_count"] = count_observed_features(hook.function, game)
        if "unclipped_loss" in goal and (hook := plugins.find_hook("policy_loss")):
            probe["is_loss_unclipped"] = is_unclipped_surrogate(hook.function, PpoSettings())
        return probe

    def _load_plugin(self, name: str, text: str) -> list[str]:
        """Run `text` and make it current. Return the ids of the tasks that it registers."""
        previous_registry = _get_registry().copy()
        self._exit_stack.callback(_restore_registry, previous_registry)
        plugin = plugins.load_source(name, text)
        self._exit_stack.enter_context(plugins.use_plugins([plugin]))
        env_ids = _find_new_registrations(previous_registry)
        if not env_ids:
            _reject_unregistered_environment(name)
        # A script that uses all of its definitions has no misspelt hook, and trains the plain game.
        if has_unused_definition(text):
            plugins.require_usable(plugin)
        return env_ids


def _find_imports(text: str) -> Iterator[str]:
    """Yield the on-demand packages that `text` imports. Syntax errors are reported at execution."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module_names = [getattr(node, "module", None) or alias.name for alias in node.names]
                yield from {name.partition(".")[0] for name in module_names} & set(
                    ON_DEMAND_PACKAGES
                )


def _get_registry() -> dict[str, Any]:
    """Return Gymnasium's registry, or an empty dictionary if Gymnasium is not imported."""
    return getattr(sys.modules.get("gymnasium"), "registry", {})


def _find_new_registrations(previous_registry: dict[str, Any]) -> list[str]:
    """Return the ids whose specs are not those in `previous_registry`.

    An empty `previous_registry` predates Gymnasium's import, so built-in tasks are excluded.
    """
    return [
        env_id
        for env_id, spec in _get_registry().items()
        if spec is not previous_registry.get(env_id)
        and (previous_registry or not _is_built_in(spec.entry_point))
    ]


def _reject_unregistered_environment(file_name: str) -> None:
    if "gymnasium" in sys.modules:
        from lab.games.gym_errors import reject_unregistered_environment

        reject_unregistered_environment(file_name)


def _is_built_in(entry_point: object) -> bool:
    return str(getattr(entry_point, "__module__", entry_point)).startswith("gymnasium.")


def _restore_registry(previous_registry: dict[str, Any]) -> None:
    for env_id in _find_new_registrations(previous_registry):
        del _get_registry()[env_id]
    _get_registry().update(previous_registry)
