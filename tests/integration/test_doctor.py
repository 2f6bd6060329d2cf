"""cpuprof doctor. A sick kernel is staged in a private mount namespace, which changes nothing for the machine."""

import json
import shlex
import socket
import subprocess
import threading

import msgpack
import pytest

from harness import ALICE, FREQUENCY, PATIENCE_SECONDS

BTF = "/sys/kernel/btf/vmlinux"
WITHOUT_A_HELPER = f"sed s/BPF_FUNC_task_pt_regs/BPF_FUNC_another_name/ {BTF} >btf && mount --bind btf {BTF}"


def findings(result):
    report = json.loads(result.stdout)
    assert result.returncode == (report["problems"] > 0), result.stderr
    assert all(check["fix"] for check in report["checks"] if check["verdict"] == "problem")
    return {check["check"]: check for check in report["checks"]}


def problems(checks):
    return {name for name, check in checks.items() if check["verdict"] == "problem"}


def run_staged(staging, folder, *argv):
    return subprocess.run(["unshare", "--mount", "sh", "-c", f'{staging} && exec "$@"', "sh", *argv], cwd=folder,
                          capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def examine_staged(staging, folder, daemon):
    return findings(run_staged(staging, folder, daemon.binaries.client, "--socket", daemon.socket, "doctor", "--json"))


def examine(binaries, path, *options, **user):
    return findings(binaries.run("--socket", path, "doctor", "--json", *options, status=None, **user))


@pytest.mark.parametrize("uid", [None, ALICE], ids=["root", "user"])
def test_healthy_machine(daemon, uid):
    checks = examine(daemon.binaries, daemon.socket, uid=uid)
    assert set(checks) >= {"kernel", "btf", "privileges", "sysctls", "socket", "group", "counters", "versions"}
    assert problems(checks) == set()
    assert checks["group"]["verdict"] == ("note" if uid else "ok")


def test_no_daemon_is_told_and_not_started(root, binaries, scratch):
    path = scratch / "it's gone"
    result = binaries.run("--socket", path, "doctor", status=1)
    (fix,) = [line.partition("fix: ")[2] for line in result.stdout.splitlines() if "fix: " in line]
    assert shlex.split(fix) == ["sudo", "cpuprofd", "--socket", str(path)]
    assert not path.exists()


def test_fix_for_a_closed_folder_works(daemon):
    daemon.folder.chmod(0o700)
    try:
        fix = examine(daemon.binaries, daemon.socket, uid=ALICE)["socket"]["fix"]
        assert daemon.folder.stat().st_mode & 0o777 == 0o700
        subprocess.run(fix.removeprefix("sudo "), shell=True, check=True)
        assert problems(examine(daemon.binaries, daemon.socket, uid=ALICE)) == set()
    finally:
        daemon.folder.chmod(0o755)


@pytest.mark.parametrize("staging, check, words", [
    ("mount -t tmpfs none /sys/kernel/btf", "btf", "CONFIG_DEBUG_INFO_BTF"),
    ("mount --bind ten /proc/sys/kernel/perf_event_max_sample_rate", "sysctls",
     f"is 10, below the daemon's {FREQUENCY} Hz"),
    ("mount --bind ten /proc/sys/kernel/perf_event_max_stack", "sysctls", "at 10 frames"),
    (WITHOUT_A_HELPER, "btf", "lacks bpf_task_pt_regs,"),
])
def test_sick_kernel(daemon, scratch, staging, check, words):
    (scratch / "ten").write_text("10\n")
    checks = examine_staged(staging, scratch, daemon)
    assert problems(checks) == {check}
    assert words in checks[check]["message"]


def test_daemon_names_the_feature_that_the_kernel_lacks(root, binaries, scratch):
    result = run_staged(WITHOUT_A_HELPER, scratch, binaries.daemon, "--socket", scratch / "socket", "--state-dir",
                        scratch / "state", "--config", "/dev/null", "--allow-unsafe-kernel")
    assert result.returncode != 0 and "lacks bpf_task_pt_regs," in result.stderr


def test_old_version_with_the_features_will_do(start_daemon, scratch):
    daemon = start_daemon("--history", "no", prefix=["setarch", "--uname-2.6"])
    checks = examine_staged('set -- setarch --uname-2.6 "$@"', scratch, daemon)
    assert problems(checks) == set() and "Linux 2.6" in checks["kernel"]["message"]


def test_daemon_without_a_capability(start_daemon):
    weak = start_daemon("--history", "no", prefix=["setpriv", "--bounding-set=-sys_ptrace"])
    assert "lacks CAP_SYS_PTRACE" in examine(weak.binaries, weak.socket, uid=ALICE)["privileges"]["message"]


def test_daemon_from_before_an_upgrade(daemon, scratch):
    status = {**daemon.call("status"), "version": "0.0.1"}

    def answer():
        with listener.accept()[0] as client:
            client.sendall(msgpack.packb({"id": msgpack.unpackb(client.recv(4096))["id"], "result": status}))

    with socket.create_server(str(scratch / "old"), family=socket.AF_UNIX) as listener:
        threading.Thread(target=answer, daemon=True).start()
        checks = examine(daemon.binaries, scratch / "old")
    assert problems(checks) == {"versions"}
    assert checks["versions"]["fix"] == "sudo systemctl restart cpuprofd"


def test_daemon_that_does_not_answer(root, binaries, scratch):
    with socket.create_server(str(scratch / "stuck"), family=socket.AF_UNIX):
        assert "did not answer" in examine(binaries, scratch / "stuck", "--timeout", "0.1")["socket"]["message"]
