"""`dump --firefox`, as the Firefox Profiler's own command-line tool reads it."""

import json
import os
import subprocess

import pytest

from harness import PATIENCE_SECONDS, ROOT
from synthetic import Synthetic, shop

READER = ROOT / "build/profiler-cli/profiler-cli.js"


@pytest.fixture
def read(root, binaries, scratch):
    """Returns the reader's answers to some commands. It has no network, and its server ends with its namespace."""
    if not READER.exists():
        pytest.skip("./dev test fetches the Firefox Profiler's reader")

    def ask(profile, *commands):
        binaries.run("dump", "-i", profile.save(scratch / "saved"), "-o", scratch / "a.firefox.json")
        steps = [f'node "$0" {command} --json; printf "\\0"' for command in commands]
        # Its command "load" would give the server only half a second to start.
        script = ['(node "$0" --daemon "$PWD/a.firefox.json" --session one >&2 &)',
                  'until grep -Eqs "loaded successfully|Failed to load" one.log; do sleep 0.05; done', *steps]
        output = subprocess.run(["unshare", "--net", "--pid", "--kill-child", "sh", "-ec", "; ".join(script), READER],
                                cwd=scratch, stdout=subprocess.PIPE, check=True, timeout=PATIENCE_SECONDS,
                                env={**os.environ, "PROFILER_CLI_SESSION_DIR": str(scratch),
                                     "PROFILER_CLI_NO_SYMBOLICATE": "1"}).stdout
        return [json.loads(answer) for answer in output.split(b"\0")[:-1]]

    return ask


def totals(samples):
    return {row["name"]: row["totalSamples"] for row in samples["topFunctionsByTotal"]}


def test_threads_stacks_categories_and_times(read):
    threads, whole, _, late = read(shop(), "thread list", "thread samples --thread t-0", "zoom push 6.5,7.5",
                                   "thread samples --thread t-0")
    assert {(row["processName"], row["pid"], row["name"], row["tid"]) for row in threads["threads"]} == {
        ("app", "100", "app", 100), ("app", "100", "loader", 101), ("postgres", "200", "postgres", 200)}
    assert all(row["cpuMs"] > 0 for row in threads["threads"])
    assert totals(whole) == {"app!main": 600, "app!serve": 450, "app!parse": 400, "app!walk": 150, "libc.so.6!read": 50,
                             "[kernel]!do_syscall_64": 50, "[kernel]!vfs_read": 50}
    categories = whole["categoryBreakdown"]["categories"]
    assert {row["name"]: row["samples"] for row in categories} == {"User": 550, "Kernel": 50}
    assert totals(late)["app!main"] == totals(late)["[kernel]!vfs_read"] == 50


def test_bytes_are_weights(read):
    (samples,) = read(Synthetic().add(3, ["main", b'"\xff'], event="malloc"), "thread samples --thread t-0")
    assert samples["weightType"] == "bytes" and totals(samples) == {"app!main": 3 * 4096, 'app!"\ufffd': 3 * 4096}
