"""Aggregates stored runs that differ only in their seed, in the same way as `skyline report`."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from lab.apps.worker.charts import ChartSpec
from lab.experiments.protocol.design import select_runs
from lab.experiments.protocol.results import ProtocolResults, build_results
from lab.experiments.report.curves import Curves, build_learning_curves
from lab.experiments.report.estimates import EstimateTable, build_estimate_tables
from lab.experiments.report.final_reports import measure_final_reports
from lab.experiments.stored_run import StoredRun
from lab.training.checkpoints import RunRecord


class Band(NamedTuple):
    variant: int
    decisions: list[float]
    mean: list[float]
    minimum: list[float]
    maximum: list[float]


class BandChart(ChartSpec):
    bands: list[Band]


class SeedEstimate(TypedDict):
    variant: int
    sticky: float
    value: str
    interval: str
    remark: str


class SeedTable(TypedDict):
    title: str
    levels: str
    rows: list[SeedEstimate]


class SeedVariant(TypedDict):
    name: str
    seeds: list[int]


class SeedStudy(TypedDict):
    variants: list[SeedVariant]
    tables: list[SeedTable]
    charts: list[BandChart]
    notes: list[str]
    protocol: ProtocolResults | None
    """The founding experiment's results, if the runs include all of its runs."""


def has_trusted_verdict(record: RunRecord) -> bool:
    """Return whether the run has finished, with a final report that no custom code could alter."""
    return record.stage == "finished" and "final" in record.history.reports and not record.code


def build_seed_study(runs: Sequence[tuple[str, StoredRun]]) -> SeedStudy | None:
    """Estimate each variant's results from its runs' final reports.

    `runs` holds pairs of a variant's name and a run. All are of one game and satisfy
    `has_trusted_verdict`. Returns None if no variant has more than one seed.
    """
    variants, suites, warnings = measure_final_reports(runs)
    if all(len(variant.runs) == 1 for variant in variants):
        return None
    protocol_runs = select_runs([run for _, run in runs])
    return {
        "variants": [
            {"name": name, "seeds": [int(run.settings["seed"]) for run in seed_runs]}
            for name, seed_runs in variants
        ],
        "tables": list(map(_serialise_table, build_estimate_tables(variants, suites))),
        "charts": list(map(_build_band_chart, build_learning_curves(variants, suites)[:3])),
        "notes": warnings,
        "protocol": build_results(protocol_runs) if protocol_runs else None,
    }


def _serialise_table(table: EstimateTable) -> SeedTable:
    rows = [
        SeedEstimate(
            variant=index,
            sticky=estimate.sticky,
            value=table.format_estimate(estimate),
            interval=table.format_interval(estimate) or "none",
            remark=estimate.remark,
        )
        for index, estimates in table.estimates.items()
        for estimate in estimates
    ]
    return {"title": table.title, "levels": table.levels, "rows": rows}


def _build_band_chart(curves: Curves) -> BandChart:
    bands = []
    for index, (decisions, values) in curves.bands.items():
        columns = decisions, values.mean(0), values.min(0), values.max(0)
        bands.append(Band(index, *(column.tolist() for column in columns)))
    heading, description, is_fraction, _ = curves
    return BandChart(
        metric=heading,
        title=heading,
        description=f"{description}.",
        is_fraction=is_fraction,
        bands=bands,
    )
