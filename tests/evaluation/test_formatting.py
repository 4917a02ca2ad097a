"""Returns keep their significant digits at any scale and offset."""

import pytest

from lab.evaluation.confidence_intervals import estimate_return_difference
from lab.evaluation.formatting import format_return
from lab.evaluation.tables import format_cell


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (-0.0, "0"),
        (0.0005, "0.000500"),
        (-3.2e-7, "-3.20e-07"),
        (0.5, "0.500"),
        (500, "500.00"),
        (1234567.891, "1234567.89"),
        (4.567e21, "4.57e+21"),
    ],
)
def test_return_has_three_significant_digits(value, expected):
    assert format_return(value) == expected


def test_interval_ends_stay_distinct_under_offset():
    assert format_cell("return_interval", [100.0004, 100.0006]) == "100.00040 to 100.00060"
    assert format_cell("return", 1_000_000.5) == "1000000.50"


def test_return_interval_scales_with_returns():
    def estimate_at_scale(scale):
        baseline_returns, new_returns = (
            [
                [scale * (mean + (level_index * step) % 7) for level_index in range(40)]
                for mean in means
            ]
            for means, step in (((0, 9, 30), 1), ((5, 40, 12), 3))
        )
        return [
            value / scale for value in estimate_return_difference(baseline_returns, new_returns)
        ]

    assert estimate_at_scale(1e-9) == pytest.approx(estimate_at_scale(1))
