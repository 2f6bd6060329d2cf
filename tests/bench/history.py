"""history.py BUILD_DIR [STATE_DIR]: a synthetic week of a busy 16-CPU host, through the real daemon and client.

Writing the week takes over a minute. A STATE_DIR keeps it for the next run."""

import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from harness import Binaries, Daemon, Programs  # noqa: E402

HOUR, DAY = 3600, 86400
RUNS = 3
WRITER = "tests/bench/bench-history"


def seconds_of(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def query_seconds(daemon, end, command, ago, length):
    argv = *command.split(), "--since", f"@{end - ago}", "--until", f"@{end - ago + length}"
    # With a timeout, subprocess polls for the end, and so rounds each time up to 50 ms.
    silent = {"capture_output": False, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "timeout": None}
    return statistics.median(seconds_of(lambda: daemon.run(*argv, **silent)) for _ in range(RUNS))


def slowest_other_client(daemon, action):
    """The longest wait for a profile of the last second, while `action` runs."""
    thread, waits = threading.Thread(target=action), []
    with daemon.connect() as connection:
        thread.start()
        while thread.is_alive():
            waits.append(seconds_of(lambda: connection.call("profile", last_ns=10**9, kernel_only=True)))
            time.sleep(0.02)
    return max(waits)


def show(what, figure, target=""):
    print(f"{what:<64}{figure:>12}  {target}", flush=True)


def measure(daemon, spin):
    held = daemon.call("status")["history"]
    end = held["end_ns"] // 10**9
    show(f"{(held['end_ns'] - held['start_ns']) / 1e9 / DAY:.1f} days in {held['slices']} slices",
         f"{held['size_bytes'] >> 20} MiB", "512 MiB")

    # Odd ends make a query read the most slices.
    agos = HOUR + 7, HOUR + 1433, 8 * HOUR + 217, 20 * HOUR + 3011, 3 * DAY + 1234, 6 * DAY + 77
    for command in ("report", "dump --json", "report --unit service0", "report --every 1m"):
        slowest = max(query_seconds(daemon, end, command, ago, HOUR) for ago in agos)
        show(f"{command}: the slowest of {len(agos)} hours", f"{1000 * slowest:.0f} ms", "200 ms")
    for command in ("report", "dump --json", "report --every 1h"):
        show(f"{command}: the week", f"{query_seconds(daemon, end, command, 7 * DAY, 7 * DAY):.2f} s", "3 s")
    show("report --every 1m: a day", f"{query_seconds(daemon, end, 'report --every 1m', DAY, DAY):.2f} s")

    with subprocess.Popen([spin, "600"]) as load:
        quiet = slowest_other_client(daemon, lambda: time.sleep(3))
        busy = slowest_other_client(daemon, lambda: query_seconds(daemon, end, "report", 7 * DAY, 7 * DAY))
        load.kill()
    show("another client's longest wait: alone", f"{1000 * quiet:.0f} ms")
    show("another client's longest wait: during queries over the week", f"{1000 * busy:.0f} ms")
    show("samples lost meanwhile", sum(daemon.call("status")["window"]["lost"].values()), "0")

    memory = dict(line.split(":") for line in Path(f"/proc/{daemon.process.pid}/status").read_text().splitlines())
    show("the daemon's memory: at its peak, and afterwards",
         ", ".join(str(int(memory[key].split()[0]) >> 10) for key in ("VmHWM", "VmRSS")) + " MiB")


def main(build, kept=None):
    build = Path(build).resolve()
    with tempfile.TemporaryDirectory(prefix="cpuprof-") as folder:
        state = Path(kept or f"{folder}/week").resolve()
        if not state.exists():
            subprocess.run(["ninja", "-C", build, "--quiet", WRITER], check=True, stdout=sys.stderr)
            writing = json.loads(subprocess.check_output([build / WRITER, state]))
            show(f"writing {writing['stacks_per_slice']} different stacks every 10 s", f"{writing['cores']:.3f} cores")
        binaries = Binaries(build / "daemon/cpuprofd", build / "client/cpuprof")
        with Daemon(binaries, folder, "--state-dir", state) as daemon:
            measure(daemon, Programs(Path(folder, "programs"))("spin.c"))


if __name__ == "__main__":
    main(*sys.argv[1:])
