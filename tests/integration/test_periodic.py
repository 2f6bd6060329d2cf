"""A program that runs in step with the sampling rate is read as truly as any other."""

import json

import pytest

from harness import Daemon
from shares import assert_share

RATE = 2477


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    with Daemon(binaries, public, "--frequency", RATE, "--history", "no") as running:
        yield running


@pytest.mark.parametrize("ratio", [1, 2, 3, 8, 1 / 2, 1 / 3, 2 / 3], ids="{:.2f}".format)
def test_half_and_half(daemon, programs, scratch, ratio):
    daemon.run("record", "-F", RATE, "-o", scratch / "profile", programs("periodic.c"), RATE * ratio, 0.35)
    recorded = json.loads(daemon.binaries.run("dump", "--json", "-i", scratch / "profile").stdout)
    window = daemon.dump("--pid", recorded["processes"][0]["pid"])

    for what, dump in (("recording", recorded), ("window", window)):
        first, second = (sum(stack["count"] for stack in dump["stacks"] if half in stack["user_syms"])
                         for half in ("first_half", "second_half"))
        assert_share(first, first + second, 0.5, what=what)
