"""How cpuprofd finds cpuprof-resolver, and keeps it."""

import os
import shutil
import signal
import subprocess

from harness import FREQUENCY, Binaries, Daemon, wait_until
from stacks import CHAIN, assert_stacks


def test_the_daemon_links_no_parser_of_users_files(binaries):
    needed = subprocess.check_output(["readelf", "--dynamic", binaries.daemon], text=True)
    assert "libbpf.so" in needed
    assert not [name for name in ("libdw", "libelf", "liblzma", "libseccomp") if name in needed]


def test_a_moved_prefix_works_and_outlives_an_upgrade(root, build, binaries, programs, scratch):
    subprocess.check_output(["meson", "install", "-C", build, "--no-rebuild", "--destdir", scratch / "moved"])
    (program,), (resolver,) = scratch.rglob("bin/cpuprofd"), scratch.rglob("cpuprof-resolver")
    assert program.parent != resolver.parent

    with Daemon(Binaries(program, binaries.client), scratch, "--frequency", FREQUENCY, "--history", "no") as daemon:
        for path in (program, resolver):
            path.unlink()
            shutil.copy("/bin/false", path)
        os.kill(daemon.call("status")["resolver"]["pid"], signal.SIGKILL)
        wait_until(lambda: daemon.call("status")["resolver"]["restarts"], "another resolver")
        assert_stacks(daemon.profile([programs("stacks/chain.c")]), *CHAIN)
        assert daemon.call("status")["resolver"]["restarts"] == 1


def test_another_users_resolver_is_not_run(root, binaries, scratch):
    shutil.copy(binaries.daemon, scratch)
    os.chown(shutil.copy(binaries.daemon.with_name("cpuprof-resolver"), scratch), 12345, 12345)
    result = subprocess.run([scratch / "cpuprofd", "--config", "/dev/null", "--history", "no", "--socket",
                             scratch / "socket", "--state-dir", scratch], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "cpuprof-resolver that belongs to root" in result.stderr
