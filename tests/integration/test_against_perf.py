"""The same workloads under the real perf. Where it can, perf watches the very run that cpuprof does."""

import json
import re
import subprocess

import pytest

OURS = "profile.cpuprof"


def perf(*args, folder):
    return subprocess.run(["perf", *map(str, args)], check=True, capture_output=True, text=True, cwd=folder,
                          env={"PATH": "/usr/bin:/bin", "HOME": str(folder)})


@pytest.fixture(scope="module")
def folder(daemon, programs, tmp_path_factory):
    """With profile.cpuprof and perf.data of one run. The two rates do not fall in step."""
    path = tmp_path_factory.mktemp("perf")
    ours = [daemon.binaries.client, "--socket", daemon.socket, "--timeout", 60, "record", "-F", 4999]
    perf("record", "-No", "perf.data", "-e", "cpu-clock", "-F", 3989, *ours, programs("loops.c", "-g"), 1.5,
         folder=path)
    return path


def test_page_faults_within_2_percent(daemon, programs, tmp_path):
    command = [programs("grow.c"), 32]
    theirs = int(perf("stat", "-x,", "-e", "page-faults", *command, folder=tmp_path).stderr.split(",")[0])
    (ours,) = daemon.json("stat", "--json", "-e", "page-faults", *command)["counters"]
    assert theirs > 500 and ours["value"] == pytest.approx(theirs, rel=0.02)


def test_shares_within_3_points(binaries, folder):
    text = perf("report", "-i", "perf.data", "--stdio", "--comm", "loops", "--percentage", "relative",
                "--sort", "sym", folder=folder).stdout
    theirs = {name: float(share) for share, name in re.findall(r"([\d.]+)% +\[.\] (\w+)", text)}
    rows = json.loads(binaries.run("report", "--json", "--sort", "sym", "-i", folder / OURS).stdout)["rows"]
    ours = {row["sym"]: row["percent"] for row in rows}
    for function in ("two_loops", "one_loop"):
        assert theirs[function] > 20 and ours[function] == pytest.approx(theirs[function], abs=3)


def test_same_hottest_loop(binaries, folder):
    text = perf("annotate", "-i", "perf.data", "--stdio", "--no-source", "-s", "two_loops", folder=folder).stdout
    theirs = {int(address, 16): float(share) for share, address in re.findall(r"^ +([\d.]+) +: +(\w+):", text, re.M)}
    ours = json.loads(binaries.run("annotate", "--json", "-i", folder / OURS, "two_loops").stdout)

    loop = [row["address"] for row in ours["instructions"] if row["line"] == ours["lines"][0]["line"]]
    assert max(theirs, key=theirs.get) in loop
    assert sum(theirs[address] for address in loop) == pytest.approx(ours["lines"][0]["percent"], abs=5)


def test_recording_is_50_times_smaller(daemon, programs, tmp_path):
    command = [programs("loops.c", "-g"), 0.5]
    perf("record", "-No", "perf.data", "-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf", *command, folder=tmp_path)
    daemon.run("record", "-F", 999, *command, cwd=tmp_path)
    assert (tmp_path / "perf.data").stat().st_size > 50 * (tmp_path / OURS).stat().st_size
