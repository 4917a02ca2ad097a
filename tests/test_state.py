from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

import numpy as np
import pytest

from lab.nn import Array
from lab.state import (
    Count,
    Fraction,
    require_valid,
    restore_array,
    validate_saved_state,
    validate_type,
)


class Pair(NamedTuple):
    weights: Array
    steps: Count


@dataclass
class Episode:
    actions: bytes


class State(TypedDict):
    pair: Pair | None
    fractions: dict[str, Fraction]
    episodes: list[tuple[int, Episode]]
    stage: Literal["early", "late"]
    loss: NotRequired[float]
    rng: NotRequired[Any]


class Message(TypedDict):
    text: str


@validate_saved_state
def restore(restored: list, saved: State) -> None:
    restored.append(saved)


VALID_STATE = {
    "pair": [np.zeros(2), 3],
    "fractions": {"a": 1},
    "episodes": [[-1, {"actions": b""}]],
}
VALID_STATE |= {"stage": "late"}


@pytest.mark.parametrize(
    "change", [{}, {"pair": None}, {"loss": 0.5}, {"episodes": []}, {"rng": {"state": 2**127}}]
)
def test_state_of_declared_type_is_restored(change):
    restore(restored := [], VALID_STATE | change)
    assert len(restored) == 1


@pytest.mark.parametrize(
    "change",
    [
        *({"pair": pair} for pair in ([np.zeros(2)], [[0, 0], 3], [np.zeros(2), -1], {})),
        *({"fractions": {"a": value}} for value in (1.5, True, "1", None, float("nan"))),
        *({"episodes": [[index, {"actions": b""}]]} for index in (0.5, 2**70)),
        *({"episodes": [[1, episode]]} for episode in ({}, {"actions": ""})),
        *({"loss": value} for value in (float("inf"), float("nan"), 10**400)),
        {"stage": "never"},
    ],
)
def test_invalid_field_is_rejected_by_name_before_restore(change):
    with pytest.raises(ValueError, match=f"'State.{next(iter(change))}"):
        restore(restored := [], VALID_STATE | change)
    assert not restored


def test_range_error_names_path_bound_and_value():
    with pytest.raises(ValueError, match=r"'State\.pair\[1\]'.* >= 0: -7\."):
        validate_type(VALID_STATE | {"pair": [np.zeros(2), -7]}, State)


def test_union_of_typed_dicts_accepts_only_its_members():
    validate_type(VALID_STATE, State | Message)
    validate_type({"text": ""}, State | Message)
    with pytest.raises(ValueError, match="text"):
        validate_type({"text": 1}, State | Message)


def test_failed_condition_names_field_value_and_expectation():
    with pytest.raises(ValueError, match=r"^Field 'index' is 7; expected less than 3\.$"):
        require_valid(False, "index", "less than 3", 7)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ([1.0], r"shape \(1,\).*expected \(2,\)"),
        ([1, 2], "dtype int.*expected .*float64"),
        ([1.0, np.nan], "contains nan"),
        ([1.0, 10.0], "contains 10.0; expected 0 to 9"),
    ],
)
def test_array_with_wrong_shape_dtype_or_range_is_rejected(saved, message):
    with pytest.raises(ValueError, match=f"'weights'.*{message}"):
        restore_array(np.zeros(2), np.array(saved), 0, 9, field="weights")
