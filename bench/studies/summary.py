"""Writes summary.md, with every figure of the studies in docs/results.md, from the CSVs here."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from lab.evaluation.tables import format_markdown_table

STUDIES_DIRECTORY = Path(__file__).parent
_WIDE_SUITE = "held-out-wide"
_QUANTITY_TITLES = {
    "mean": "clear rate",
    "start": "clear rate before PPO",
    "difference": "difference from the first variant",
    "gain": "gain from PPO",
    "gap": "generalisation gap (training minus test clear rate)",
}


def read_rows(name: str) -> list[dict[str, str]]:
    with (STUDIES_DIRECTORY / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _format_figures(study: str) -> Iterator[str]:
    tables = defaultdict(lambda: defaultdict(dict))
    for row in read_rows(f"{study}.summary"):
        value, low, high = (round(100 * float(row[key])) for key in ("value", "low", "high"))
        value_text = f"{value}%" if row["quantity"] in ("mean", "start") else f"{value:+} points"
        cells = tables[f"{row['suite']}: {_QUANTITY_TITLES[row['quantity']]}"][row["variant"]]
        cells[f"sticky {float(row['sticky']):g}"] = f"{value_text} ({low} to {high})"
    for title, variants in tables.items():
        rows = [{"variant": variant, **cells} for variant, cells in variants.items()]
        yield f"### {title}\n\n" + format_markdown_table(list(rows[0]), rows)


def _format_seeds(study: str) -> str:
    runs_by_variant = defaultdict(list)
    for row in read_rows(study):
        runs_by_variant[row["variant"]].append(row)
    column_names = [
        f"{suite}@{sticky}"
        for suite in ("campaign", "held-out", _WIDE_SUITE)
        for sticky in (0, 0.25)
    ]
    rows = [
        {"variant": variant}
        | {
            column_name: ", ".join(run[f"clears:{column_name}"] for run in runs)
            + f" of {runs[0][f'episodes:{column_name}']}"
            for column_name in column_names
        }
        | {"progress": fmean(float(run[f"progress:{_WIDE_SUITE}@0"]) for run in runs)}
        for variant, runs in runs_by_variant.items()
    ]
    return (
        "### Each seed's clears, and mean progress on the wide suite at sticky 0\n\n"
        + format_markdown_table(list(rows[0]), rows)
    )


def _format_contest() -> str:
    scores = defaultdict(list)
    for row in read_rows("contest"):
        mean_score = fmean(float(row[key]) for key in row if key.startswith("held-out"))
        scores[row["learner"], row["recipe"], row["pretrained"]].append(f"{mean_score:,.0f}")
    columns = ("learner", "recipe", "pretrained", "each seed's score")
    rows = (
        dict(zip(columns, (*key, "; ".join(mean_scores)), strict=True))
        for key, mean_scores in scores.items()
    )
    return format_markdown_table(columns, rows)


def iterate_sections() -> Iterator[str]:
    yield "# The studies' figures\n\nWritten by `python -m bench.studies.summary`."
    for csv_path in sorted(STUDIES_DIRECTORY.glob("*.summary.csv")):
        study_name = csv_path.name.removesuffix(".summary.csv")
        yield from (f"## {study_name}", *_format_figures(study_name), _format_seeds(study_name))
    if (STUDIES_DIRECTORY / "contest.csv").exists():
        yield from ("## contest", _format_contest())


if __name__ == "__main__":
    (STUDIES_DIRECTORY / "summary.md").write_text("\n\n".join(iterate_sections()) + "\n", "utf-8")
