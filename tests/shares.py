"""Judging sampled figures. Every tolerance on a share of samples comes from here."""

import math

FALSE_ALARM = 1e-6


def fewest(total, share):
    """The least count that is believed. A binomial count is below it in under FALSE_ALARM / 2 of all runs."""
    if share in (0, 1):
        return round(total * share)
    below = 0
    for count in range(total + 1):
        ways = math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
        below += math.exp(ways + count * math.log(share) + (total - count) * math.log1p(-share))
        if below >= FALSE_ALARM / 2:
            return count


def assert_share(count, total, expected, within=0.1, what=""):
    """`count` of `total` samples must be what chance makes of the true share, `expected`.

    Where the truth is known only roughly, `expected` is (least, most). `within` widens nothing: if chance alone could
    move the share by more than that, the test has too few samples, and fails. A half needs 600 samples to be within
    0.1, and 2,400 to be within 0.05.
    """
    least, most = expected if isinstance(expected, tuple) else (expected, expected)
    low, high = fewest(total, least), total - fewest(total, 1 - most)
    assert total > 0 and (least - within) * total <= low and high <= (most + within) * total, \
        f"{total} samples are too few to tell a share of {expected} within {within}. {what}"
    assert low <= count <= high, f"{count} of {total} samples, where a share of {expected} is {low} to {high}. {what}"
