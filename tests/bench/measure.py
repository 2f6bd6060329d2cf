"""What the daemon's benchmarks share: workloads, and the cost of a running daemon."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness import ROOT, Binaries, Daemon, Programs, process_seconds  # noqa: E402
from runtimes import FETCHED  # noqa: E402

QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
RING_BUFFER_MAP = "27"
SAMPLY = [FETCHED / "samply/bin/samply", "record", "--save-only", "--rate", 99]

WORKLOADS = {
    "steady": ["xz -T1 < /dev/urandom",
               "perl -e 'for (;;) { my %seen; $seen{$_ * 31 % 40009} .= $_ for 1 .. 150000 }'"],
    "build": ["while :; do echo 'std::regex r(\"x*\");' | c++ -O1 -include regex -x c++ -c -o /dev/null -; done",
              "while :; do echo 'int main() { puts(\"x\"); }' | cc -O2 -include stdio.h -x c -o /dev/null -; done"],
}
# Large programs that come and go, and JITs, as on an engineer's own machine. They write to the current folder.
SOURCES = ROOT / "tests/programs"
MIXED = [
    f"""while :; do
        echo 'std::regex r("x*");' | clang++ -O1 -include regex -x c++ -c -o /dev/null -
        /usr/bin/rustc -O {SOURCES}/namesakes/generics.rs
        GOCACHE=$PWD/go go build -a {SOURCES}/go/work.go
        javac -d . {SOURCES}/runtimes/*.java
    done""",
    f"""while :; do
        node --expose-internals {SOURCES}/node/parse.js 20
        /usr/bin/python3 -m compileall -q -f /usr/lib/python3*/asyncio /usr/lib/python3*/email
        gdb --batch --ex 'info functions ^mem' /bin/cp
        chromium --headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update \\
            --user-data-dir=profile --dump-dom \\
            'data:text/html,<script>for (n = 2e6; n--;) JSON.stringify({{n}})</script>'
    done""",
]


class Bench:
    """The build that the command line names, and a scratch folder."""

    def __init__(self):
        self.build = Path(sys.argv[1]).resolve()
        self.binaries = Binaries(daemon=self.build / "daemon/cpuprofd", client=self.build / "client/cpuprof")
        self.scratch = tempfile.TemporaryDirectory(prefix="cpuprof-")
        self.folder = Path(self.scratch.name)
        self.folder.chmod(0o755)
        self.programs = Programs(self.folder / "programs")

    def daemon(self, *options):
        return Daemon(self.binaries, self.folder, *options)


@contextlib.contextmanager
def running(*commands):
    """Runs shell commands or argument lists meanwhile, and then kills them with all that they started."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        env = {**os.environ, "TMPDIR": folder, "PYTHONPYCACHEPREFIX": folder}
        jobs = [subprocess.Popen(["sh", "-c", command] if isinstance(command, str) else [*map(str, command)],
                                 process_group=0, cwd=folder, env=env, **QUIET) for command in commands]
        try:
            yield jobs
        finally:
            for job in jobs:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(job.pid, signal.SIGKILL)
                job.wait()


def run_for_cost(argv):
    """The command's CPU seconds, and its peak memory in MiB."""
    child = subprocess.Popen([*map(str, argv)], **QUIET)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0, argv
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def samply_runs():
    """Says why, if it does not."""
    trial = [*map(str, SAMPLY), "--output", "/dev/null", "true"]
    if SAMPLY[0].exists() and subprocess.run(trial, **QUIET).returncode == 0:
        return True
    print("samply is left out: it needs micromamba, and hardware counters or kernel.perf_event_paranoid=1", flush=True)
    return False


def read_proc(path):
    try:
        return Path("/proc", path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def family(pid):
    children = [child for task in Path(f"/proc/{pid}/task").glob("*")
                for child in read_proc(task / "children").split()]
    return [pid, *(member for child in children for member in family(child))]


def cpu_seconds(daemon):
    """Of all its processes: those that live to the nanosecond, and those that have ended to the tick."""
    seconds = 0
    for pid in family(daemon.process.pid):
        ended_ticks = sum(map(int, read_proc(f"{pid}/stat").rpartition(")")[2].split()[13:15]))
        with contextlib.suppress(OSError):
            seconds += process_seconds(pid) + ended_ticks / os.sysconf("SC_CLK_TCK")
    return seconds


def bpf_maps(daemon):
    """Each map's ID, with its type and its bytes."""
    texts = (read_proc(path) for path in Path(f"/proc/{daemon.process.pid}/fdinfo").glob("*"))
    maps = (dict(re.findall(r"(\w+):\s*(\w+)", text)) for text in texts if "map_id" in text)
    return {found["map_id"]: (found["map_type"], int(found["memlock"])) for found in maps if "map_type" in found}


def memory_mib(daemon, field="VmHWM"):
    """Of all its processes, with the BPF maps. The ring buffer is mapped, so it is in the daemon's own figure."""
    found = (re.search(rf"{field}:\s*(\d+)", read_proc(f"{pid}/status")) for pid in family(daemon.process.pid))
    maps = sum(size for kind, size in bpf_maps(daemon).values() if kind != RING_BUFFER_MAP)
    return sum(int(match[1]) for match in found if match) / 1024 + maps / 2**20


def busy_samples(dump):
    return dump["samples"]["user"] + dump["samples"]["kernel"]
