"""soak.py BUILD_DIR [MINUTES]: half an hour of churn. It fails if a resource grows, or a sample goes missing."""

import os
import random
import shlex
import signal
import statistics
import sys
import time

from measure import Bench, bpf_maps, family, memory_mib, running
from clickhouse import ClickHouse
from harness import ALICE, BOB, rows
from runtimes import RUNTIMES, chain

GROWTH_ALLOWED = 1.15

NEW_BINARIES = """
cd {folder}; i=0
while :; do
    i=$((i + 1))
    echo "void f$i(void) {{ for (volatile int i = 0; i < 3e7; i++); }} int main() {{ f$i(); }}" | cc -g -x c -o p$i -
    ./p$i; rm p$i
done"""

# A new process every few seconds, each compiling functions all its life.
JIT_CHURN = """
cd {folder}
while :; do
    node --perf-basic-prof --logfile=/dev/null --no-logfile-per-isolate -e '
        for (let i = 0, end = Date.now() + 5000; Date.now() < end; i++)
            new Function("n", `let s = ${{i}}; while (n--) s += n % 7; return s`)(1e6);
        require("fs").unlinkSync(`/tmp/perf-${{process.pid}}.map`)'
done"""

# It grows to 200 MiB, and then does nothing but take and give back pages.
MEMORY_CHURN = """/usr/bin/python3 -c '
import collections, time
held = collections.deque(maxlen=200)
while True:
    held.append(bytearray(b"x" * 2**20))
    time.sleep(0.05)'"""


def each_runtime(bench):
    return f"while :; do {'; '.join(shlex.join(map(str, [*chain(name, bench.folder), 50])) for name in RUNTIMES)}; done"


def visit(daemon, chance):
    """A client that reads, or that leaves in the middle."""
    with daemon.connect(chance.choice([None, ALICE, BOB])) as connection:
        method, params = chance.choice([
            ("status", {}), ("profile", {"last_ns": 5 * 10**9, "detail": ["lines"]}), ("profile", {}),
            ("profile", {"last_ns": 300 * 10**9}), ("subscribe", {"interval_ns": 10**8, "last_ns": 10**9})])
        connection.send(method, **params)
        for _ in range(chance.randrange(4 if method == "subscribe" else 2)):
            assert "error" not in connection.receive()


def use_memory_commands(daemon):
    daemon.run("memory", "--last", "5m")
    daemon.run("why")
    for probes in [], ["--no-preload"]:
        daemon.run("heap", *probes, "--", "perl", "-e", "push @kept, 'x' x 1000 for 1 .. 20000", uid=ALICE)


def account(daemon):
    """The window's samples that are shown as work, shown as idle, lost, and due."""
    profile = daemon.call("profile")
    cpus, [span] = rows(profile, "cpus"), rows(profile, "spans")
    return (sum(sample["count"] for sample in rows(profile, "samples")), sum(cpu["idle"] for cpu in cpus),
            sum(count for name, count in span.items() if name.startswith("lost_")),
            round(len(cpus) * 99 * span["covered_ns"] / 1e9))


def resources(daemon, push):
    descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in (*family(daemon.process.pid), push.pid))
    return (memory_mib(daemon, "VmRSS"), descriptors, sum(size for _, size in bpf_maps(daemon).values()) / 2**20,
            int(open(f"/proc/{push.pid}/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20)


def main():
    bench, chance = Bench(), random.Random(1)
    minutes = int(sys.argv[2]) if len(sys.argv) > 2 else 30
    loads = ["while :; do /bin/true; done", NEW_BINARIES.format(folder=bench.folder),
             JIT_CHURN.format(folder=bench.folder), [bench.programs("crowd.c"), 1, 5000, 12], MEMORY_CHURN,
             each_runtime(bench)]
    readings = []

    print("minute   MiB  descriptors  BPF MiB  push MiB    work   idle   lost    due")
    with running(*(["nice", "-19", *(["sh", "-c", load] if isinstance(load, str) else load)] for load in loads)), \
            bench.daemon() as daemon, ClickHouse(bench.folder / "clickhouse") as store, \
            running([bench.binaries.client, "--socket", daemon.socket, "push", "--clickhouse", store.url]) as (push,):
        start = time.monotonic()
        for minute in range(1, minutes + 1):
            if minute % 5 == 0:
                os.kill(daemon.call("status")["resolver"]["pid"], signal.SIGKILL)
            use_memory_commands(daemon)
            while time.monotonic() < start + 60 * minute:
                visit(daemon, chance)
                time.sleep(0.5)
            readings.append(resources(daemon, push))
            work, idle, lost, due = account(daemon)
            print("{:6} {:5.1f} {:12} {:8.1f} {:9.1f} {:7} {:6} {:6} {:6}".format(
                minute, *readings[-1], work, idle, lost, due), flush=True)
            # The load leaves no CPU idle, so a sample that went missing would show there.
            assert 0.97 * due < work + lost < 1.01 * due
            assert push.poll() is None

    third = len(readings) // 3
    for index, name in enumerate(("memory", "descriptors", "BPF maps", "the memory of push")):
        early, late = (statistics.mean(reading[index] for reading in part)
                       for part in (readings[third:2 * third], readings[-third:]))
        print(f"{name}: {early:.1f} in the middle third, {late:.1f} in the last")
        assert late <= GROWTH_ALLOWED * early


if __name__ == "__main__":
    main()
