import math

import pytest

from tolman.core.schedules import interpolate


@pytest.mark.parametrize(
    ("shape", "values"),
    [
        ("constant", [16, 16, 16, 16, 16]),
        ("linear", [16, 12.25, 8.5, 1, 1]),
        ("cosine", [16, 1 + 7.5 * (1 + math.sqrt(0.5)), 8.5, 1, 1]),
        ("exponential", [16, 8, 4, 1, 1]),
    ],
)
def test_each_shape_goes_from_start_to_end_and_stays_there(shape, values):
    found = [interpolate(shape, 16, 1, progress) for progress in (0, 0.25, 0.5, 1, 3)]
    assert found == pytest.approx(values)


def test_an_exponential_schedule_copes_with_zero_at_either_end():
    assert interpolate("exponential", 2, 0, 1) == pytest.approx(0.002)
    assert interpolate("exponential", 0, 0, 0.5) == 0
