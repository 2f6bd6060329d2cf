"""How often the kernel's time falls in a function that data/descriptions.json describes.

None of these loads was sampled to choose the entries. Keep it so: entries added for what they leave undescribed
would raise the figure and take away its meaning.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness import ROOT, Binaries, Daemon  # noqa: E402

FREQUENCY_HZ = 999
SECONDS_PER_LOAD = 4
TARGET_PERCENT = 90

WEB_SERVER = """
import http.server, pathlib, threading, urllib.request
pathlib.Path("page").write_bytes(bytes(200_000))
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
for _ in range(500):
    browser.open(f"http://127.0.0.1:{server.server_port}/page").read()
"""

PROCESS_POOL = """
import multiprocessing
with multiprocessing.Pool(4) as pool:
    pool.map(bytes, range(0, 100_000, 25), chunksize=1)
"""

STRESSORS = ("dirmany", "lockf", "memfd", "mmapmany", "pipeherd", "sigsegv", "tee", "zombie")

# Shell commands, each repeated in an empty folder until its time is up.
LOADS = {
    "database": "{ echo 'create table t(x);'; seq -f 'insert into t values(randomblob(%g));' 4000 4300; } | sqlite3 db",
    "archive": "tar -C /usr -czf a.tgz include/linux && tar -xzf a.tgz",
    "C++ build": "echo '#include <iostream>\nint main() { std::cout << 1; }' | g++ -x c++ -static - && ./a.out",
    "web server": shlex.join([sys.executable, "-c", WEB_SERVER]),
    "process pool": shlex.join([sys.executable, "-c", PROCESS_POOL]),
    "stress-ng": "stress-ng --timeout 4 " + " ".join(f"--{name} 1" for name in STRESSORS),
}


def dictionary_key(symbol):
    """As dictionary_key() in client/dictionary/dictionary.c."""
    symbol = re.sub(r"^__(pfx|cfi)_", "", symbol).partition(".")[0]
    return re.sub(r"^(__(x64|ia32|x32|arm64|se|do)_)?(compat_)?sys_", "__x64_sys_", symbol)


def innermost_kernel_functions(daemon, command):
    counts = Counter()
    deadline = time.monotonic() + SECONDS_PER_LOAD
    while time.monotonic() < deadline:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            dump = daemon.profile(["sh", "-c", command], cwd=folder, stderr=subprocess.DEVNULL)
        for stack in dump["stacks"]:
            if stack["kernel_syms"]:
                counts[dictionary_key(stack["kernel_syms"][0])] += stack["count"]
    return counts


def print_row(name, counts, described):
    if not counts:
        sys.exit(f"{name}: the daemon took no kernel samples")
    percent = 100 * sum(counts[function] for function in described) / counts.total()
    print(f"{name:<14}{counts.total():>16}{len(counts):>11}{percent:>10.1f}%", flush=True)


def main(build):
    described = json.loads((ROOT / "data/descriptions.json").read_text())
    binaries = Binaries(daemon=build / "daemon/cpuprofd", client=build / "client/cpuprof")
    total = Counter()

    print(f"{'load':<14}{'kernel samples':>16}{'functions':>11}{'described':>11}")
    with tempfile.TemporaryDirectory() as folder:
        with Daemon(binaries, folder, "--frequency", FREQUENCY_HZ, "--history", "no") as daemon:
            for name, command in LOADS.items():
                counts = innermost_kernel_functions(daemon, command)
                print_row(name, counts, described)
                total += counts
    print_row("all", total, described)
    print(f"{len(described)} entries; the target is {TARGET_PERCENT}% of all")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: dictionary.py BUILD_DIR")
    main(Path(sys.argv[1]).resolve())
