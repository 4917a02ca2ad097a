"""Groups runs into variants. The runs of one variant differ only in their seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab import plugins
from lab.errors import LabError
from lab.experiments.seeds import PER_SEED_SETTINGS
from lab.experiments.stored_run import RunInputs, StoredRun, list_identities
from lab.formats.model import Model
from lab.formats.model_types import read_stored_model
from lab.formats.unavailable import read_unavailable_model
from lab.settings import Value
from lab.training.checkpoints import RunRecord

_NO_INPUTS = RunInputs([], None, [])


@dataclass(frozen=True)
class EvaluatedModel:
    """A finished run, or a model without a run."""

    source: str
    """The run's directory, or the model's path or name."""
    name: str
    model: Model
    settings: dict[str, Value] = field(default_factory=dict)
    """Empty for a model without a run."""
    inputs: RunInputs = _NO_INPUTS
    in_sweep: bool = False
    code: Sequence[str] = ()
    """The identities of the user's code and game."""
    code_changed: bool = False
    """Whether the user's code changed during the run."""
    has_legacy_code: bool = False
    """Whether its code was stored by release 0.3.0, which computed no identities."""

    def compute_digest(self, *ignored_settings: str) -> str:
        """Return a hash that ignores the per-seed settings and `ignored_settings`."""
        if not self.settings:
            return self.source
        inputs = self.inputs._replace(demos=[]) if "demos" in ignored_settings else self.inputs
        masked_settings = dict.fromkeys((*PER_SEED_SETTINGS, *ignored_settings), 0)
        return inputs.compute_digest(
            {**self.settings, **masked_settings, "code": " ".join(self.code)}
        )


def load_evaluated_run(
    run: StoredRun, source: str, name: str, in_sweep: bool = False
) -> EvaluatedModel | None:
    """Return `run` with its final model loaded, or None if it has not finished."""
    record, inputs = run
    if record.stage != "finished" or "final" not in record.history.reports:
        return None
    change_markers = " has changed, from ", "Other code now "
    has_code_changed = any(
        marker in event["text"] for event in record.history.events for marker in change_markers
    )
    identities = _list_run_identities(record, str(Path(source).parent) if in_sweep else record.id)
    has_legacy_code = any("identity" not in code for code in record.code)
    fields = record.settings, inputs, in_sweep, identities, has_code_changed, has_legacy_code
    return EvaluatedModel(source, name, _load_final_model(record, Path(source).name), *fields)


def _list_run_identities(record: RunRecord, scope: str) -> list[str]:
    """Return the identities of the run's code and game.

    A function or factory from release 0.3.0 is unverified, so its identity equals only those with
    the same `scope`.
    """
    unverified_identities = {
        code["hash"]: f"{plugins.UNVERIFIED}{scope}-{code['hash']}"
        for code in record.code
        if not code["is_plugin"]
    }
    identities = list_identities(record.code, unverified_identities)
    if record.game_identity:
        identities.append(record.game_identity["identity"])
    elif record.settings["game"].startswith("gym:factory."):
        identities.append(plugins.UNVERIFIED + scope)
    return identities


def _unify_migrated_sweeps(evaluated_models: Sequence[EvaluatedModel]) -> list[EvaluatedModel]:
    """Give a sweep's legacy runs the identities of its new runs, as the sweep checked the code."""
    current_identities = {
        (Path(run.source).parent, run.name): run.code
        for run in evaluated_models
        if run.in_sweep and not run.has_legacy_code
    }
    return [
        replace(run, code=current_identities.get((Path(run.source).parent, run.name), run.code))
        if run.in_sweep and run.has_legacy_code
        else run
        for run in evaluated_models
    ]


def group_by_variant(
    evaluated_models: Sequence[EvaluatedModel], baseline: str | None
) -> tuple[dict[str, list[EvaluatedModel]], list[str]]:
    """Group `evaluated_models` by variant. Raise LabError if `baseline` names no variant.

    Returns:
        The runs by variant name, with the baseline first, and warnings about repeated seeds and
        about the intervals.
    """
    evaluated_models = _unify_migrated_sweeps(evaluated_models)
    first_levels = defaultdict(set)
    for run in evaluated_models:
        first_levels[run.compute_digest(), run.settings.get("seed")].add(
            run.settings.get("first_level")
        )
    # If one seed was trained on two sets of levels, each set is a separate variant.
    split_digests = {digest for (digest, _), values in first_levels.items() if len(values) > 1}
    variant_names: dict[tuple[str, object], str] = {}
    variants, warnings = dict[str, list[EvaluatedModel]](), []
    for run in evaluated_models:
        directory, digest = Path(run.source), run.compute_digest()
        level_set_key = (
            (directory.parent, run.name) if run.in_sweep else run.settings.get("first_level")
        )
        name = variant_names.setdefault(
            (digest, level_set_key if digest in split_digests else None),
            _make_unique_name(run, variants),
        )
        seed_runs = variants.setdefault(name, [])
        if any(run.settings["seed"] == other.settings["seed"] for other in seed_runs):
            warnings.append(f"{directory.name} repeats a seed of {name}, and is excluded.")
        else:
            seed_runs.append(run)
    if baseline and baseline not in variants:
        raise LabError(f"--baseline must be one of: {'; '.join(variants)}.")
    ordered_variants = dict(sorted(variants.items(), key=lambda item: item[0] != baseline))
    return ordered_variants, warnings + _list_interval_warnings(variants)


def _list_interval_warnings(variants: Mapping[str, Sequence[EvaluatedModel]]) -> list[str]:
    """Return a warning for each source of variance that the intervals do not cover."""
    single_seed_names = [
        name for name, runs in variants.items() if len(runs) == 1 and runs[0].settings
    ]
    shared_level_names = [
        name
        for name, runs in variants.items()
        if runs[0].settings.get("levels")
        and len({run.settings["first_level"] for run in runs}) < len(runs)
    ]
    changed_code_names = [
        name for name, runs in variants.items() if any(run.code_changed for run in runs)
    ]
    unverified_names = [
        name
        for name, runs in variants.items()
        if not runs[0].in_sweep
        and any(code.startswith(plugins.UNVERIFIED) for code in runs[0].code)
    ]
    names_by_warning = {
        "The code of these runs could not be compared, so they are not pooled with other "
        "seeds": unverified_names,
        "The code changed during a run. See the events in its run.json": changed_code_names,
        "With one seed, the variance between seeds is unknown, so the interval describes that "
        "one model and not its settings": single_seed_names,
        "Seeds trained on the same levels, so an interval omits the variance from the choice "
        "of training levels": shared_level_names,
    }
    return [f"{text}: {'; '.join(names)}." for text, names in names_by_warning.items() if names]


def _load_final_model(record: RunRecord, source_name: str) -> Model:
    """Load the run's model, or an UnavailableModel if its observe function has changed.

    A model from release 0.3.0 does not identify a passed observe function, but its run does.
    """
    if "observe" in record.settings["hooks"]:
        current_hashes = {entry["name"]: entry["hash"] for entry in plugins.get_active_code()}
        for code in record.code:
            if (
                "observe" in code["hooks"]
                and "identity" not in code
                and current_hashes.get(code["name"], code["hash"]) != code["hash"]
            ):
                return read_unavailable_model(
                    record.actor, source_name, f"{code['name']} has changed since."
                )
    return read_stored_model(record.actor, "It")


def _make_unique_name(run: EvaluatedModel, used_names: Mapping[str, object]) -> str:
    name, suffix = run.name, 1
    while name in used_names:
        suffix += 1
        name = f"{run.name} ({suffix})"
    return name
