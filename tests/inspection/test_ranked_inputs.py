"""Tests of the input attribution that the Inspect view lists for a decision."""

import numpy as np

from lab.evaluation.episodes import EpisodeSpec
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.inspection.attribution import rank_inputs
from lab.inspection.inspected_model import InspectedModel
from lab.inspection.trace import PolicyTrace
from lab.layout import Layout


def test_input_types_are_ranked_separately():
    layout = Layout(floats=("a", "b", "c"), planes=("solid", "hazard"), rows=1, columns=11)
    solid, hazard = np.zeros((2, 11))
    solid[:5], hazard[5:7] = 1, 1
    margin_drops = np.array([2, 3, 4, 5, 6, 1, -9, 20, 40, 30, 10, 0, 7, -1.0])
    assert rank_inputs(layout, np.r_[solid, hazard, 1, 1, 1], margin_drops) == {
        "present_tiles": [4, 3, 2, 5],
        "features": [12],
        "empty_tiles": [8, 9, 7],
    }


def test_attribution_of_jump_lists_nearby_hazard(game):
    """Count take-offs with a hazard 1 to 4 columns ahead, from 1 row up to 2 rows down."""
    inspected_model, layout = InspectedModel(read_model(read_model_bytes("champion"))), game.layout
    is_listed = []
    for level in game.campaign():
        trace = PolicyTrace(inspected_model, EpisodeSpec(level))
        for index, action in enumerate(trace.result.actions):
            if "jump" not in game.actions[action]:
                continue
            decision = trace.trace_decision(index)
            planes, features = np.split(decision["inputs"], [3 * layout.cell_count])
            state = dict(zip(layout.floats, features, strict=True))
            hazard_mask = np.zeros((12, 12), bool)
            hazard_mask[4:8, 3:7] = planes.reshape(3, 12, 12)[2, 4:8, 3:7]
            if state["can jump"] and not state["jump held"] and hazard_mask.any():
                listed_tiles = decision["network"]["ranked_inputs"]["present_tiles"]
                is_listed.append(hazard_mask.ravel()[listed_tiles].any())
    assert len(is_listed) >= 20
    assert np.mean(is_listed) >= 0.9
