"""The Debian package."""

import re
import subprocess

import pytest

from guest import CONFIG, samples_in
from harness import ROOT


@pytest.fixture
def unpacked(package, tmp_path):
    subprocess.run(["dpkg-deb", "--raw-extract", package, tmp_path / "tree"], check=True)
    return tmp_path / "tree"


def test_lintian_has_no_complaint(package):
    result = subprocess.run(["lintian", "--allow-root", "--fail-on", "error,warning", package],
                            capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_nothing_refers_to_the_checkout(unpacked):
    files = [path for path in unpacked.rglob("*") if path.is_file()]
    assert unpacked / "usr/bin/cpuprofd" in files
    assert [path for path in files if f"{ROOT}/".encode() in path.read_bytes()] == []


@pytest.mark.kernel("6.1")
def test_upgrade_restarts_the_daemon_and_keeps_settings_and_history(vm, unpacked, tmp_path):
    control = unpacked / "DEBIAN/control"
    control.write_text(re.sub(r"^(Version: .*)", r"\1+next", control.read_text(), flags=re.MULTILINE))
    subprocess.run(["dpkg-deb", "-Znone", "--build", unpacked, tmp_path / "next.deb"], check=True, capture_output=True)
    vm.put(tmp_path / "next.deb", "/root/next.deb")

    vm.configure("frequency = 101\n")
    pid = vm.service("MainPID")
    start = vm.check("date +%s && spin 0.5", user="bob").strip()
    vm.check("dpkg -i next.deb")

    status = vm.json("status --json", user="bob")
    assert status["pid"] != int(pid) and status["frequency"] == 101
    assert samples_in(vm.dump(f"--since @{start} --process spin", user="bob"), "spin_inner") > 0


@pytest.mark.kernel("6.12")
def test_purge_leaves_nothing_running_and_no_history(vm):
    pid = vm.service("MainPID")
    vm.afterwards("dpkg -i cpuprof.deb && sync")
    vm.check("dpkg --purge cpuprof")
    left = vm.run(f"ls -d /proc/{pid} /run/cpuprof/cpuprofd.sock /var/lib/cpuprof {CONFIG} /usr/bin/cpuprof")
    assert left.stdout == ""
