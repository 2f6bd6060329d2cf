"""The configuration file, reloading, and where the daemon can run."""

import json
import signal
import subprocess

import pytest

from harness import ALICE, FREQUENCY, as_user, rows, run_to_end, wait_until


def check(binaries, path, content):
    path.write_bytes(content)
    return subprocess.run([binaries.daemon, "--config", path, "--check"], capture_output=True, text=True)


def test_a_group_that_does_not_exist_is_named(binaries, tmp_path):
    assert 'no group "Root"' in check(binaries, tmp_path / "conf", b"group = Root").stderr
    assert check(binaries, tmp_path / "conf", b"group = root").stderr == ""


def test_file_as_an_editor_on_windows_saves_it(start_daemon):
    config = '\ufeff# Ours\r\n\r\n\tfrequency="123"  # why\r\nwindow = 9s\r\nhistory = No'
    daemon = start_daemon("--window", "7s", config=config)
    status = daemon.call("status")
    assert (status["frequency"], status["window_ns"]) == (123, 7 * 10**9)


def test_settings_as_people_type_them(start_daemon):
    config = ("; Ours\n[Daemon]\nFREQUENCY =\u00a0123 ; why\nwindow: 2M;\nwindow_size = 8mb\n--history-size=1g\n"
              "History Age = 2H")
    status = start_daemon(config=config).call("status")
    assert (status["frequency"], status["window_ns"]) == (123, 120 * 10**9)
    assert (status["history"]["max_size_bytes"], status["history"]["max_age_ns"]) == (1 << 30, 7200 * 10**9)


@pytest.mark.parametrize("content, words", [
    (b"history-size = 1,5G\n", "write it like 512M"),
    (b"history-age = 3M\n", "could be minutes or months"),
    (b"\nfrequency = fast\n", ":2: frequency must be a whole number"),
    (b"frequency = 0\n", ":1: frequency must be"),
    (b"window = 1 fortnight\n", ":1: window must be a duration"),
    (b"show-kernel = perhaps\n", ":1: show-kernel must be yes or no"),
    (b"frequence = 99\n", ':1: there is no setting "frequence"'),
    (b"config = /etc/other\n", ':1: there is no setting "config"'),
    (b"frequency 99\n", ":1: expected NAME = VALUE"),
    ("frequency = 99\n".encode("utf-16"), "save it as UTF-8"),
    (b"#" * 100000, "cannot read"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_mistake_is_named_with_its_line(binaries, tmp_path, content, words):
    result = check(binaries, tmp_path / "conf", content)
    assert result.returncode == 2 and words in result.stderr and result.stderr.count("\n") == 1


def test_reload_takes_a_good_file_whole_and_a_bad_one_not_at_all(start_daemon, programs):
    daemon = start_daemon("--history", "no", config=f"frequency = {FREQUENCY}\n")
    before = run_to_end([programs("spin.c"), 0.1])

    daemon.config.write_text("frequency = 199\nwindow = soon\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "conf:2: window" in daemon.log.read_text(), "the complaint")
    assert daemon.call("status")["frequency"] == FREQUENCY

    daemon.config.write_text(f"window = 5m\ngroup = {ALICE}\nfrequency = {FREQUENCY}\n")
    with daemon.connect(ALICE) as alice:
        assert not alice.call("status")["sees_all"]
        daemon.call("reload")
        assert rows(alice.call("profile", pid=before), "samples")

        daemon.config.write_text("frequency = 199\n")
        daemon.call("reload")
        status = alice.call("status")
    assert (status["sees_all"], status["frequency"], status["window_ns"]) == (False, 199, 60 * 10**9)
    assert daemon.profile([programs("spin.c"), 0.1])["frequency"] == 199


def test_on_demand_samples_only_while_a_client_is_attached(start_daemon, programs):
    daemon = start_daemon("--on-demand", "--frequency", FREQUENCY, "--history", "no")
    unwatched = run_to_end([programs("spin.c"), 0.1])
    assert not daemon.call("status")["sampling"]

    with daemon.connect(ALICE) as viewer:
        viewer.call("subscribe")
        dump = daemon.profile([programs("spin.c"), 0.2], **as_user(ALICE))
    assert "spin_inner" in [row["symbol"] for row in dump["symbols"]]
    wait_until(lambda: not daemon.call("status")["sampling"], "sampling to stop")
    assert daemon.dump("-p", unwatched)["samples"]["total"] == 0


def test_in_a_pid_namespace_it_names_what_is_inside(root, binaries, programs, scratch):
    script = f"""
        "$1" --socket socket --config /dev/null --history no --frequency {FREQUENCY} 2>log & daemon=$!
        until "$2" --socket socket status >/dev/null 2>&1; do kill -0 $daemon || exit 1; sleep 0.05; done
        echo ready; read -r go
        "$3" 0.2 inside & echo $!; wait $!
        "$2" --socket socket --timeout 60 dump --json -o dump.json
        kill $daemon; wait $daemon
    """
    argv = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script, "sh", binaries.daemon,
            binaries.client, programs("spin.c")]
    with subprocess.Popen(argv, cwd=scratch, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        assert shell.stdout.readline() == "ready\n", (scratch / "log").read_text()
        run_to_end([programs("spin.c"), 0.1, "beyond"])
        pid = int(shell.communicate("go\n")[0])
    assert shell.returncode == 0

    stacks = json.loads((scratch / "dump.json").read_text())["stacks"]
    assert {stack["pid"] for stack in stacks if stack["user_syms"][:1] == ["spin_inner"]} == {pid}
    assert "[outside]" in {stack["comm"] for stack in stacks} and "beyond" not in {stack["comm"] for stack in stacks}


def test_in_a_pid_namespace_with_the_wrong_proc_it_says_why_not(root, binaries, scratch):
    result = subprocess.run(["unshare", "--pid", "--kill-child", binaries.daemon, "--socket", scratch / "socket",
                             "--config", "/dev/null", "--history", "no"], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "PID namespace" in result.stderr
