"""fleet.py BUILD_DIR [store | push]: an hour of 1,000 hosts in one ClickHouse, and what pushing costs a host.

Ten hosts get a made-up history, which real daemons roll up and a real push sends. The server then copies each to a
hundred hosts, with other names, batches and threads. Of the samples it copies only the periods that a query of the
hour reads: the others are skipped by the table's key, and would take most of the time."""

import itertools
import random
import statistics
import struct
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

import msgpack

from measure import WORKLOADS, Bench, cpu_seconds, running
from clickhouse import ClickHouse
from harness import wait_until
from synthetic import SECOND, compress

HOSTS, MODELS, SERVICES = 1000, 10, 5
FUNCTIONS, STACKS = 1500, 6000  # of each service
SAMPLES = 500  # in ten seconds: half a core
RUNS = 3


def table(rows):
    return {"columns": list(rows[0]), "rows": [list(row.values()) for row in rows]}


def service_stacks(service):
    """Call paths of 10 to 40 frames, innermost first, each of which branches off an earlier one."""
    draw = random.Random(service)
    stacks = [tuple(range(1, 11))]
    while len(stacks) < STACKS:
        callers = draw.choice(stacks)[draw.randrange(4):][-36:]
        stacks.append((*draw.choices(range(1, FUNCTIONS + 1), k=draw.randint(max(1, 10 - len(callers)), 4)), *callers))
    return stacks


def write_history(daemon, model, start):
    """The cost of a stack falls with its rank, as Zipf has it."""
    service, draw = model % SERVICES, random.Random(model)
    stacks, weights = service_stacks(service), list(itertools.accumulate(rank**-1.2 for rank in range(1, STACKS + 1)))
    strings = ["", "cpu-clock", "nanoseconds", f"app{service}", f"app{service}.service", f"/usr/bin/app{service}",
               *(f"app{service}::Handler{n % 97}::process_request_{n}" for n in range(FUNCTIONS))]
    shared = {
        "host": "model", "strings": strings, "detail": [],
        "modules": table([{"name": 0, "path": 0}, {"name": 3, "path": 5}]),
        "symbols": table([{"name": n and n + 5, "module": n and 1} for n in range(FUNCTIONS + 1)]),
        "frames": table([{"symbol": n} for n in range(FUNCTIONS + 1)]),
        "processes": table([{"pid": 0, "name": 0, "unit": 0}, {"pid": 900 + model, "name": 3, "unit": 4}]),
        "threads": table([{"process": 0, "comm": 0}, {"process": 1, "comm": 3}]),
        "events": table([{"name": 0, "unit": 0, "frequency": 0}, {"name": 1, "unit": 2, "frequency": 99}]),
    }
    (daemon.state / "history").mkdir(parents=True)
    for number in range(1, 361):
        since, until = ((start + 10 * n) * SECOND for n in (number - 1, number))
        counts = Counter(draw.choices(stacks, cum_weights=weights, k=SAMPLES))
        full = compress(msgpack.packb(shared | {
            "start_ns": since, "end_ns": until, "stacks": [(), *counts],
            "spans": table([{"start_ns": since, "end_ns": until, "covered_ns": until - since}]),
            "cpus": table([{"time_ns": since, "event": 1, "cpu": cpu, "user": SAMPLES // 4, "idle": 990 - SAMPLES // 4}
                           for cpu in range(4)]),
            "samples": table([{"time_ns": since, "event": 1, "thread": 1, "user_stack": stack, "cpu": 2**32 - 1,
                               "count": count, "value": count * SECOND // 99}
                              for stack, count in enumerate(counts.values(), 1)])}))
        path = daemon.state / f"history/10s-{number:010}-{number:010}-{since}-{until}.slice"
        path.write_bytes(b"CPUPHIST" + struct.pack("<3I", 1, 0, len(full)) + full)


def stored_bytes(store):
    return {name: int(size) for name, size in store.sql(
        "SELECT table, sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'cpuprof' GROUP BY table")}


def copy_hosts(store, name, where=""):
    changed = {"host": "concat(host, '-', toString(n))", "process_host": "concat(process_host, '-', toString(n))",
               **{key: f"intHash64({key} + n)" for key in ("batch", "thread", "id")}}
    columns = ", ".join(changed.get(row[0], row[0]) for row in store.sql(f"DESCRIBE cpuprof.{name}"))
    store.sql(f"CREATE TABLE default.{name} ENGINE = Memory AS SELECT * FROM cpuprof.{name} {where}")
    copies = f"default.{name} ARRAY JOIN arrayMap(i -> i + 1, range({HOSTS // MODELS - 1})) AS n"
    store.sql(f"INSERT INTO cpuprof.{name} SELECT {columns} FROM (SELECT *, n FROM {copies}) "
              "SETTINGS max_block_size = 8192")


def fill(bench, store):
    """Returns the start of the hour."""
    start = int(time.time()) // 10 * 10 - 3600
    with ExitStack() as stack:
        daemons = [bench.daemon("--frequency", 1, "--memory-stacks", "no") for _ in range(MODELS)]
        for model, daemon in enumerate(daemons):
            write_history(daemon, model, start)
            stack.enter_context(daemon)
        for model, daemon in enumerate(daemons):
            wait_until(lambda: len(list(daemon.state.glob("history/10m-*"))) >= 5, "history to be rolled up")
            daemon.run("push", "--clickhouse", store.url, "--once", "--name", f"model{model}")
    for name in stored_bytes(store):
        store.sql(f"OPTIMIZE TABLE cpuprof.{name} FINAL")
    sizes = stored_bytes(store)

    copy_hosts(store, "threads", "WHERE process_host != ''")
    copy_hosts(store, "slices")
    ends = (f"seconds = {seconds} AND (time < {start // longer * longer + longer} OR "
            f"time >= {(start + 3600) // longer * longer})" for seconds, longer in ((10, 60), (60, 600)))
    copy_hosts(store, "samples", f"WHERE seconds >= 600 OR {' OR '.join(ends)}")
    wait_until(lambda: not store.sql("SELECT 1 FROM system.merges"), "the merges to end", seconds=600)

    rows, stacks = (int(store.sql(f"SELECT count() FROM cpuprof.{name}")[0][0]) for name in ("samples", "stacks"))
    names = sum(sizes.pop(name) for name in ("stacks", "frames"))
    print(f"{HOSTS} hosts, {rows:,} rows of samples, {stacks:,} stacks. Measured before the copying, a host takes "
          f"{sum(sizes.values()) * 24 / MODELS / 1e6:.1f} MB a day, and all stacks and names {names / 1e6:.1f} MB.\n")
    return start


def time_queries(bench, store, start):
    print("| Over the hour | Time |\n|---|---|", flush=True)
    for options in "report", "report --unit app1", "report --sort host", "report --sym *_77", "report --every 10m":
        def once():
            began = time.monotonic()
            text = bench.binaries.run("--fleet", store.url, "--timeout", 60, *options.split(), "--limit", 40,
                                      "--since", f"@{start}", "--until", f"@{start + 3600}").stdout
            assert f"on {HOSTS} hosts" in text and "%" in text, text
            return time.monotonic() - began

        print(f"| `{options}` | {statistics.median(once() for _ in range(RUNS)):.2f} s |", flush=True)


def bench_store(bench, store):
    time_queries(bench, store, fill(bench, store))


def bench_push(bench, store, seconds=60):
    def own_seconds(process):
        return int(open(f"/proc/{process.pid}/schedstat").read().split()[0]) / SECOND

    print("\n| Share of a core, on `steady` | `push` | The daemon that it asks | Another beside it | ClickHouse |\n"
          "|---|---|---|---|---|")
    with bench.daemon() as asked, bench.daemon() as other, running(*WORKLOADS["steady"]):
        argv = [bench.binaries.client, "--socket", asked.socket, "push", "--clickhouse", store.url]
        with subprocess.Popen(argv) as push:
            time.sleep(12)
            before = own_seconds(push), cpu_seconds(asked), cpu_seconds(other), cpu_seconds(store)
            time.sleep(seconds)
            after = own_seconds(push), cpu_seconds(asked), cpu_seconds(other), cpu_seconds(store)
            push.terminate()
    print("| |", " | ".join(f"{(end - begin) / seconds:.3%}" for begin, end in zip(before, after)), "|")


def main():
    bench = Bench()
    for name in sys.argv[2:] or ("store", "push"):
        with ClickHouse(bench.folder / name) as store:
            {"store": bench_store, "push": bench_push}[name](bench, store)


if __name__ == "__main__":
    main()
