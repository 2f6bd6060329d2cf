"""Fair shares: whatever one user does to the daemon, the others are still answered."""

import contextlib
import os
import re
import resource
import select
import socket
import time

import msgpack
import pytest

from harness import ALICE, BOB, ROOT, Daemon, as_user, rows, run_to_end, wait_until

CONNECTIONS_PER_USER = 512
SUBSCRIPTIONS_PER_CONNECTION = 16
SUBSCRIPTIONS_PER_USER = 1024
RARELY = {"interval_ns": 3600 * 10**9, "last_ns": 1}
HEAVY = {"id": 1, "method": "profile", "params": {"last_ns": 5 * 10**9, "detail": ["cpu", "time"]}}

# Where docs/security.md states each limit of daemon/base/limits.h.
STATED = [
    "| Connections | | {CONNECTIONS_PER_USER} | Past {CONNECTIONS_CROWDED},",
    "each user gets {CONNECTIONS_PER_USER_CROWDED}. Past {CONNECTIONS_MAX}, only root",
    "| Subscriptions | {SUBSCRIPTIONS_PER_CONNECTION} | {SUBSCRIPTIONS_PER_USER} |",
    "| Past {SUBSCRIPTIONS_CROWDED}, each user gets {SUBSCRIPTIONS_PER_USER_CROWDED} |",
    "| Traces of waits | | {TRACES_PER_USER} | Past {TRACES_CROWDED},",
    "an `id` of {REQUEST_ID_MAX_BYTES} bytes",
    "| Unread output | Past {OUTPUT_PER_CONNECTION_BYTES},",
    "| Past {OUTPUT_PER_USER_BYTES}, none of theirs does | Past {OUTPUT_TOTAL_BYTES},",
    "has read nothing for {OUTPUT_STALL_NS},",
    "| {QUERY_WORKERS_MAX} of the window, and 1 of history |",
    "1 part in {QUERY_TIME_PARTS} of the daemon's time, after a burst of {QUERY_BURST_NS}",
    "at once | {MEASUREMENTS_PER_USER} | {MEASUREMENTS_PER_USER} | {root_measurements} |",
    "| Perf events | {PERF_EVENTS_PER_USER}, and {PERF_EVENTS_OF_USERS} for all users",
    "| {RECORDING_RATE_PER_USER}; with `-a`, {RECORDING_MACHINE_RATE_PER_USER} for each event | {RECORDING_RATE_MAX} |",
    "at most {RECORDING_EVENTS_MAX} events and a count {COUNTING_EVENTS_MAX},",
    "period is at least {RECORDING_HARDWARE_PERIOD_MIN}.",
]
UNITS = {"": "", "KIB": " KiB", "MIB": " MiB", "NS_PER_SEC": " s"}


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with Daemon(binaries, public, "--window", "5m", "--history", "no") as running:
        yield running


@pytest.fixture
def connect(daemon):
    """connect(uid) for connections that stay open until the test ends."""
    def connect_as(uid):
        # The kernel notes the effective user at connect(), which is quicker than a fork for each of hundreds.
        os.seteuid(uid)
        try:
            return stack.enter_context(daemon.connect())
        finally:
            os.seteuid(0)

    with contextlib.ExitStack() as stack:
        yield connect_as
    wait_until(lambda: daemon.call("status")["connections"] == 1, "every connection to be refunded")


def flood(connection, request):
    """Sends the request until the socket takes no more, reads nothing, and returns how many went."""
    data, n = msgpack.packb(request), 0
    connection.socket.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while n < 100000:
            n += connection.socket.send(data * 100) // len(data)
    return n


def assert_others_are_served(daemon, programs):
    start_ns = time.time_ns()
    pid = run_to_end([programs("spin.c"), 0.3], **as_user(ALICE))
    for uid in (ALICE, None):
        with daemon.connect(uid) as connection:
            assert "spin_inner" in connection.call("profile", pid=pid, since_ns=start_ns)["strings"]


def test_connections_are_limited_for_each_user(daemon, connect, programs):
    held = [connect(BOB) for _ in range(CONNECTIONS_PER_USER)]
    assert held[-1].call("status")["connections"] >= CONNECTIONS_PER_USER
    assert connect(BOB).receive()["error"]["code"] == "limit"
    assert "connections" in daemon.run("status", uid=BOB, status=1).stderr
    assert_others_are_served(daemon, programs)

    held[0].socket.close()
    wait_until(lambda: daemon.run("status", uid=BOB, status=None).returncode == 0, "the refund")


def test_crowd_leaves_room_for_a_newcomer_and_for_root(daemon, connect, programs):
    for uid in range(BOB, BOB + 4):
        assert [connect(uid) for _ in range(CONNECTIONS_PER_USER)][-1].call("status")

    latecomer = [connect(BOB + 4) for _ in range(9)]
    assert latecomer[7].call("status")
    assert latecomer[8].receive()["error"]["code"] == "limit"
    assert_others_are_served(daemon, programs)


def test_subscriptions_are_limited(daemon, connect):
    for _ in range(SUBSCRIPTIONS_PER_USER // SUBSCRIPTIONS_PER_CONNECTION):
        connection = connect(BOB)
        for _ in range(SUBSCRIPTIONS_PER_CONNECTION):
            connection.send("subscribe", **RARELY)
    for _ in range(SUBSCRIPTIONS_PER_CONNECTION):
        assert "result" in connection.receive()

    assert "a connection can have" in connection.request("subscribe", **RARELY)["error"]["message"]
    wait_until(lambda: "error" in connect(BOB).request("subscribe", **RARELY), "the limit of the user")
    connect(ALICE).call("subscribe", **RARELY)


def test_flood_that_never_reads_is_held_back(daemon, connect, programs):
    flooders = [connect(BOB) for _ in range(50)]
    for connection in flooders:
        assert flood(connection, HEAVY) < 100000
    assert_others_are_served(daemon, programs)


def test_turns_go_by_user_and_not_by_connection(daemon, connect):
    """One user's 200 connections each ask 5 times and end. Another's comes later, asks 30 times, and ends first."""
    request = msgpack.packb({"id": 1, "method": "status"})
    with daemon.paused():
        for connection in [connect(BOB + 500) for _ in range(200)]:
            connection.socket.sendall(request * 5)
            connection.socket.shutdown(socket.SHUT_WR)
        latecomer = connect(BOB + 501)
        latecomer.socket.sendall(request * 30)
    assert [latecomer.receive() for _ in range(30)][-1]["result"]["connections"] > 180


def test_user_who_hoards_replies_is_cut_off(daemon, connect, programs):
    """Long command lines make each reply more than a socket holds, and 250 more than a user may leave unread."""
    start_ns = time.time_ns()
    script = 'for i in $(seq 100); do "$0" 0.02 "$i$1"; done'
    shell = run_to_end(["sh", "-c", script, programs("spin.c"), "x" * 4000], **as_user(BOB))
    query = {"tree": shell, "since_ns": start_ns, "until_ns": time.time_ns()}

    hoarders = select.poll()
    for connection in [connect(BOB) for _ in range(250)]:
        connection.send("profile", **query)
        hoarders.register(connection.socket, select.POLLHUP)
    assert_others_are_served(daemon, programs)
    wait_until(lambda: hoarders.poll(0), "the daemon to hang up")


def test_security_page_states_these_limits():
    page = " ".join((ROOT / "docs/security.md").read_text().split())
    defined = re.findall(r"#define (\w+) \(?(\d+)(?: \* (\w+))?", (ROOT / "daemon/base/limits.h").read_text())
    limits = {name: f"{int(number):,}{UNITS[unit]}" for name, number, unit in defined}
    limits["root_measurements"] = int(limits["MEASUREMENTS_PER_USER"]) * int(limits.pop("MEASUREMENT_ROOT_FACTOR"))

    assert set(re.findall(r"{(\w+)}", "".join(STATED))) == set(limits)
    assert [text for phrase in STATED if (text := phrase.format(**limits)) not in page] == []


def test_200_viewers_each_get_every_update(daemon, connect):
    viewers = [connect(ALICE) for _ in range(100)] + [connect(BOB + n) for n in range(100)]
    for viewer in viewers:
        viewer.send("subscribe", last_ns=10**9)

    ends = [viewer.receive()["result"]["end_ns"] for viewer in viewers]
    for viewer, end in zip(viewers, ends):
        first, second = viewer.receive()["update"], viewer.receive()["update"]
        assert abs(first["start_ns"] - end) < 10**6 and abs(second["start_ns"] - first["end_ns"]) < 10**6
        assert sum(span["covered_ns"] for span in rows(second, "spans")) > 0
