"""How long `status` takes for one user while another runs the heaviest queries without pause."""

import multiprocessing
import statistics
import time

from measure import Bench, running

from harness import ALICE, BOB, rows  # measure has put it on the path

SECONDS = 20
EVERYTHING = ["cpu", "time", "lines", "addresses"]


def flood(daemon, method, params):
    while True:
        with daemon.connect(ALICE) as connection:
            connection.send(method, **params)
            connection.socket.shutdown(1)
            while method == "profile" and connection.socket.recv(1 << 20):
                pass
            connection.socket.recv(1 << 20)


def measure(daemon, label, *requests):
    flooders = [multiprocessing.Process(target=flood, args=(daemon, *request)) for request in requests]
    times, start_ns = [], time.time_ns()
    for flooder in flooders:
        flooder.start()
    with daemon.connect(BOB) as connection:
        while time.time_ns() < start_ns + SECONDS * 10**9:
            before = time.perf_counter()
            connection.call("status")
            times.append(1000 * (time.perf_counter() - before))
            time.sleep(0.005)
    for flooder in flooders:
        flooder.kill()
        flooder.join()

    spans = rows(daemon.call("profile", since_ns=start_ns, pid=1), "spans")
    lost = sum(span[f"lost_{cause}"] for span in spans for cause in ("buffer", "resolver", "memory"))
    withheld = sum(span["lost_throttle"] for span in spans)
    print(f"{label:24} median {statistics.median(times):5.1f} ms, 99th percentile "
          f"{statistics.quantiles(times, n=100)[-1]:5.1f} ms, longest {max(times):5.0f} ms; {lost} lost, "
          f"{withheld} withheld by the kernel", flush=True)


def main():
    bench = Bench()
    crowd = ["setpriv", f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups",
             bench.programs("crowd.c", "-g"), 1, 1, 30]
    with running(crowd), bench.daemon("--frequency", 3000, "--window-size", "1G") as daemon:
        time.sleep(45)
        print(len(daemon.call("profile", compact=True)["stacks"]), "stacks in the window", flush=True)
        measure(daemon, "alone")
        measure(daemon, "the whole window", *[("profile", {"detail": EVERYTHING})] * 2, ("profile", {"sym": "*a*"}))
        measure(daemon, "history", ("profile", {"since_ns": 1}), ("profile", {"since_ns": 1, "step_ns": 10**10}))
        measure(daemon, "traces and recordings", ("trace", {"locks": True, "offcpu": True}),
                ("record", {"events": ["cpu-clock"]}))


if __name__ == "__main__":
    main()
