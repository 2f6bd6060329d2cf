"""How soon the daemon answers: after its start, with a full window, and at each refresh of a viewer."""

import statistics
import time

from measure import WORKLOADS, Bench, cpu_seconds, run_for_cost, running

RUNS = 9
REFRESHES = 10


def milliseconds(action):
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def first_answer_ms(bench):
    daemon = bench.daemon()
    try:
        return milliseconds(lambda: (daemon.start(), daemon.call("profile")))
    finally:
        daemon.stop()


def refresh_ms(daemon):
    """The daemon's time for what a viewer gets each second, once the samples of that second have been kept."""
    query, costs = {"last_ns": 10**9, "step_ns": 10**9, "detail": ["cpu"], "compact": True}, []
    with daemon.connect() as connection:
        for _ in range(REFRESHES):
            time.sleep(1)
            connection.call("profile", last_ns=1)
            before = cpu_seconds(daemon)
            connection.call("profile", **query)
            costs.append(1000 * (cpu_seconds(daemon) - before))
    return statistics.median(costs)


def viewed_second_ms(daemon):
    """All of the daemon's time in a second with a viewer attached, so sampling and history are in it."""
    with daemon.connect() as connection:
        connection.call("subscribe", step_ns=10**9, detail=["cpu"], compact=True)
        before = cpu_seconds(daemon)
        for _ in range(REFRESHES):
            connection.receive()
        return 1000 * (cpu_seconds(daemon) - before) / REFRESHES


def main():
    bench = Bench()
    print(f"start to first answer: {statistics.median(first_answer_ms(bench) for _ in range(RUNS)):.0f} ms")
    for workload, commands in WORKLOADS.items():
        with bench.daemon() as daemon:
            with running(*commands):
                time.sleep(60 - 2 * REFRESHES)
                refresh, second = refresh_ms(daemon), viewed_second_ms(daemon)
            dump = [bench.binaries.client, "--socket", daemon.socket, "dump", "--json"]
            dump_ms = statistics.median(milliseconds(lambda: run_for_cost(dump)) for _ in range(RUNS))
            size = len(daemon.run("dump", "--json").stdout) / 2**20
        print(f"{workload}: dump --json of a full window {dump_ms:.0f} ms ({size:.1f} MiB), "
              f"a refresh {refresh:.1f} ms, a whole second with a viewer {second:.1f} ms")


if __name__ == "__main__":
    main()
