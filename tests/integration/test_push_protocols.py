"""`push --otlp` and `push --pyroscope`, to mocks on loopback."""

import contextlib
import gzip
import json
import re
import socket
import socketserver
import subprocess
import threading
import time
import urllib.parse
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgpack
import pytest

from harness import run_to_end, wait_until
from runtimes import FETCHED
from synthetic import SECOND, Synthetic, many_stacks

DECODE_OTLP = """
import sys
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest
request = ExportProfilesServiceRequest.FromString(sys.stdin.buffer.read())
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size
print(MessageToJson(request, preserving_proto_field_name=True))
"""


def varint(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return number, at


def fields(data):
    """A protocol buffer, as {field: [number or bytes]}."""
    found, at = {}, 0
    while at < len(data):
        tag, at = varint(data, at)
        value, at = varint(data, at)
        if tag & 7:
            value, at = data[at:at + value], at + value
        found.setdefault(tag >> 3, []).append(value)
    return found


@contextlib.contextmanager
def running(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        thread.join()
        server.server_close()


class Receiver(BaseHTTPRequestHandler):
    """Gives the server's `answers` in turn, and then 200. None hangs up."""

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.url = urllib.parse.urlsplit(self.path)
        self.query = dict(urllib.parse.parse_qsl(self.url.query))
        self.status, text = self.server.answers.pop(0) if self.server.answers else (200, b"")
        self.server.requests.append(self)
        if self.status:
            self.send_response(self.status)
            self.send_header("Content-Length", len(text))
            self.end_headers()
            self.wfile.write(text)

    def log_message(self, *words):
        pass


@pytest.fixture
def server():
    with running(HTTPServer(("127.0.0.1", 0), Receiver)) as started:
        started.answers, started.requests, started.url = [], [], f"http://127.0.0.1:{started.server_port}"
        yield started


class History(socketserver.BaseRequestHandler):
    """A daemon whose history is one second, with the server's `profile`. It is still being opened at first."""

    def handle(self):
        start, unpacker, is_open = self.server.start_ns, msgpack.Unpacker(), False
        while data := self.request.recv(4096):
            unpacker.feed(data)
            for request in unpacker:
                params = request.get("params", {})
                if request["method"] == "status":
                    result = {"host": "db1", "history": {"enabled": True, "start_ns": start * is_open},
                              "window": {"start_ns": time.time_ns()}}
                elif params["since_ns"] <= start < params["until_ns"]:
                    result = self.server.profile
                else:
                    result = {**Synthetic().message(), "spans": {"columns": [], "rows": []}}
                is_open = True
                self.request.sendall(msgpack.packb({"id": request["id"], "result": result}))


@pytest.fixture
def pusher(binaries, scratch):
    """pusher(profile, *options) is the command that pushes a Synthetic as one second of the last minute."""
    with running(socketserver.ThreadingUnixStreamServer(str(scratch / "socket"), History)) as daemon:
        daemon.start_ns = start = int(time.time() - 20) // 10 * 10 * SECOND

        def command(profile, *options):
            profile.header.update(start_ns=start, end_ns=start + SECOND, detail=[])
            profile.entries["spans"] = [{"start_ns": start, "end_ns": start + SECOND, "covered_ns": SECOND}]
            for entry in profile.entries["samples"] + profile.entries["cpus"]:
                entry["time_ns"] = start
            daemon.profile = profile.message()
            return ["--socket", scratch / "socket", "--timeout", 60, "push", "--state-dir", scratch, *options]

        command.start = start // SECOND
        yield command


def small():
    profile = Synthetic().add(30, ["main", "serve"], ["vfs_read"], unit="web.service", comm="worker-7")
    return profile.add(10, ["main", "sort"], process="postgres", pid=200, cut="stack-too-large")


def pprof_of(request):
    """Its fields, and each sample's count and labels. It must pass Pyroscope's checks, at the default limits."""
    raw = gzip.decompress(request.body)
    profile = fields(raw)
    strings = [text.decode() for text in profile[6]]
    assert request.url.path == "/ingest" and request.query["format"] == "pprof"
    assert re.fullmatch(r"[\w./-]+\{([\w.]+=[^,{}]*[,}])+", request.query["name"], re.A)
    assert len(raw) <= 2 << 20 and len(profile[2]) <= 16000
    assert time.time() - 3600 < profile[9][0] / SECOND < time.time()
    assert [strings[fields(kind)[1][0]] for kind in profile[1]] == ["samples", "cpu"]
    return profile, [(varint(sample[2][0], 0)[0], {strings[label[1][0]]: strings[label[2][0]]
                                                   for label in map(fields, sample.get(3, []))})
                     for sample in map(fields, profile[2])]


def test_pyroscope_gets_each_sample_once(binaries, pusher, server, scratch):
    (scratch / "token").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    command = pusher(small(), "--pyroscope", server.url, "--label", "the-zone.id=eu,{1}", "--tenant", "a",
                     "--password-file", scratch / "token", "--once")
    for _ in range(2):
        binaries.run(*command)
    [request] = server.requests
    assert request.query["name"] == "cpuprof{host=db1,the_zone.id=eu__1_}"
    assert (request.headers["X-Scope-OrgID"], request.headers["Authorization"]) == ("a", "Bearer secret")
    assert [request.query[key] for key in ("from", "until", "sampleRate")] == \
        [str(pusher.start), str(pusher.start + 1), "100"]
    assert pprof_of(request)[1] == [(30, {"process": "app", "unit": "web.service"}),
                                    (10, {"process": "postgres", "incomplete": "stack-too-large"})]


@pytest.mark.parametrize("options, cause", [
    (["--otlp", "--cluster", "a"], "are for --clickhouse"),
    (["--pyroscope", "--retention", "7d"], "are for --clickhouse"),
    (["--pyroscope", "--cmdlines"], "cannot take --cmdlines"),
    (["--pyroscope", *(f"--label=key{i}=x" for i in range(17))], "at most 16 labels"),
    (["--otlp", "--interval", "1m"], "either --once or --interval"),
    (["--otlp", "--tenant", "a\r\nHost: b"], "printable ASCII"),
    (["--otlp", "--label", "city=K\udcf6ln"], "not UTF-8"),
])
def test_what_cannot_be_sent_as_asked_is_refused(binaries, scratch, server, options, cause):
    assert cause in binaries.run("--socket", scratch / "none", "push", options[0], server.url, *options[1:], "--once",
                                 status=2).stderr


def test_a_large_slice_is_split_and_goes_on_where_it_failed(binaries, pusher, server, spawn):
    server.answers += [(200, b""), (429, b"")]
    spawn([binaries.client, *pusher(many_stacks(17000, 5), "--pyroscope", server.url + "/ingest")])
    wait_until(lambda: len(server.requests) == 3, "the second part to be sent again")
    first, failed, second = server.requests
    assert failed.body == second.body and pprof_of(first)[0][9] != pprof_of(second)[0][9]
    assert [sum(count for count, _ in pprof_of(request)[1]) for request in (first, second)] == [16000, 1000]


@pytest.mark.parametrize("option, answer, is_sent_again", [
    ("--pyroscope", (422, b'{"message":"pushing IngestInput-pprof failed unavailable: empty ring"}'), True),
    ("--otlp", (200, b"\x0a\x08\x08\x01\x12\x04full"), False),
    ("--otlp", (None, b""), True),
    *(pytest.param(*case, marks=pytest.mark.matrix) for case in [
        ("--pyroscope", (422, b'{"message":"pushing IngestInput-pprof failed invalid_argument: too old"}'), False),
        ("--otlp", (400, b""), False),
        ("--otlp", (503, b""), True),
    ]),
])
def test_only_a_refusal_is_a_gap(binaries, pusher, server, option, answer, is_sent_again):
    command = pusher(small(), option, server.url, "--once")
    server.answers.append(answer)
    assert ("gap: " in binaries.run(*command, status=1).stderr) != is_sent_again
    binaries.run(*command)
    assert [request.body for request in server.requests] == [server.requests[0].body] * (1 + is_sent_again)


def decode_otlp(request):
    """For each resource: its attributes, its profile, and each sample's stack from the root, attributes and count."""
    python = FETCHED / "otlp/bin/python"
    if not python.exists():
        pytest.skip("opentelemetry-proto has not been fetched: install micromamba")
    message = json.loads(subprocess.check_output([python, "-c", DECODE_OTLP], input=request.body))
    tables = message["dictionary"]
    strings = tables["string_table"]
    assert all(not table[0] and len(set(map(str, table))) == len(table) for table in tables.values())

    def attributes(holder):
        return {strings[row["key_strindex"]]: row["value"]["string_value"]
                for row in (tables["attribute_table"][i] for i in holder.get("attribute_indices", []))}

    def names(sample):
        return tuple(strings[tables["function_table"][line["function_index"]]["name_strindex"]]
                     for i in tables["stack_table"][sample["stack_index"]]["location_indices"]
                     for line in tables["location_table"][i]["lines"])[::-1]

    for resource in message["resource_profiles"]:
        [profile] = resource["scope_profiles"][0]["profiles"]
        assert [strings[i] for kind in ("sample_type", "period_type") for i in profile[kind].values()] == \
            ["samples", "count", "cpu", "nanoseconds"]
        yield ({pair["key"]: next(iter(pair["value"].values())) for pair in resource["resource"]["attributes"]},
               profile, [(names(row), attributes(row), int(row["values"][0])) for row in profile["samples"]])


def test_otlp_as_opentelemetry_reads_it(binaries, pusher, server):
    binaries.run(*pusher(small(), "--otlp", server.url, "--label", "os.type=mine", "--cmdlines", "--once"))
    [request] = server.requests
    assert (request.path, request.headers["Content-Type"]) == ("/v1development/profiles", "application/x-protobuf")
    (about, profile, samples), (other, other_profile, other_samples) = decode_otlp(request)
    assert about == {"os.type": "mine", "service.name": "web", "host.name": "db1", "process.executable.name": "app",
                     "process.command_line": "app -x", "process.linux.cgroup": "/system.slice/web.service",
                     "systemd.unit": "web.service", "process.pid": "100"}
    assert [int(profile[key]) for key in ("time_unix_nano", "duration_nano", "period")] == \
        [pusher.start * SECOND, SECOND, SECOND // 100]
    assert samples == [(("main", "serve", "vfs_read"), {"thread.name": "worker-7"}, 30)]
    assert other["service.name"] == "postgres" and other_profile["profile_id"] != profile["profile_id"]
    assert other_samples == \
        [(("main", "sort"), {"thread.name": "postgres", "cpuprof.incomplete": "stack-too-large"}, 10)]


def test_both_get_what_a_real_daemon_sampled(start_daemon, programs, server, scratch):
    spin = programs("spin.c")
    # At the default rate a slice has room for every stack, so history draws none at random.
    daemon = start_daemon("--window", "10m", config="history-cmdlines = yes\n")
    pid = run_to_end([spin, 0.5])
    expected = Counter()
    for stack in daemon.dump("--pid", pid)["stacks"]:
        expected[tuple(stack["kernel_syms"] + stack["user_qualified"])[::-1]] += stack["count"]

    daemon.run("push", "--otlp", server.url, "--state-dir", scratch, "--once")
    found = Counter()
    for about, _, samples in (resource for request in server.requests for resource in decode_otlp(request)):
        assert about["host.name"] == socket.gethostname() and "process.command_line" not in about
        for stack, _, count in samples if about.get("process.pid") == str(pid) else ():
            found[stack] += count
    assert found == expected and found

    server.requests.clear()
    daemon.run("push", "--pyroscope", server.url + "/ingest", "--state-dir", scratch, "--once")
    assert sum(count for request in server.requests for count, labels in pprof_of(request)[1]
               if labels.get("process") == "spin") == daemon.dump("--process", "spin")["samples"]["total"]
