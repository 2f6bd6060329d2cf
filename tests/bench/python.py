"""What a busy Python program costs to profile at 99 Hz, by the depth of its stack, beside py-spy."""

import os
import sys
import time
from pathlib import Path

from measure import Bench, cpu_seconds, run_for_cost, running

PY_SPY = Path(os.environ.get("CPUPROF_PYTHON_CACHE", "/var/tmp/cpuprof-python"), "py-spy/bin/py-spy")
SECONDS = 5

# Each function is another, in a file of its own, as in a real program. The innermost times its own pauses.
PROGRAM = """
import statistics, sys, time
def f0():
    gaps, end = [], time.monotonic() + {seconds}
    last = time.monotonic()
    while last < end:
        if (now := time.monotonic()) - last > 5e-6:
            gaps.append(now - last)
        last = now
    open(sys.argv[1], "w").write(str(sum(gaps) / {seconds}))
for i in range(1, {depth}):
    exec(compile(f"def f{{i}}():\\n" + " x = len('a')\\n" * 20 + f" f{{i - 1}}()", f"/srv/app/module_{{i}}.py", "exec"))
f{top}()
"""


def workload(bench, depth):
    program = PROGRAM.format(depth=depth, top=depth - 1, seconds=SECONDS + 1)
    return running([sys.executable, "-c", program, bench.folder / "paused"])


def report(bench, depth, tool, job, used_seconds):
    job.wait()
    paused = float((bench.folder / "paused").read_text())
    print(f"{depth:6} {tool:18} {100 * used_seconds / SECONDS:9.2f}% {100 * paused:14.2f}%")


def main():
    bench = Bench()
    print(f"{'frames':6} {'profiler':18} {'its CPU':>10} {'program paused':>15}")
    for depth in (10, 100):
        with workload(bench, depth) as (job,):
            report(bench, depth, "none", job, 0)
        with bench.daemon("--history", "no") as daemon, workload(bench, depth) as (job,):
            time.sleep(0.5)
            before = cpu_seconds(daemon)
            time.sleep(SECONDS)
            report(bench, depth, "cpuprof", job, cpu_seconds(daemon) - before)
        for options in ([], ["--native"]) if PY_SPY.exists() else ():
            with workload(bench, depth) as (job,):
                time.sleep(0.5)
                used, _ = run_for_cost([PY_SPY, "record", "--rate", 99, "--duration", SECONDS, "--format", "raw",
                                        "--output", bench.folder / "spied", "--pid", job.pid, *options])
                report(bench, depth, " ".join(["py-spy", *options]), job, used)


if __name__ == "__main__":
    main()
