"""Starting and stopping cpuprofd."""

import os
import signal
import subprocess

import pytest

from harness import ALICE, PATIENCE_SECONDS, as_user, wait_until


def attempt(binaries, *options, uid=None):
    """Runs a daemon that must refuse to start, in one line. Returns its status and that line."""
    result = subprocess.run([binaries.daemon, "--config", "/dev/null", "--history", "no", *map(str, options)],
                            text=True, capture_output=True, timeout=PATIENCE_SECONDS, **as_user(uid))
    assert result.stdout == "" and len(result.stderr.splitlines()) == 1, result.stderr
    return result.returncode, result.stderr


@pytest.mark.parametrize("options, word", [
    (["--nonsense"], "--nonsense"), (["-x"], "-x"), (["extra"], "extra"), (["--socket"], "needs a value"),
    (["--frequency", "0"], "from 1 to"), (["--frequency", "fast"], "fast"), (["--window", "2h"], "1h"),
    (["--on-demand=maybe"], "yes or no"), (["--socket", ""], "needs a path"),
])
def test_a_wrong_option(binaries, options, word):
    status, line = attempt(binaries, *options)
    assert status == 2 and word in line


def test_without_privileges_it_says_what_to_do(root, binaries, scratch):
    status, line = attempt(binaries, "--socket", scratch / "socket", uid=ALICE)
    assert status == 1 and "BPF" in line and "as root" in line


def test_only_a_stale_socket_is_replaced(binaries, start_daemon, scratch):
    daemon = start_daemon("--history", "no")
    (scratch / "file").write_text("precious")

    status, line = attempt(binaries, "--socket", daemon.socket)
    assert status == 1 and "already listening" in line
    assert daemon.call("status")["pid"] == daemon.process.pid

    status, line = attempt(binaries, "--socket", scratch / "file")
    assert status == 1 and "not a socket" in line
    assert (scratch / "file").read_text() == "precious"

    daemon.kill()
    assert daemon.socket.exists()
    daemon.start()
    daemon.stop()
    assert not daemon.socket.exists()


@pytest.mark.parametrize("given, taken", [(0, -10), (5, 5), (-15, -15)])
def test_it_outranks_ordinary_threads_unless_given_a_priority(start_daemon, given, taken):
    daemon = start_daemon(prefix=("nice", "-n", str(given - os.nice(0))))
    pids = daemon.process.pid, daemon.call("status")["resolver"]["pid"]
    threads = [int(tid) for pid in pids for tid in os.listdir(f"/proc/{pid}/task")]
    assert {os.getpriority(os.PRIO_PROCESS, tid) for tid in threads} == {taken}


def test_reload_takes_a_good_file_and_keeps_going_on_a_bad_one(start_daemon):
    daemon = start_daemon("--history", "no", "--window", "30s", config="frequency = 49\n")
    assert daemon.call("status")["frequency"] == 49

    daemon.config.write_text("frequency = 199\nwindow = 5s\n")
    os.kill(daemon.process.pid, signal.SIGHUP)
    wait_until(lambda: daemon.call("status")["frequency"] == 199, "the new frequency")
    assert daemon.call("status")["window_ns"] == 30 * 10**9

    daemon.config.write_text("frequency = 19\nwindow = soon\n")
    with daemon.connect() as connection:
        assert "conf:2: window" in connection.request("reload")["error"]["message"]
    with daemon.connect(ALICE) as connection:
        assert connection.request("reload")["error"]["code"] == "denied"
    assert daemon.dump()["frequency"] == 199
