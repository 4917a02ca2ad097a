"""Writes docs/settings.md from the settings' own declarations."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from lab.evaluation.suites import EvaluationSettings
from lab.learners.catalogue import METHODS
from lab.settings import FieldSpec, describe_settings
from lab.training.config import get_settings_class, resolve_run_settings
from lab.training.preset_loader import get_presets

Values = Mapping[str, object]

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
_INTRODUCTION = """# Settings

Each is a flag (`--learning-rate`), a field of the page's form, a key of its address and of a sweep
file (`learning_rate`). Numbers may be written `100,000`, `100_000` or `1e5`. The defaults are for
Skyline Run, and `skyline train --learner NAME --game NAME --recipe NAME --help` shows any others.
`python -m tools.settings_page` writes this page.
"""


def render_page() -> str:
    """Return the Markdown text of the settings page."""
    sections, listed_names = [_INTRODUCTION], {"learner", "game", "recipe"}
    for learner, method in METHODS.items():
        (default_recipe, defaults), *other_recipes = (
            (name, resolve_run_settings({"learner": learner, "recipe": name}).to_dict())
            for name in get_presets(learner)
        )
        specs = describe_settings(get_settings_class(learner))
        unlisted_specs = [spec for spec in specs if spec["name"] not in listed_names]
        sections.append(
            f"## {method.title} (`{learner}`)\n\nThe default recipe is `{default_recipe}`.\n"
        )
        if learner == "ppo":
            for group, group_specs in groupby(unlisted_specs, itemgetter("group")):
                sections += [f"### {group}\n", _render_table(list(group_specs), defaults)]
            listed_names |= {spec["name"] for spec in unlisted_specs if spec["group"] != "PPO"}
            sections.append("### Other recipes\n")
        else:
            sections.append(_render_table(unlisted_specs, defaults))
        sections += _describe_recipe_changes({default_recipe: defaults}, other_recipes)
    evaluation_table = _render_table(
        describe_settings(EvaluationSettings), EvaluationSettings().to_dict()
    )
    return "\n".join([*sections, "## Evaluation (`skyline eval`)\n", evaluation_table])


def _render_table(specs: list[FieldSpec], defaults: Values) -> str:
    rows = [["Setting", "Default", "Range", "Meaning"]]
    for spec in specs:
        bounds = [] if spec["low"] is None else [spec["low"], spec["high"]]
        range_text = ", ".join(spec["choices"]) or "–".join(map(_format_value, bounds))
        rows.append(
            [f"`{spec['name']}`", _format_value(defaults[spec["name"]]), range_text, spec["help"]]
        )
    header, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([header, "|---|---|---|---|\n", *body])


def _describe_recipe_changes(
    previous_recipes: dict[str, Values], recipes: Sequence[tuple[str, Values]]
) -> Iterator[str]:
    """Yield a description of each recipe as its differences from the most similar earlier one."""
    for name, values in recipes:
        changes_by_base = {
            base_name: [
                f"`{key}={_format_value(value)}`"
                for key, value in values.items()
                if value != base_values[key] and key != "recipe"
            ]
            for base_name, base_values in previous_recipes.items()
        }
        base_name, minimal_changes = min(changes_by_base.items(), key=lambda item: len(item[1]))
        yield f"**`{name}`** is `{base_name}` with {', '.join(minimal_changes)}.\n"
        previous_recipes = previous_recipes | {name: values}


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return format(value, {int: ",", float: "g"}.get(type(value), ""))


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
