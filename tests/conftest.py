"""Fixtures for every test. $CPUPROF_BUILD names the build folder; by default it is ./build."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import FREQUENCY, ROOT, Binaries, Daemon, Programs


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("no test may be skipped in CI", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("CPUPROF_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def public():
    """A folder that every user can read, with a path short enough for sockets."""
    with tempfile.TemporaryDirectory(prefix="cpuprof-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def scratch(public):
    """A new folder in which every user can write."""
    folder = Path(tempfile.mkdtemp(dir=public))
    folder.chmod(0o1777)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def binaries(build, public):
    """Copies of the programs, as other users may not be able to reach the checkout."""
    (public / "bin").mkdir()
    for path in ("daemon/cpuprofd", "daemon/cpuprof-resolver", "client/cpuprof"):
        shutil.copy(build / path, public / "bin")
    return Binaries(daemon=public / "bin/cpuprofd", client=public / "bin/cpuprof")


@pytest.fixture(scope="session")
def programs(public):
    return Programs(public / "programs")


@pytest.fixture(scope="session")
def root():
    if os.geteuid() != 0:
        pytest.skip("loading BPF programs needs root")


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    """One daemon for a whole file of tests."""
    with Daemon(binaries, public, "--frequency", FREQUENCY, "--history", "no") as running:
        yield running


@pytest.fixture
def start_daemon(root, binaries, public):
    """start_daemon(*options) gives a test a daemon of its own."""
    daemons = []

    def start(*options, **settings):
        daemons.append(Daemon(binaries, public, *options, **settings))
        daemons[-1].start()
        return daemons[-1]

    yield start
    for started in daemons:
        started.stop()


@pytest.fixture
def spawn():
    """As subprocess.Popen, with the process killed when the test ends."""
    children = []

    def start(argv, **options):
        children.append(subprocess.Popen([str(word) for word in argv], **options))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()
