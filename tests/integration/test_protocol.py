"""The socket, as another program would use it."""

import os
import re
import socket
import subprocess
import sys

import msgpack
import pytest

from harness import ALICE, FREQUENCY, ROOT, rows, run_to_end


def busy(profile):
    return sum(sample["count"] for sample in rows(profile, "samples"))


def test_the_documented_client_works(daemon, programs, spawn):
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.S)[1]
    run_to_end([programs("spin.c"), 0.3], user=ALICE, group=ALICE, extra_groups=[])

    output = subprocess.check_output([sys.executable, "-c", script], env={"CPUPROF_SOCKET": daemon.socket}, text=True,
                                     user=ALICE, group=ALICE, extra_groups=[], cwd="/")

    assert len(script.splitlines()) <= 10
    assert "('spin_inner', " in output


def test_only_a_compact_profile_leaves_out_blank_columns(daemon, programs):
    run_to_end([programs("spin.c"), 0.2, "compact"])
    whole, compact = (daemon.call("profile", tree=os.getpid(), comm="compact", **extra)
                      for extra in ({}, {"compact": True}))

    assert "line" in whole["frames"]["columns"] and "line" not in compact["frames"]["columns"]
    assert len(whole["frames"]["rows"]) > 1
    assert [{name: cell for name, cell in row.items() if cell} for row in rows(compact, "frames")] == \
           [{name: cell for name, cell in row.items() if cell} for row in rows(whole, "frames")]


def test_every_method_is_documented(daemon):
    page = (ROOT / "docs/protocol.md").read_text()
    assert [method for method in daemon.call("status")["methods"] if f"| `{method}` |" not in page] == []


def test_requests_are_answered_in_order_however_they_arrive(daemon):
    requests = [{"id": "a", "method": "profile", "extra": [1]}, {"id": -2, "method": "nothing"},
                {"id": 2**63, "method": "status", "params": {"extra": 1}}]
    data = b"".join(map(msgpack.packb, requests))

    for pieces in ([data], [bytes([byte]) for byte in data]):
        with daemon.connect() as connection:
            for piece in pieces:
                connection.socket.sendall(piece)
            connection.socket.shutdown(socket.SHUT_WR)
            replies = list(iter(connection.receive, None))

        assert [reply["id"] for reply in replies] == ["a", -2, 2**63]
        assert "samples" in replies[0]["result"] and replies[2]["result"]["frequency"] == FREQUENCY
        assert replies[1]["error"]["code"] == "unknown-method"


@pytest.mark.parametrize("request_", [
    7, [], {}, {"id": [1], "method": "status"}, {"id": "x" * 65, "method": "status"}, {"id": 1, "method": 3},
    {"id": 1, "method": "status", "params": []},
    *({"id": 1, "method": "profile", "params": params} for params in (
        {"pid": "1"}, {"pid": -1}, {"pid": 2**32}, {"comm": 1}, {"sym": ["*"] * 33}, {"comm": "x" * 2000},
        {"detail": ["all"]}, {"since_ns": 2, "until_ns": 1}, {"last_ns": 1.5}, {"user_only": 1})),
    {"id": 1, "method": "subscribe", "params": {"interval_ns": 1}},
    {"id": 1, "method": "unsubscribe"},
], ids=lambda value: str(value)[-40:])
def test_a_bad_request_gets_an_error_and_the_connection_goes_on(daemon, request_):
    with daemon.connect() as connection:
        connection.socket.sendall(msgpack.packb(request_))
        assert connection.receive()["error"]["code"] == "bad-request"
        assert connection.call("status")["protocol"] == 1


@pytest.mark.parametrize("data, code", [
    (b"\xc1", "bad-request"),
    (b"\x91" * 1000, "limit"),
    (b"\xdd\xff\xff\xff\xff", "limit"),
    (b"\x81\xa1a\xdb\x7f\xff\xff\xff", "limit"),
], ids=["not-msgpack", "deep", "long-list", "long-string"])
def test_a_broken_stream_is_closed_and_nobody_else_notices(daemon, data, code):
    with daemon.connect() as bystander, daemon.connect() as connection:
        connection.socket.sendall(data)
        reply = connection.receive()
        assert (reply["id"], reply["error"]["code"], connection.receive()) == (None, code, None)
        assert bystander.call("status")["sampling"]


def test_updates_add_up_to_the_window(daemon, programs):
    with daemon.connect() as connection:
        subscription = connection.send("subscribe", interval_ns=50_000_000, tree=os.getpid(), comm="updates")
        parts = [connection.receive()["result"]]
        run_to_end([programs("spin.c"), 0.4, "updates"])
        connection.send("unsubscribe", subscription=subscription)
        while "update" in (message := connection.receive()):
            assert message["id"] == subscription
            parts.append(message["update"])

        assert message["result"] == {}
        assert connection.request("unsubscribe", subscription=subscription)["error"]["code"] == "not-found"
        whole = connection.call("profile", tree=os.getpid(), comm="updates")

    assert len(parts) > 2
    assert [part["start_ns"] for part in parts[1:]] == [part["end_ns"] for part in parts[:-1]]
    assert sum(map(busy, parts)) == busy(whole) > 100


def test_a_client_that_leaves_in_the_middle_costs_nothing(daemon):
    for method in ("profile", "subscribe") * 20:
        with daemon.connect() as connection:
            connection.send(method, detail=["time"])
    assert "samples" in daemon.call("profile")
