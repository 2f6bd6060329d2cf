"""How fast the viewer answers keys, and how much of a core it uses, in a 200x50 terminal.

The first case is a real daemon that watches a compiler. The second is a stand-in whose window always holds 100,000
distinct stacks, of which a sixtieth are replaced by new ones every second.
"""

import fcntl
import os
import pty
import random
import select
import signal
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from pathlib import Path

import msgpack

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness import Binaries, Daemon  # noqa: E402
from synthetic import SECOND, Synthetic  # noqa: E402

STACKS, WINDOW_SECONDS, SECONDS_PER_VIEW, ROUNDS = 100_000, 60, 4, 5
VIEWS = {"1": "threads", "2": "symbols", "3": "kernel", "4": "stacks", "5": "flame"}
DOWN, ENTER, BACK = "\x1bOB", "\n", "\x7f"
COMPILE = "while :; do echo '#include <regex>\nstd::regex r(\"a\");' | g++ -O1 -x c++ -S -o /dev/null -; done"


class WithoutDetail(Synthetic):
    """As the viewer asks for it: a frame is a function, with no line or address."""

    def row(self, table, **cells):
        return super().row(table, **({"symbol": cells["symbol"]} if table == "frames" else cells))


def busy_seconds(seconds, chance):
    """Stacks of 20 user frames among 5,000 functions, a third of them with 6 kernel frames too."""
    profile = WithoutDetail(seconds, detail=("cpu",))
    for second in seconds:
        for _ in range(STACKS // WINDOW_SECONDS + 1):
            user, function = ["_start", "__libc_start_main", "main"], 0
            while len(user) < 20:
                function = (function * 31 + 1 + int(chance.expovariate(0.5))) % 5000
                user.append(f"libapp.so!function_{function}")
            kernel = [f"kernel_{depth}_{chance.randrange(3 ** depth)}" for depth in range(6)] * (chance.random() < 0.33)
            thread = chance.randrange(200)
            profile.add(1, user, kernel, second=second, cpu=thread % 16, process=f"app{thread % 4}",
                        pid=100 + thread % 4, tid=1000 + thread)
    totals = {}
    for total in profile.entries["cpus"]:
        merged = totals.setdefault((total["time_ns"], total["cpu"]), {**total, "user": 0, "kernel": 0})
        merged["user"] += total["user"]
        merged["kernel"] += total["kernel"]
    profile.entries["cpus"] = list(totals.values())
    return profile


class StandIn(threading.Thread):
    """Serves one viewer: the window, then an update each second."""

    def __init__(self, path):
        super().__init__(daemon=True)
        self.ran_dry = False
        chance = random.Random(1)
        window = busy_seconds(range(WINDOW_SECONDS), chance)
        self.distinct = len({(sample["user_stack"], sample["kernel_stack"]) for sample in window.entries["samples"]})
        self.messages = [msgpack.packb({"id": 2, "result": window.message()})]
        for second in range(WINDOW_SECONDS, WINDOW_SECONDS + len(VIEWS) * (SECONDS_PER_VIEW + 8)):
            self.messages.append(msgpack.packb({"id": 2, "update": busy_seconds([second], chance).message()}))
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen()

    def run(self):
        with self.listener.accept()[0] as peer:
            peer.recv(4096)
            peer.sendall(msgpack.packb({"id": 1, "result": {"window_ns": WINDOW_SECONDS * SECOND}}))
            peer.recv(4096)
            try:
                for message in self.messages:
                    peer.sendall(message)
                    time.sleep(1)
                self.ran_dry = True
            except ConnectionError:
                pass


class Viewer:
    def __init__(self, client, path):
        self.fd, other = pty.openpty()
        fcntl.ioctl(other, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        self.process = subprocess.Popen([client, "--socket", path, "top"], stdin=other, stdout=other,
                                        env={"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"})
        os.close(other)
        self.watch(3)

    def watch(self, seconds):
        end = time.monotonic() + seconds
        while select.select([self.fd], [], [], max(end - time.monotonic(), 0))[0]:
            os.read(self.fd, 1 << 16)

    def press(self, key):
        """Milliseconds until the last byte of the new screen."""
        start = time.monotonic()
        os.write(self.fd, key.encode())
        end, patience = start, 0.5
        while select.select([self.fd], [], [], patience)[0]:
            os.read(self.fd, 1 << 16)
            end, patience = time.monotonic(), 0.02
        return 1000 * (end - start)

    def percent_of_core(self):
        def used_seconds():
            return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9

        before = used_seconds()
        self.watch(SECONDS_PER_VIEW)
        return 100 * (used_seconds() - before) / SECONDS_PER_VIEW

    def resident_mib(self):
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def measure(label, client, path):
    viewer = Viewer(client, path)
    print(f"\n{label}\n{'view':10}{'CPU %':>8}{'RSS MiB':>9}   median ms for a key:  open    move  narrow   widen")
    for key, name in VIEWS.items():
        rounds = []
        for _ in range(ROUNDS):
            viewer.press("?")
            rounds.append([viewer.press(code) for code in (key, DOWN, ENTER, BACK)])
            viewer.press("\x1bOH")
        print(f"{name:10}{viewer.percent_of_core():8.2f}{viewer.resident_mib():9.0f}{'':21}",
              *(f"{statistics.median(times):7.1f}" for times in zip(*rounds)), flush=True)
    viewer.process.terminate()
    viewer.process.wait()


def main():
    build = Path(sys.argv[1]).resolve()
    binaries = Binaries(daemon=build / "daemon/cpuprofd", client=build / "client/cpuprof")
    with tempfile.TemporaryDirectory() as folder:
        with Daemon(binaries, folder, "--history", "no") as daemon:
            load = subprocess.Popen(["sh", "-c", COMPILE], start_new_session=True)
            try:
                # The window fills while the stand-in's messages are made.
                stand_in = StandIn(f"{folder}/stand-in")
                measure("A compiler on one core, 99 Hz", binaries.client, daemon.socket)
            finally:
                os.killpg(load.pid, signal.SIGKILL)

        stand_in.start()
        measure(f"{stand_in.distinct:,} distinct stacks in the window", binaries.client, f"{folder}/stand-in")
        assert not stand_in.ran_dry, "the updates ran out before the end, so the last figures are too low"


if __name__ == "__main__":
    main()
