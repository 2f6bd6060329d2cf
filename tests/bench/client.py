"""How long the plain commands take: on a daemon whose window is full, and on saved profiles of growing size."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness import Binaries, Daemon  # noqa: E402
from synthetic import Synthetic  # noqa: E402

COMMANDS = ["dump --json", "dump --folded", "dump --events", "report", "report -g", "script"]
RUNS = 5

# Ten times the default rate for a tenth of the time gives as many samples as the default window holds.
FREQUENCY_HZ, WINDOW_SECONDS = 990, 6

# A compiler has about as many distinct deep stacks as a program can.
COMPILE = "while :; do echo '#include <regex>\nstd::regex r(\"a\");' | g++ -O1 -x c++ -S -o /dev/null -; done"


def milliseconds(binaries, command, source):
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        subprocess.run([binaries.client, *command.split(), *source], stdout=subprocess.DEVNULL,
                       stderr=subprocess.DEVNULL, check=True)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def print_row(label, binaries, source):
    print(f"{label:48}", *(f"{milliseconds(binaries, command, source):14.0f}" for command in COMMANDS), flush=True)


def measure_live(binaries, folder, label, workload):
    with Daemon(binaries, folder, "--frequency", FREQUENCY_HZ, "--history", "no") as daemon:
        argv = ["timeout", str(WINDOW_SECONDS), "sh", "-c", workload]
        loads = [subprocess.Popen(argv) for _ in range(os.cpu_count())]
        for load in loads:
            load.wait()
        found = daemon.dump()
        busy = found["samples"]["user"] + found["samples"]["kernel"]
        print_row(f"live, {label}: {busy} samples, {len(found['stacks'])} stacks", binaries,
                  ["--socket", daemon.socket])


def measure_saved(binaries, folder, n_stacks):
    chance, profile = random.Random(1), Synthetic(range(60))
    for _ in range(n_stacks):
        names = [f"function_{depth}_{chance.randrange(1 + depth * depth // 8)}" for depth in range(20)]
        profile.add(1, names, second=chance.randrange(60), pid=100 + chance.randrange(50))
    print_row(f"saved: {n_stacks} stacks of 20 frames", binaries, ["-i", profile.save(folder / "saved")])


def main():
    build = Path(sys.argv[1]).resolve()
    binaries = Binaries(daemon=build / "daemon/cpuprofd", client=build / "client/cpuprof")

    print(f"{f'Milliseconds, median of {RUNS}':48}", *(f"{command:>14}" for command in COMMANDS))
    with tempfile.TemporaryDirectory() as folder:
        for n_stacks in (5_000, 50_000):
            measure_saved(binaries, Path(folder), n_stacks)
        measure_live(binaries, folder, "xz", "xz < /dev/urandom > /dev/null")
        measure_live(binaries, folder, "g++", COMPILE)


if __name__ == "__main__":
    main()
