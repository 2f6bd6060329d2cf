"""Several files and hosts at once."""

import json
import os
import re
import shlex
import subprocess

import pytest
from pytest import approx

from harness import Daemon, run_to_end, wait_until
from synthetic import SECOND, Synthetic
from terminal import Terminal

# In place of ssh, which test_connection.py has: a host is the socket of its name. While there is a folder "together",
# neither "a" nor "b" answers before both have been asked.
SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
cd "$(dirname "$0")"
[ "$2" = silent ] && exec cat 3>&1 >/dev/null
if [ -d together ]; then
    touch "together/$2"
    until [ -e together/a ] && [ -e together/b ]; do sleep 0.02; done
fi
exec "$CLIENT" bridge --socket "$2"
"""


def machine(name, hz=100, build="", seconds=range(10), **work):
    """For each function, this many seconds of CPU time in a process with the PID 100."""
    profile = Synthetic(seconds, pressure_io_ns=SECOND // 4)
    profile.header["host"] = name
    event = profile.row("events", name="cpu-clock", unit="nanoseconds", frequency=hz, period=0), SECOND // hz
    profile.event = lambda name=None: event
    row = profile.row
    profile.row = lambda table, **cells: row(table, **cells, **({"build_id": build} if table == "modules" else {}))
    for function, cpu_seconds in work.items():
        profile.add(cpu_seconds * hz, ["main", function], second=seconds[1])
    return profile


@pytest.fixture
def files(scratch):
    """Three hosts with different rates and builds. web3 alone spends time in `spin`."""
    machines = [machine("web1", serve=4), machine("web2", 25, "b2", serve=4),
                machine("web3", 200, "b3", serve=4, spin=6)]
    return [word for i, profile in enumerate(machines) for word in ("-i", profile.save(scratch / f"{i}.cpuprof"))]


def cores(found, key):
    return {row[key]: row["cores"] for row in found["rows"]}


def test_files_add_up_by_time_whatever_their_rates_and_builds(binaries, files, scratch):
    def run(*args):
        return json.loads(binaries.run(*args, "--json", "--strict").stdout)

    assert cores(run("report", *files, "--sort", "host"), "host") == approx({"web1": 0.4, "web2": 0.4, "web3": 1})
    assert cores(run("report", *files, "--sort", "sym"), "sym") == approx({"serve": 1.2, "spin": 0.6})
    assert [(row["cores"], row["covered_seconds"]) for row in run("report", *files, "--every", "5s")["rows"]] == \
        [(approx(3.6), 5), (0, 5)]

    found = run("dump", *files)
    assert [host["host"] for host in found["hosts"]] == ["web1", "web2", "web3"]
    assert found["window"]["covered_seconds"] == 10 and found["samples"]["user"] == 400 + 100 + 2000
    assert found["system"]["pressure_percent"]["io"] == 25
    assert {row["host"]: row["user"] for row in found["processes"]} == {"web1": 400, "web2": 100, "web3": 2000}
    assert [(row["symbol"], row["self"]) for row in found["symbols"]] == [("serve", 1300), ("spin", 1200), ("main", 0)]
    assert binaries.run("dump", "--folded", *files).stdout == "app;main;serve 2400\napp;main;spin 1200\n"
    assert binaries.run("script", *files).stdout.count("cpu-clock") == 2500

    binaries.run("dump", *files, "-o", scratch / "sum.cpuprof")
    for sources in (files, ["-i", scratch / "sum.cpuprof"]):
        chosen = run("report", *sources, "--sort", "host", "--hosts", "web[1]", "--hosts", "WEB3")
        assert cores(chosen, "host") == approx({"web1": 0.4, "web3": 1})
    result = binaries.run("report", *files, "--hosts", "db*", "--strict", status=1)
    assert "no host has that name" in result.stderr and "1970" not in result.stdout
    for option in ("--host", "--hosts"):
        assert "no commas" in binaries.run("report", *files, option, "web1,web2", status=2).stderr


def test_top_sums_files(binaries, files):
    threads = binaries.run("top", *files).stdout
    assert "on 3 hosts" in threads
    assert {host: percent for percent, host in re.findall(r"^ *([\d.]+) .* (web\d) +100 ", threads, re.M)} == \
        {"web1": "40.0", "web2": "40.0", "web3": "100.0"}
    assert re.search(r"120\.0 .* serve", binaries.run("top", *files, "--view", "symbols").stdout)


@pytest.mark.parametrize("sides", [["web3"], ["others", "web3"], ["web[12]", "others"], ["web2", "web3"]])
def test_diff_compares_a_host_with_the_mean_of_the_others(binaries, files, sides):
    found = json.loads(binaries.run("diff", "--json", *files, *sides).stdout)
    changes = {row["symbol"]: (row["before"], row["after"], row["significant"]) for row in found["symbols"]}
    assert changes["serve"] == (approx(0.4), approx(0.4), False) and changes["spin"] == (0, approx(0.6), True)
    assert "names no host" in binaries.run("diff", *files, "db1", status=1).stderr


def test_why_explains_each_host(binaries, scratch):
    files = []
    for name, busy in [("web1", 1), ("web2", 100)]:
        profile = machine(name).idle(1, cpu=1)
        for second in range(10):
            profile.add(busy, ["main", "spin"], second=second).idle(100 - busy, second)
        files += ["-i", profile.save(scratch / name)]
    findings = json.loads(binaries.run("why", "--json", *files).stdout)["findings"]
    [hog] = [finding for finding in findings if finding["code"] == "cpu-hog"]
    assert (hog["host"], hog["function"]) == ("web2", "spin") and hog["summary"].startswith("web2: ")
    assert "on web2" in binaries.run(*shlex.split(hog["next"])[1:]).stdout
    assert "\nwhy: " in binaries.run("top", *files, "--hosts", "web2").stdout
    assert "\nwhy: " not in binaries.run("top", *files).stdout, "a finding is about one machine"


def test_one_host_at_two_times_and_twice_at_one(binaries, scratch):
    early = machine("db1", serve=4).save(scratch / "early")
    late = machine("db1", seconds=range(100, 110), serve=8).save(scratch / "late")
    for other, expected, codes in [(late, 0.6, []), (early, 0.8, ["overlap"])]:
        found = json.loads(binaries.run("report", "-i", early, "-i", other, "-s", "host", "--json", "--strict").stdout)
        assert cores(found, "host") == approx({"db1": expected})
        assert [warning["code"] for warning in found["warnings"]] == codes


def test_a_gap_in_one_host_is_not_hidden_by_the_others(binaries, files, scratch):
    holed = machine("web4", serve=1)
    del holed.entries["spans"][3:8]
    result = binaries.run("report", *files, "-i", holed.save(scratch / "holed"), "--strict", status=1)
    assert "holed: 5.0 s of its 10.0 s were not sampled" in result.stderr


def test_no_repeated_option_is_dropped_without_a_word(binaries, files):
    result = binaries.run("--socket", "x", "report", *files[:2], "--socket", "y", "--last", "5s", "--last", "9s",
                          "--limit", 1, "--limit", 1, "--sort", "pid", "--sort", "sym", "--pid", 100, "--pid", 7)
    assert re.findall(r"--(\w+) takes one value, so '(\w+)' replaces '(\w+)'", result.stderr) == \
        [("socket", "y", "x"), ("last", "9s", "5s")]
    for command in (["status"], ["doctor"], ["list"], ["record", "--duration", 1], ["stat", "--duration", 1]):
        assert "one --host" in binaries.run("--host", "a", *command, "--host", "b", status=2).stderr


class Pair:
    """The hosts "a" and "b": daemons that call themselves web1 and web2, and sample this machine at two rates."""

    def __init__(self, binaries, folder, daemons):
        self.binaries, self.folder, self.daemons = binaries, folder, daemons
        self.env = {"PATH": f"{folder}:{os.defpath}", "CLIENT": str(binaries.client)}
        (folder / "ssh").write_text(SSH)
        (folder / "ssh").chmod(0o755)
        for name, daemon in zip(("a", "b", "twin"), daemons + daemons):
            (folder / name).symlink_to(daemon.socket)

    def run(self, *args, **options):
        return self.binaries.run("--host", "a", "--timeout", 60, args[0], "--host", "b", *args[1:],
                                 env={**os.environ, **self.env}, stdin=subprocess.DEVNULL, **options)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)


@pytest.fixture(scope="module")
def pair(root, binaries, public):
    def named(name, frequency):
        prefix = ["unshare", "--uts", "sh", "-c", f'hostname {name} && exec "$@"', "sh"]
        return Daemon(binaries, public, "--frequency", frequency, "--history", "no", "--window", "10m", prefix=prefix)

    (public / "hosts").mkdir()
    with named("web1", 499) as first, named("web2", 199) as second:
        yield Pair(binaries, public / "hosts", [first, second])


@pytest.fixture(scope="module")
def spin(pair, programs):
    return run_to_end([programs("spin.c"), 0.3])


def test_hosts_are_asked_at_once_and_summed(pair, spin):
    own = [daemon.dump("--pid", spin)["samples"] for daemon in pair.daemons]
    expected = {name: counts["user"] + counts["kernel"] for name, counts in zip(("web1", "web2"), own)}
    (pair.folder / "together").mkdir()
    found = pair.json("report", "--pid", spin, "--sort", "host")
    assert {row["host"]: row["samples"] for row in found["rows"]} == expected

    for glob in ("web2", "b"):
        found = pair.json("dump", "--pid", spin, "--hosts", glob)
        assert found["host"] == "web2" and found["samples"]["total"] == expected["web2"]
    found = pair.json("report", "--pid", spin, "--sort", "host", "--host", "twin")
    assert {row["host"] for row in found["rows"]} == {"a", "twin", "web2"}
    assert "on 2 hosts" in (text := pair.run("top", "--pid", spin).stdout) and "web1" in text and "web2" in text


def test_memory_tells_hosts_apart(pair, spawn):
    holder = spawn(["dd", "if=/dev/zero", "bs=32M", "count=1"], stdout=subprocess.PIPE)
    holder.stdout.read(1)
    row = rf"(web\d) +{holder.pid} dd"

    def hosts():
        return sorted(found["host"] for found in pair.json("memory", "--process", "dd")["processes"])

    wait_until(lambda: hosts() == ["web1", "web2"], "both to have read its size")
    argv = [pair.binaries.client, "top", "--host", "a", "--host", "b", "--view", "memory", "--process", "dd"]
    with Terminal([*argv, "--timeout", 60], width=160, env=pair.env) as terminal:
        terminal.wait(r"web1 +\d+ dd", r"web2 +\d+ dd")
        terminal.press("Enter")
        assert len(set(re.findall(row, terminal.wait("First touched", row)))) == 1
        terminal.quit()


def test_a_host_that_does_not_answer_is_named_and_fails_strict(pair, spin):
    found = pair.json("report", "--host", "down", "--pid", spin, "--sort", "host")
    [warning] = [warning for warning in found["warnings"] if warning["code"] == "host-lost"]
    assert len(found["rows"]) == 2 and re.match("down: .*no daemon is running", warning["message"])
    for command in ("report", "top"):
        assert "host-lost: down:" in pair.run(command, "--host", "down", "--strict", status=1).stderr

    result = pair.binaries.run("report", "--host", "silent", "--host", "down", "--timeout", 0.2,
                               env={**os.environ, **pair.env}, status=1)
    assert "silent: timed out" in result.stderr and "down: " in result.stderr


@pytest.mark.matrix
def test_top_follows_hosts_that_go_and_come_back(pair, programs, spawn):
    spinner = spawn([programs("spin.c"), 120, "busy"])
    argv = [pair.binaries.client, "top", "--host", "a", "--host", "b", "--pid", spinner.pid,
            "--delay", 0.2, "--last", 2]
    with Terminal(argv, width=160, env=pair.env) as terminal:
        terminal.wait("web1 .* busy", "web2 .* busy")
        pair.daemons[1].stop()
        terminal.wait("web1 .* busy", "host-lost: b: ", absent="web2 .* busy")
        pair.daemons[1].start()
        terminal.wait("web1 .* busy", "web2 .* busy", absent="host-lost")
        terminal.quit()


@pytest.mark.matrix
def test_waits_are_traced_on_every_host(pair, spawn):
    sleeper = spawn(["sleep", 600])
    wait_until(lambda: " (sleep) S " in open(f"/proc/{sleeper.pid}/stat").read(), "it to sleep")
    found = pair.json("offcpu", "--pid", sleeper.pid, "--duration", 2)
    assert sorted(row["host"] for row in found["stacks"]) == ["web1", "web2"]
