"""The real programs, as tests and benchmarks drive them."""

import contextlib
import json
import logging
import os
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import msgpack

ROOT = Path(__file__).resolve().parent.parent
PATIENCE_SECONDS = 60
# High, so that a brief workload has samples enough to be judged.
FREQUENCY = 1999

# Ordinary users, who need no account. Each worker has its own, as a daemon counts the other workers' samples too.
ALICE = 61001 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
BOB = ALICE + 1


def as_user(uid, groups=()):
    """Keyword arguments for subprocess."""
    return {} if uid is None else {"user": uid, "group": uid, "extra_groups": list(groups)}


def stat_ticks():
    """For each CPU, its ticks in /proc/stat: idle, and stolen by the hypervisor."""
    lines = [line.split() for line in Path("/proc/stat").read_text().splitlines()[1:] if line.startswith("cpu")]
    return {int(name[3:]): (int(t[3]) + int(t[4]), int(t[7])) for name, *t in lines}


def process_seconds(pid):
    """Its CPU time, to the nanosecond. The clock's ID is as clock_getcpuclockid(3) makes it."""
    return time.clock_gettime(~int(pid) << 3 | 2)


def wait_until(condition, what, seconds=PATIENCE_SECONDS):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def run_to_end(argv, **options):
    """Runs a workload, which must succeed, and returns the PID that it had."""
    with subprocess.Popen([str(word) for word in argv], **{"stdout": subprocess.DEVNULL, **options}) as child:
        assert child.wait() == 0
    return child.pid


def rows(profile, table):
    """A table of a profile from the socket, as dictionaries."""
    return [dict(zip(profile[table]["columns"], row)) for row in profile[table]["rows"]]


@dataclass(frozen=True)
class Binaries:
    daemon: Path
    client: Path

    def run(self, *args, uid=None, groups=(), status=0, **options):
        """Runs the client. It must exit with `status`, unless that is None. A failed test shows its warnings."""
        options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS, **options}
        result = subprocess.run([self.client, *map(str, args)], **as_user(uid, groups), **options)
        if result.stderr:
            logging.info("%.1000r", result.stderr)
        assert status is None or result.returncode == status, result.stderr
        return result


class Programs:
    """Compiles the C and C++ files of tests/programs, each once for a set of flags."""

    def __init__(self, folder, gcc="gcc"):
        self.folder = folder
        self.gcc = gcc
        self.built = {}
        folder.mkdir()

    def __call__(self, source, *flags, name=None):
        key = (source, flags, name)
        if key not in self.built:
            folder = self.folder / str(len(os.listdir(self.folder)))
            folder.mkdir()
            output = folder / (name or Path(source).stem)
            compiler = self.gcc if source.endswith(".c") else "g++"
            subprocess.run([compiler, "-O2", "-D_GNU_SOURCE", "-pthread", "-o", output,
                            ROOT / "tests/programs" / source, *flags], check=True)
            self.built[key] = output
        return self.built[key]


class Connection:
    """Speaks the protocol directly, as root or as another user."""

    def __init__(self, path, uid=None, groups=()):
        self.socket = socket.socket(socket.AF_UNIX)
        self.unpacker = msgpack.Unpacker(max_buffer_size=0)
        self.received = b""
        self.last_id = 0
        if uid is None:
            self.socket.connect(str(path))
        elif (child := os.fork()) == 0:
            # The kernel notes the credentials of whoever calls connect(), and the socket is shared.
            try:
                os.setgroups(groups)
                os.setgid(uid)
                os.setuid(uid)
                self.socket.connect(str(path))
                os._exit(0)
            finally:
                os._exit(1)
        else:
            assert os.waitpid(child, 0)[1] == 0
        self.socket.settimeout(PATIENCE_SECONDS)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def send(self, method, **params):
        self.last_id += 1
        self.socket.sendall(msgpack.packb({"id": self.last_id, "method": method, "params": params}))
        return self.last_id

    def receive(self):
        """The next message, or None once the daemon has hung up."""
        while (message := next(self.unpacker, None)) is None:
            try:
                data = self.socket.recv(1 << 20)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self.received += data
            self.unpacker.feed(data)
        return message

    def request(self, method, **params):
        """The whole reply. Updates that come first are passed over."""
        self.send(method, **params)
        while "update" in (reply := self.receive()):
            pass
        return reply

    def call(self, method, **params):
        reply = self.request(method, **params)
        assert "result" in reply, reply
        return reply["result"]


class Daemon:
    """A cpuprofd with its own socket, state and configuration. It can be started again after it has ended."""

    def __init__(self, binaries, parent, *options, config="", prefix=()):
        self.binaries = binaries
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self.folder.chmod(0o755)
        self.socket, self.state, self.config, self.log = (self.folder / n for n in ("socket", "state", "conf", "log"))
        self.config.write_text(config)
        self.argv = [*prefix, binaries.daemon, "--socket", self.socket, "--state-dir", self.state,
                     "--config", self.config, *map(str, options)]
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(self.argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_until(self._answers, "the daemon to start")

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0 and self.call("status")

    def stop(self):
        """It must end cleanly, with nothing from a sanitizer."""
        if process := self.process:
            self.process = None
            process.terminate()
            try:
                process.wait(PATIENCE_SECONDS)
            finally:
                process.kill()
            log = self.log.read_text(errors="replace")
            assert process.returncode == 0 and "Sanitizer" not in log and "runtime error" not in log, log

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    @contextlib.contextmanager
    def paused(self):
        """The kernel goes on sampling meanwhile, and clients can connect and send."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def connect(self, uid=None, groups=()):
        return Connection(self.socket, uid, groups)

    def call(self, method, **params):
        with self.connect() as connection:
            return connection.call(method, **params)

    def run(self, *args, **options):
        """Runs the client on this daemon, as Binaries.run() does."""
        return self.binaries.run("--socket", self.socket, "--timeout", PATIENCE_SECONDS, *args, **options)

    def json(self, *args, **options):
        return json.loads(self.run(*args, **options).stdout)

    def dump(self, *selection, **options):
        """It asks again only if the daemon says that names were still being read."""
        def named():
            found = self.json("dump", "--json", *selection, **options)
            return all(warning["code"] != "slow-names" for warning in found["warnings"]) and found

        return wait_until(named, "the names to be read")

    def profile(self, argv, *selection, **options):
        """Runs a workload to its end, and returns the dump of it and its descendants."""
        return self.dump("--tree", run_to_end(argv, **options), *selection)
