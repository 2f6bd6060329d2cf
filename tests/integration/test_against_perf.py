"""The same workloads under the real perf. Where it can, perf watches the very run that cpuprof does."""

import json
import re
import subprocess

import pytest

from shares import assert_share

OURS = "profile.cpuprof"


def perf(*args, folder):
    return subprocess.run(["perf", *map(str, args)], check=True, capture_output=True, text=True, cwd=folder,
                          env={"PATH": "/usr/bin:/bin", "HOME": str(folder)})


def assert_alike(ours, theirs):
    """Counts of samples, by place. If the two profiles agree, ours has the same share of the samples of each place."""
    share = sum(ours.values()) / (sum(ours.values()) + sum(theirs.values()))
    for place in ours:
        assert_share(ours[place], ours[place] + theirs[place], share, within=0.04, what=f"{ours}, {theirs}")


@pytest.fixture(scope="module")
def folder(daemon, programs, tmp_path_factory):
    """With profile.cpuprof and perf.data of one run. The two rates do not fall in step."""
    path = tmp_path_factory.mktemp("perf")
    ours = [daemon.binaries.client, "--socket", daemon.socket, "--timeout", 60, "record", "-F", 9973]
    perf("record", "-No", "perf.data", "-e", "cpu-clock", "-F", 7993, *ours, programs("loops.c", "-g"), 2.2,
         folder=path)
    return path


def test_page_faults_within_2_percent(daemon, programs, tmp_path):
    command = [programs("grow.c"), 32]
    theirs = int(perf("stat", "-x,", "-e", "page-faults", *command, folder=tmp_path).stderr.split(",")[0])
    (ours,) = daemon.json("stat", "--json", "-e", "page-faults", *command)["counters"]
    assert theirs > 500 and ours["value"] == pytest.approx(theirs, rel=0.02)


def test_same_shares(binaries, folder):
    text = perf("report", "-i", "perf.data", "--stdio", "--comm", "loops", "--fields", "sample,sym",
                folder=folder).stdout
    theirs = {name: int(count) for count, name in re.findall(r"(\d+) +\[\.\] (two_loops|one_loop)", text)}
    rows = json.loads(binaries.run("report", "--json", "--sort", "sym", "-i", folder / OURS).stdout)["rows"]
    assert {row["sym"] for row in rows[:2]} == set(theirs)
    assert_alike({row["sym"]: row["samples"] for row in rows[:2]}, theirs)


def test_same_hottest_loop(binaries, folder):
    text = perf("annotate", "-i", "perf.data", "--stdio", "--no-source", "--show-nr-samples", "-s", "two_loops",
                folder=folder).stdout
    theirs = {int(address, 16): int(count) for count, address in re.findall(r"^ +(\d+) +: +(\w+):", text, re.M)}
    ours = json.loads(binaries.run("annotate", "--json", "-i", folder / OURS, "two_loops").stdout)

    loop = [row["address"] for row in ours["instructions"] if row["line"] == ours["lines"][0]["line"]]
    assert max(theirs, key=theirs.get) in loop

    def by_loop(counts):
        return {inside: sum(counts[at] for at in counts if (at in loop) == inside) for inside in (True, False)}

    assert_alike(by_loop({row["address"]: row["samples"] for row in ours["instructions"]}), by_loop(theirs))


def test_recording_is_50_times_smaller(daemon, programs, tmp_path):
    command = [programs("loops.c", "-g"), 0.5]
    perf("record", "-No", "perf.data", "-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf", *command, folder=tmp_path)
    daemon.run("record", "-F", 999, *command, cwd=tmp_path)
    assert (tmp_path / "perf.data").stat().st_size > 50 * (tmp_path / OURS).stat().st_size
