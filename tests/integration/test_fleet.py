"""`push --clickhouse` and `--fleet`, with real daemons and a real ClickHouse. Most of the hosts' history is made up."""

import json
import re
import shlex
import ssl
import struct
import subprocess
import time
from collections import Counter
from contextlib import ExitStack

import msgpack
import pytest

import clickhouse
from clickhouse import CLUSTER, PASSWORD, USER, Embedded, Proxy
from harness import ALICE, BOB, FREQUENCY, ROOT, Daemon, as_user, run_to_end, wait_until
from synthetic import SECOND, START, Synthetic, compress

# A whole ten minutes, which history still holds in slices of 10 s when the tests end.
PAST = int(time.time()) // 600 * 600 - 1200
MIB = 1 << 20
LENGTHS = {"10s": 10, "1m": 60}
HOSTILE = "x'); DROP TABLE cpuprof.samples; --\\ \"%s{a:b}\t é"


def between(since, until):
    return "--since", f"@{PAST + since}", "--until", f"@{PAST + until}"


def save(profile, folder, level, offset):
    start, length, first = PAST + offset, LENGTHS[level], 1000 + offset // 10
    profile.header["end_ns"] = (start + length) * SECOND
    profile.entries["spans"][0].update(end_ns=profile.header["end_ns"], covered_ns=length * SECOND)
    for sample in profile.entries["samples"]:
        sample.update(time_ns=start * SECOND, cpu=2**32 - 1)

    full = compress(msgpack.packb(profile.message()))
    name = f"{level}-{first:010}-{first + length // 10 - 1:010}-{start * SECOND}-{(start + length) * SECOND}.slice"
    (folder / "history").mkdir(parents=True, exist_ok=True)
    (folder / "history" / name).write_bytes(b"CPUPHIST" + struct.pack("<3I", 1, 0, len(full)) + full)


def write_slice(daemon, offset, seed=0, level="10s"):
    """What a slice holds follows from its time, so one of a minute is the sum of its six."""
    now = {"second": PAST + offset - START}
    profile = Synthetic([now["second"]], detail=())
    for n in range(seed + offset // 10, seed + (offset + LENGTHS[level]) // 10):
        profile.add(5 + n % 7, ["main", "serve", f"parse{n % 3}"], process="web", unit="web.service", **now)
        profile.add(2, ["main", "libc.so.6!read"], ["sys_read", "copy"], process="web", unit="web.service", **now)
        profile.add(3, ["main", "total=Cart.total", "operator[]"], process="db", pid=200, ppid=100, uid=ALICE,
                    comm="writer", unit="db@1.service", cut="depth", **now)
        profile.add(1, ["main", HOSTILE], process=HOSTILE, pid=300, **now).idle(50, **now)
    save(profile, daemon.state, level, offset)


def add_bytes(profile, event, size, stack=(), **cells):
    profile.entries["samples"].append({
        "event": profile.row("events", name=event, unit="bytes", is_gauge=int(event in ("memory", "rss-anon"))),
        "thread": profile.row("threads", process=profile.process("web", 100, 1, 0, "web.service"), tid=0, comm="web"),
        "user_stack": profile.stack(stack, "web", 0), "count": size // MIB * 2, "value": size, **cells})


def write_memory(daemon, offset, level="10s"):
    """`web` grows by 10 MiB a second."""
    profile = Synthetic([PAST + offset - START], detail=())
    size = (100 + offset + LENGTHS[level]) * 10 * MIB
    add_bytes(profile, "rss-anon", size)
    add_bytes(profile, "memory", size, ["main", "fill"])
    add_bytes(profile, "rss-grown", LENGTHS[level] * 10 * MIB)
    save(profile, daemon.state / "memory", level, offset)


def write_kill(daemon, offset):
    profile = Synthetic([PAST + offset - START], detail=())
    kill = profile.row("kills", time_ns=(PAST + offset) * SECOND, anon_bytes=900 * MIB, limit_bytes=901 * MIB)
    add_bytes(profile, "oom-kill", 900 * MIB, ["main", "fill"], kill=kill)
    save(profile, daemon.state / "kills", "10s", offset)


def rewrite_history(daemon, *slices, memory=(), kill=None):
    daemon.stop()
    for path in daemon.state.rglob("*.slice"):
        path.unlink()
    for offset, level in slices:
        write_slice(daemon, offset, level=level)
    for offset, level in memory:
        write_memory(daemon, offset, level)
    if kill:
        write_kill(daemon, kill)
    daemon.start()
    wait_until(lambda: daemon.call("status")["history"]["slices"], "history to be opened")


def contents(*dumps):
    counts = Counter()
    for found in dumps:
        counts.update({key: found["samples"][key] for key in ("user", "kernel", "idle", "incomplete")})
        for row in found["stacks"]:
            counts[row["pid"], row["comm"], *row["kernel_syms"], "|", *row["user_qualified"]] += row["count"]
    return +counts


class Fleet:
    def __init__(self, binaries, store, *options):
        self.binaries, self.store, self.options = binaries, store, options

    def arguments(self, name, url=None):
        return "push", "--clickhouse", url or self.store.url, "--name", name, *self.options

    def push(self, daemon, name, *options, url=None, **settings):
        return daemon.run(*self.arguments(name, url), "--once", *options, **settings)

    def run(self, command, *options, url=None, **settings):
        return self.binaries.run("--fleet", url or self.store.url, command, "--timeout", 60, *options, **settings)

    def json(self, command, *options, **settings):
        return json.loads(self.run(command, "--json", *options, **settings).stdout)

    def assert_equal(self, daemon, name, *selection, uid=None):
        expected = contents(daemon.dump(*selection, uid=uid))
        assert expected and contents(self.json("dump", "--hosts", name, *selection)) == expected

    def assert_equal_memory(self, daemon, name, *selection):
        def figures(found):
            return [[[row[key] for key in keys] for row in found[table]] for table, *keys in (
                ("processes", "pid", "rss_bytes", "growth_bytes"), ("stacks", "pid", "bytes", "user_syms"),
                ("kills", "time", "pid", "process", "unit", "rss_bytes"))]

        found = self.json("memory", "--hosts", name, *selection)
        assert found["processes"] and figures(found) == figures(daemon.json("memory", "--json", *selection))
        return found


@pytest.fixture(scope="module", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        yield


@pytest.fixture(scope="module")
def hosts(root, binaries, public):
    """web1 has ten minutes and a bit; web2 has two minutes."""
    with ExitStack() as stack:
        daemons = {name: Daemon(binaries, public, "--frequency", 19) for name in ("web1", "web2")}
        for offset in range(-10, 620, 10):
            write_slice(daemons["web1"], offset)
        for offset in range(0, 120, 10):
            write_slice(daemons["web2"], offset, seed=4)
            write_memory(daemons["web2"], offset)
        write_kill(daemons["web2"], 70)
        for daemon in map(stack.enter_context, daemons.values()):
            wait_until(lambda: daemon.call("status")["history"]["slices"], "history to be opened")
        yield daemons


@pytest.fixture(scope="module", params=["shards", pytest.param("current", marks=pytest.mark.matrix)])
def fleet(request, binaries, tmp_path_factory, hosts):
    folder = tmp_path_factory.mktemp("store")
    with ExitStack() as stack:
        if request.param == "current":
            if not (clickhouse.CHDB / "node_modules/chdb").exists():
                pytest.skip("./dev matrix fleet fetches chdb")
            fleet = Fleet(binaries, stack.enter_context(Embedded(folder)))
        else:
            if not clickhouse.SERVER:
                pytest.skip("this system has no clickhouse-server")
            first, second = map(stack.enter_context, clickhouse.cluster(folder, 2))
            fleet = Fleet(binaries, first, "--cluster", CLUSTER)
            assert "each server's URL" in fleet.push(hosts["web1"], "web1", url=second.url, status=1).stderr
        fleet.push(hosts["web1"], "web1", "--label", "region=eu", "--label", "tier=front")
        fleet.push(hosts["web2"], "web2", "--label", "region=us", "--label", f"tier={HOSTILE}")
        yield fleet


@pytest.fixture
def shards(fleet):
    return fleet.store.shards


@pytest.fixture
def own(root, binaries, public):
    """A daemon whose history the test may change."""
    daemon = Daemon(binaries, public, "--frequency", 19)
    rewrite_history(daemon, (0, "10s"), (10, "10s"))
    yield daemon
    daemon.stop()


only_debian = pytest.mark.parametrize("fleet", ["shards"], indirect=True)
WEB = "--hosts", "web?"


@pytest.mark.parametrize("selection", [
    between(-10, 620), between(0, 600), between(50, 130), between(10, 20), *((*between(0, 130), *more) for more in [
        ("--unit", "web"), ("--unit", "d[a-c]@*"), ("--unit", "[!w]*", "--unit", "none"), ("--process", HOSTILE),
        ("--cgroup", "system.slice/"), ("--comm", "writer"), ("--user", ALICE), ("--pid", "200,300"), ("--tree", 100),
        ("--dso", "/bin/web"), ("--dso", "[kernel]"), ("--sym", "parse[12]"), ("--sym", "Cart.*"),
        ("--sym", "operator[]"), ("--sym", HOSTILE), ("--sym", "x')*\\\\*"), ("--kernel-only",),
        ("--user-only", "--process", "web")])],  # ALICE differs between workers, and an ID must not
    ids=lambda selection: " ".join(map(str, selection[4:])).replace(str(ALICE), "alice"))
def test_the_fleet_is_the_sum_of_its_hosts(fleet, hosts, selection):
    expected = contents(*(daemon.dump(*selection) for daemon in hosts.values()))
    assert expected and contents(fleet.json("dump", *WEB, *selection)) == expected


def test_more_programs_than_a_statement_can_list(fleet, hosts):
    fleet.store.sql("INSERT INTO cpuprof.threads (day, id, process_name) SELECT "
                    f"toDate({PAST // 86400}), intHash64(number), 'many' FROM system.numbers LIMIT 20000 "
                    "SETTINGS insert_distributed_sync = 1")
    fleet.assert_equal(hosts["web1"], "web1", *between(0, 60), "--process", "many", "--process", "db")


def test_hosts_and_labels_select_and_stay_data(fleet):
    def found(*options):
        return {row["host"] for row in fleet.json("report", "--sort", "host", *between(0, 60), *options)["rows"]}

    assert found("--hosts", "WEB?") == found("--label", "region=eu", "--label", "region=us") == {"web1", "web2"}
    assert found("--label", "region=eu") == found("--hosts", "*1", "--label", "tier=front") == {"web1"}
    assert found("--label", f"tier={HOSTILE}") == {"web2"}
    assert found("--label", "region=us", "--label", "tier=front") == found("--hosts", HOSTILE) == set()
    assert found(*WEB, "--cgroup", "system.sl") == found(*WEB, "--sym", "pars.*") == set()


def test_reports_agree_with_a_host_s_own(fleet, hosts):
    def rows(found):
        return sorted(sorted(row.items()) for row in found["rows"])

    for options in (), ("--sort", "unit"), ("--sort", "pid"), ("--every", "1m"), ("--callers", "serve"):
        arguments = "report", *between(0, 600), *options
        assert rows(fleet.json(*arguments, "--hosts", "web1")) == rows(hosts["web1"].json(*arguments, "--json"))


def test_the_server_sums(fleet):
    with Proxy(fleet.store) as proxy:
        fleet.run("report", *between(-10, 620), "--hosts", "web1", url=proxy.url)
        long = proxy.n_received
        fleet.run("report", *between(0, 30), "--hosts", "web1", url=proxy.url)
    assert long < 1.2 * (proxy.n_received - long)


def test_the_other_readers(fleet):
    assert f"# Source: {fleet.store.url}, pushed on 2 hosts" in fleet.run("report", *WEB, *between(0, 60)).stdout
    assert "parse1" in fleet.run("top", "--once", "--view", "symbols", *WEB, *between(0, 60)).stdout
    assert "web (100) was killed" in fleet.run("dump", "--html", *WEB, *between(0, 120)).stdout
    for sides in (f"@{PAST}..@{PAST + 10}", f"@{PAST + 10}..@{PAST + 20}"), (*between(0, 10), "web2"):
        changes = fleet.json("diff", *WEB, *sides)["symbols"]
        assert changes[0]["symbol"].startswith("parse") and changes[0]["delta"]


def test_sizes_are_read_at_the_end_and_growth_is_summed(fleet, hosts):
    for since, until, kills in (0, 120, 1), (30, 90, 1), (0, 70, 0):
        found = fleet.assert_equal_memory(hosts["web2"], "web2", *between(since, until))
        assert found["processes"][0]["rss_bytes"] == (100 + until) * 10 * MIB and len(found["kills"]) == kills


def test_why_names_the_host_and_a_command_that_works(fleet):
    findings = fleet.json("why", *WEB, *between(0, 120))["findings"]
    (kill,) = [finding for finding in findings if finding["code"] == "oom-kill"]
    assert (kill["host"], kill["process"]) == ("web2", "web")
    assert "fill" in fleet.binaries.run(*shlex.split(kill["next"])[1:]).stdout


def test_what_a_host_lacks_is_a_gap(fleet):
    fleet.run("report", *WEB, *between(0, 120), "--strict")
    result = fleet.run("report", *WEB, *between(0, 180), "--strict", status=1)
    assert "gap: web2: the fleet lacks 60.0 s" in result.stderr and "web1" not in result.stderr
    assert "uneven: web2 was sampled for 120.0 s, and another host for 180.0 s" in \
        fleet.run("report", *WEB, *between(0, 180)).stderr
    assert "web2: the fleet has nothing" in fleet.run("report", *WEB, *between(300, 360), "--strict", status=1).stderr
    fleet.run("report", "--hosts", "none", "--strict", status=1)


def test_what_history_refuses_is_refused(fleet, hosts):
    for arguments in ("dump", "--events"), ("script",), ("report", "--tid", 100), ("report", "--cpu", 0), \
            ("report", "--sort", "cpu"), ("report", "--lines"), ("annotate", "main"):
        assert "history" in hosts["web1"].run(*arguments, *between(0, 60), status=1).stderr
        assert "history" in fleet.run(*arguments, *between(0, 60), status=1).stderr
    fleet.run("report", "--host", "localhost", status=2)
    for option in "--label", "--password-file", "--ca-file":
        hosts["web1"].run("report", option, "a=b", status=2)


def test_lost_replies_and_late_requests_count_once(fleet, own):
    late, faults = [], {"stacks": "reply", "samples": "reply", "slices": "request"}

    def meddle(what, send):
        if (fault := faults.pop(what, None)) is None:
            return send()
        late.append(send) if fault == "request" else send()

    with Proxy(fleet.store, meddle) as proxy:
        while faults:
            fleet.push(own, "flaky", url=proxy.url, status=1)
            assert not contents(fleet.json("dump", "--hosts", "flaky", *between(0, 20)))
        faults["slices"] = "reply"
        fleet.push(own, "flaky", url=proxy.url, status=1)
    assert late.pop()()[0] == 200
    fleet.push(own, "flaky")
    fleet.assert_equal(own, "flaky", *between(0, 20))


def test_history_rolls_up_and_expires_while_a_host_waits(fleet, own):
    def push_the_past():
        """What the daemon has sampled by itself, which would move the store's end to now, gets another host's name."""
        with Proxy(fleet.store) as proxy:
            proxy.edit = lambda rows: re.sub(
                rb"(?s)(.{4})(.{8})\x07waiting",
                lambda row: row[0] if struct.unpack("<I", row[1])[0] < PAST + 600 else row[1] + row[2] + b"\x07ignored",
                rows)
            return fleet.push(own, "waiting", url=proxy.url).stderr

    assert "gap" not in push_the_past()
    # Each history rolls up by itself: first only that of the CPU has, and then only that of memory.
    rewrite_history(own, (0, "1m"), (60, "10s"), memory=[*((n, "10s") for n in range(0, 60, 10)), (60, "1m")], kill=90)
    assert "gap" not in push_the_past()
    fleet.assert_equal(own, "waiting", *between(0, 70))
    assert fleet.json("dump", "--hosts", "waiting", *between(0, 10))["window"]["seconds"] == 60
    assert fleet.assert_equal_memory(own, "waiting", *between(0, 120))["kills"]

    rewrite_history(own, (180, "1m"))
    assert "history no longer holds it" in push_the_past()
    assert "lacks 110.0 s" in fleet.run("report", "--hosts", "waiting", *between(0, 240), "--strict", status=1).stderr


@only_debian
def test_a_shard_stops_and_the_pusher_is_killed(fleet, shards, hosts, binaries, spawn, tmp_path):
    def stop_a_shard(what, send):
        if what == "samples" and not stopped:
            stopped.append(shards[1].kill())
        return send()

    def start(url):
        with open(log, "a") as file:
            return spawn([binaries.client, "--socket", hosts["web1"].socket, *fleet.arguments("steady", url)],
                         stderr=file)

    log, stopped = tmp_path / "log", []
    with Proxy(fleet.store, stop_a_shard) as proxy:
        pusher = start(proxy.url)
        wait_until(lambda: "trying again" in log.read_text(), "a failure")
        pusher.kill()
    fleet.run("report", *between(0, 60), status=1)

    log.write_text("")
    start(None)
    wait_until(lambda: "trying again" in log.read_text(), "a failure")
    shards[1].start()
    wait_until(lambda: "caught up" in log.read_text(), "the pusher to catch up", seconds=120)
    fleet.assert_equal(hosts["web1"], "steady", *between(-10, 620))


def test_real_work_is_sent_as_its_user_sees_it(fleet, start_daemon, programs):
    daemon = start_daemon("--frequency", FREQUENCY, "--history-cmdlines", "yes", "--memory-stacks", "no")
    spin = [programs("spin.c"), 0.1, "spin", "secret-argument"]
    mine, theirs = (run_to_end(spin, **as_user(uid)) for uid in (ALICE, BOB))
    with Proxy(fleet.store) as proxy:
        fleet.push(daemon, "real", url=proxy.url, uid=ALICE)
        assert b"spin" in proxy.sent and b"secret-argument" not in proxy.sent
        found = fleet.json("dump", "--hosts", "real")
        assert {row["uid"] for row in found["processes"]} == {ALICE} and found["samples"]["hidden"] > 0
        fleet.assert_equal(daemon, "real", "--pid", mine, uid=ALICE)

        # The period that was not whole is sent again.
        again = run_to_end(spin, **as_user(ALICE))
        fleet.push(daemon, "real", "--cmdlines", url=proxy.url, uid=ALICE)
        assert b"secret-argument" in proxy.sent
    fleet.assert_equal(daemon, "real", "--pid", f"{mine},{again}", uid=ALICE)
    assert not fleet.json("dump", "--hosts", "real", "--pid", theirs)["stacks"]


@only_debian
def test_passwords_and_certificates(fleet, hosts, tmp_path):
    url = fleet.store.url.replace("//", f"//{USER}@")
    (tmp_path / "password").write_text(PASSWORD + "\n")
    assert "401" in fleet.run("report", url=url, status=1).stderr
    fleet.run("report", "--password-file", tmp_path / "password", url=url)
    fleet.push(hosts["web2"], "web2", url=url, env={"CREDENTIALS_DIRECTORY": str(tmp_path)})
    for secret in url.replace("@", ":hunter2@"), url + "/?password=hunter2":
        assert "hunter2" not in fleet.push(hosts["web2"], "web2", url=secret, status=2).stderr
    assert fleet.json("report", *between(0, 60), url=url.replace(USER, "reader"))["rows"]

    subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert "
                   "-subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(), cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with Proxy(fleet.store, tls=tls) as proxy:
        assert "certificate" in fleet.run("report", url=proxy.url, status=1).stderr and not proxy.sent
        fleet.run("report", "--ca-file", tmp_path / "cert", url=proxy.url)


def test_an_answer_that_is_cut_short_fails(fleet):
    def cut(what, send):
        status, body = send()
        asked.append(what)
        return status, body[:-1] if len(asked) == n else body

    with Proxy(fleet.store, cut) as proxy:
        for n in range(1, 8):
            asked = []
            fleet.run("report", *between(0, 60), url=proxy.url, status=1)


@only_debian
def test_old_days_are_dropped(fleet, shards, hosts):
    for days in 29, 32:
        shards[0].sql(f"INSERT INTO cpuprof.samples_local (day, host) SELECT today() - {days}, 'old'")
    fleet.push(hosts["web2"], "web2", "--retention", "1d")
    assert fleet.store.sql("SELECT count() FROM cpuprof.samples WHERE host = 'old'") == [["1"]]


@pytest.mark.parametrize("fleet", [pytest.param("current", marks=pytest.mark.matrix)], indirect=True)
def test_a_retention_that_the_tables_lack_is_named(fleet, hosts):
    assert "TTL keeps 30 days, and not the 90" in fleet.push(hosts["web2"], "web2", "--retention", "90d").stderr


def test_the_manual_s_queries_give_the_fleet_s_figures(fleet):
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/fleet.md").read_text(), re.S)
    hour = f"time BETWEEN {PAST} AND {PAST + 59} AND host LIKE 'web_'"
    by_unit, by_host, by_function = (
        fleet.store.sql(query.replace("time > now() - 3600", hour).replace("'malloc'", "'serve'")) for query in queries)

    def cores(key, *selection):
        rows = fleet.json("report", "--sort", key, *WEB, *between(0, 60), *selection)["rows"]
        return pytest.approx({row[key]: row["cores"] for row in rows}, abs=1e-5)

    assert {unit: float(value) for _, unit, value in by_unit} == cores("unit")
    assert {host: float(value) for host, value in by_host} == cores("host", "--label", "region=eu")
    assert {unit: float(value) / 60 for unit, value in by_function} == cores("unit", "--sym", "serve")
