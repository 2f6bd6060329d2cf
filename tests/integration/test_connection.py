"""Reaching a daemon: at a socket, through ssh, or not at all."""

import contextlib
import json
import os
import socket
import subprocess
import threading

import msgpack
import pytest

from harness import FREQUENCY, PATIENCE_SECONDS, run_to_end

# sshd wants a folder in /run, and the default socket is there. The machine's own /run stays out of reach.
OWN_RUN = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /run && mkdir /run/sshd && exec "$@"', "sh"]


@contextlib.contextmanager
def serving(listener, handle):
    """Calls handle(connection) for one connection after another."""
    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    handle(connection)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        listener.shutdown(socket.SHUT_RDWR)
        thread.join()
        listener.close()


def run_alone(*argv):
    """With no daemon at the default socket."""
    return subprocess.run([*OWN_RUN, *argv], capture_output=True, text=True, env={"PATH": os.defpath},
                          timeout=PATIENCE_SECONDS)


def test_status(daemon):
    status = daemon.json("status", "--json")
    assert (status["pid"], status["frequency"]) == (daemon.process.pid, FREQUENCY)
    text = daemon.run("status").stdout
    assert f"PID {daemon.process.pid}" in text and f"{FREQUENCY} Hz" in text and "History   off" in text


def test_the_option_wins_over_the_environment(daemon, binaries):
    binaries.run("status", env={**os.environ, "CPUPROF_SOCKET": str(daemon.socket)})
    binaries.run("status", "--socket", daemon.socket, env={**os.environ, "CPUPROF_SOCKET": str(daemon.folder / "none")})


def test_with_no_daemon_the_error_says_how_to_start_one(root, binaries, scratch):
    assert f"cpuprofd --socket {scratch}/none" in binaries.run("--socket", scratch / "none", "dump", status=1).stderr
    result = run_alone(binaries.client, "dump")
    assert result.returncode == 1 and "systemctl enable --now cpuprofd" in result.stderr


def test_root_gets_a_private_daemon_that_ends_with_the_client(root, binaries):
    result = run_alone("sh", "-c", '"$0" --timeout 60 top --once --delay 0.1 >&2 && ls /run', binaries.client)
    assert result.returncode == 0 and "99 Hz" in result.stderr and result.stdout == "sshd\n", result


def test_a_private_daemon_that_cannot_start_says_why_in_a_line(root, binaries):
    result = run_alone("setpriv", "--bounding-set=-bpf,-sys_admin,-perfmon", binaries.client, "top", "--once")
    assert result.returncode == 1 and result.stderr.count("\n") == 1, result
    assert "cannot start a daemon" in result.stderr and "load BPF programs" in result.stderr


@pytest.mark.parametrize("reply, cause", [
    (None, "did not answer in 0.2s"),
    (b"", "closed the connection"),
    (msgpack.packb({"id": 1, "result": {"strings": []}})[:-2], "closed the connection"),
    (b"HTTP/1.1 400 Bad Request\r\n", "not cpuprof's protocol"),
    (b"\x91" * 100, "not cpuprof's protocol"),
    (b"\xdd\xff\xff\xff\xff", "over 256 MiB"),
    (msgpack.packb({"id": 1, "result": 7}), "not a profile"),
    (msgpack.packb({"id": None, "error": {"code": "limit", "message": "too\x1b many"}}), r"too\x1b many"),
    (msgpack.packb({"id": 1, "error": {"code": "unknown-method", "message": "no such method"}}), "too old for this"),
])
def test_a_daemon_that_answers_badly(binaries, scratch, reply, cause):
    def answer(connection):
        connection.recv(4096)
        if reply is None:
            connection.recv(1)
        else:
            connection.sendall(reply)

    with serving(socket.create_server(str(scratch / "mock"), family=socket.AF_UNIX), answer):
        result = binaries.run("--socket", scratch / "mock", "--timeout", 0.2 if reply is None else 60, "dump", status=1)
    assert result.stdout == "" and cause in result.stderr and result.stderr.count("\n") == 1


@pytest.fixture
def remote(root, binaries, scratch):
    """remote(*args) runs the client with --host, against an sshd on loopback that knows only this test's key."""
    key = scratch / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (scratch / "sshd_config").write_text(f"HostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\n"
                                         "AuthenticationMethods publickey\nPermitUserRC no\n"
                                         f"SetEnv PATH={binaries.client.parent} HOME={scratch}\n")
    (scratch / "ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F none -i {key} -oIdentityAgent=none -oBatchMode=yes '
                                 f'-oUserKnownHostsFile={scratch}/hosts -oStrictHostKeyChecking=no "$@"\n')
    (scratch / "ssh").chmod(0o755)
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]

    def log_in(connection):
        subprocess.run([*OWN_RUN, "/usr/sbin/sshd", "-i", "-e", "-f", scratch / "sshd_config"], stdin=connection,
                       stdout=connection)

    with serving(listener, log_in):
        yield lambda *args, user="root", **options: binaries.run(
            "--host", f"{user}@127.0.0.1:{port}", "--timeout", 60, *args, stdin=subprocess.DEVNULL,
            env={"PATH": str(scratch)}, **options)


def test_host(remote, daemon, programs, scratch):
    awkward = scratch / "it's $HOME; a socket"
    awkward.symlink_to(daemon.socket)
    pid = run_to_end([programs("spin.c"), 0.2])
    found = json.loads(remote("--socket", awkward, "dump", "--pid", pid).stdout)
    assert found["stacks"] == daemon.dump("--pid", pid)["stacks"] != []


def test_host_passes_on_what_went_wrong(remote, scratch):
    assert "no daemon is running" in remote("--socket", scratch / "none", "status", status=1).stderr
    assert "Permission denied" in remote("status", user="no-such-user", status=1).stderr
