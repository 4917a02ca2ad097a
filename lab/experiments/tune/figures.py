"""Draws a search's history and the importance of its ranges."""

from collections.abc import Mapping
from itertools import accumulate

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from lab.experiments.report.figures import apply_style, serialise_figure
from lab.experiments.tune.search import Search
from lab.experiments.tune.trial import TrialResult

_STATE_COLOURS = {"complete": "C0", "pruned": "C7", "missed": "C1"}
_OBJECTIVE_LABELS = {
    "score": "validation score",
    "decisions": "decisions to reach the target",
    "seconds": "CPU seconds to reach the target",
}


def render_search_figures(
    search: Search, results: Mapping[int, TrialResult], importance: Mapping[str, float]
) -> dict[str, bytes]:
    """Return the SVG and PDF files by name. `results` are by trial number."""
    with apply_style():
        history_files = serialise_figure(_plot_history(search, results), "history")
        return history_files | serialise_figure(_plot_importance(importance), "importance")


def _plot_history(search: Search, results: Mapping[int, TrialResult]) -> Figure:
    """Plot each trial's objective with the best so far, beside each trial's validation curve."""
    figure = Figure((8, 3.2))
    history_panel, curve_panel = figure.subplots(1, 2)
    values = {
        trial_number: item.value for trial_number, item in results.items() if item.value is not None
    }
    best_values = accumulate(values.values(), max if search.objective == "score" else min)
    history_panel.step(list(values), list(best_values), where="post", color="C2")
    history_panel.plot(list(values), list(values.values()), "o", color="C0", markersize=4)
    history_panel.set(xlabel="trial", ylabel=_OBJECTIVE_LABELS[search.objective])
    history_panel.set_xlim(0.5, max(results) + 0.5)
    history_panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend = {"best so far": history_panel.lines[0]}
    for result in results.values():
        if result.curve:
            scores, _, decisions, _ = zip(*result.curve, strict=True)
            colour = _STATE_COLOURS[result.state]
            [legend[result.state]] = curve_panel.plot(decisions, scores, ".-", color=colour, lw=0.8)
    if search.target is not None:
        legend["target"] = curve_panel.axhline(search.target, color="C6", ls=":")
    curve_panel.set(xlabel="decisions", ylabel="validation score")
    curve_panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=len(legend))
    return figure


def _plot_importance(importance: Mapping[str, float]) -> Figure:
    figure = Figure((5, 1 + 0.3 * len(importance)))
    panel = figure.add_subplot()
    panel.barh(list(importance), list(importance.values()))
    panel.invert_yaxis()
    panel.set_xlabel("importance for reaching the best quarter of the trials")
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    return figure
