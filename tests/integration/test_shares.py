"""The tolerances of the other tests, against exact arithmetic."""

from fractions import Fraction
from math import comb

import pytest

from shares import assert_share, fewest


@pytest.mark.parametrize("total, share", [(600, "1/2"), (300, "9/10"), (200, "99/100"), (400, "1/10"), (10, "1/2")])
def test_a_false_alarm_is_just_rarer_than_one_in_a_million(total, share):
    share = Fraction(share)
    chances = [comb(total, count) * share ** count * (1 - share) ** (total - count) for count in range(total + 1)]
    low = fewest(total, float(share))
    assert sum(chances[:low]) < Fraction(1, 2_000_000) <= sum(chances[:low + 1])


@pytest.mark.parametrize("expected, low, high", [(0.5, 423, 577), ((0.5, 1), 423, 1000), (1, 1000, 1000), (0, 0, 0)])
def test_counts_beyond_the_bounds_fail(expected, low, high):
    for count in (low, high):
        assert_share(count, 1000, expected)
    for count in (low - 1, high + 1):
        with pytest.raises(AssertionError, match=f"is {low} to {high}"):
            assert_share(count, 1000, expected)


@pytest.mark.parametrize("total, within", [(0, 1), (500, 0.1), (2000, 0.05)])
def test_too_few_samples_fail(total, within):
    with pytest.raises(AssertionError, match="too few"):
        assert_share(total // 2, total, 0.5, within)
