"""Who sees what. Alice runs a program that has a mark in every name, and Bob must never receive those bytes."""

import os
import shutil
import signal
import subprocess

import pytest

from harness import ALICE, BOB, FREQUENCY, Daemon, as_user, rows, run_to_end, wait_until

MARK = "zq7marked"
WATCHERS = 61100
EVERYTHING = {"detail": ["cpu", "time", "lines", "addresses"]}
EVENTS = ["cpu-clock", "page-faults", "sched:sched_switch"]
KERNEL_ADDRESSES_START = 0xffff << 48


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    with Daemon(binaries, public, "--frequency", FREQUENCY, "--group", WATCHERS, "--history", "no") as running:
        yield running


@pytest.fixture(scope="module", params=["no", "yes"], ids="keep-tracing={}".format)
def either_daemon(request, daemon):
    """With keep-tracing, the kernel reports every user's waits and wakers, and only the daemon keeps them apart."""
    def reload(config):
        daemon.config.write_text(config)
        daemon.call("reload")

    reload(f"keep-tracing = {request.param}")
    assert request.param == "no" or daemon.call("status")["tracing"]["attached"]
    yield daemon
    reload("")


@pytest.fixture(scope="module")
def marked(programs):
    return programs("marked.c", "-g", f"-DMARK={MARK}", name=MARK)


@pytest.fixture(scope="module")
def alices(daemon, marked):
    """The PID of her running program, once the daemon has samples of it."""
    with subprocess.Popen([marked, MARK], stdout=subprocess.DEVNULL, **as_user(ALICE)) as child:
        try:
            wait_until(lambda: samples(daemon, None, pid=child.pid, sym=f"{MARK}_*") > 20, "Alice's samples")
            yield child.pid
        finally:
            child.kill()


def samples(daemon, caller, groups=(), **query):
    with daemon.connect(caller, groups) as connection:
        return sum(row["count"] for row in rows(connection.call("profile", **query), "samples"))


def queries(pid):
    """Ways to ask for Alice's work without saying the mark, which an error could fairly repeat."""
    aims = [{}, {"pid": pid}, {"tid": pid}, {"tree": pid}, {"tree": os.getpid()}, {"uid": ALICE}, {"sym": "zq7*"},
            {"unit": "*"}, {"cgroup": "/"}, {"dso": "libc.so.6"}, {"kernel_only": True}, {"user_only": True},
            {"cpu": list(range(os.cpu_count()))}, {"step_ns": 10**9}, {"pid": "wrong"}]
    return [{"last_ns": 10**9, **aim, **EVERYTHING} for aim in aims] + [{"since_ns": 1}]


def follow(connection, method, **params):
    """A subscription from its answer to its last update, if it is granted."""
    reply = connection.request(method, interval_ns=10**8, **params)
    if "result" in reply:
        for _ in range(3):
            if "update" not in connection.receive():
                break
        connection.request("unsubscribe", subscription=reply["id"])


def ask_profile(connection, pid):
    for query in queries(pid):
        connection.request("profile", **query)


def ask_memory(connection, pid):
    for query in queries(pid):
        connection.request("memory", **query)


def ask_subscribe(connection, pid):
    for query in queries(pid)[:2]:
        follow(connection, "subscribe", **query)


def ask_unsubscribe(connection, pid):
    connection.request("unsubscribe", subscription=connection.request("subscribe", last_ns=1, **EVERYTHING)["id"])


def ask_record(connection, pid):
    events = ["cpu-clock", "page-faults", "context-switches", "raw_syscalls:sys_enter"]
    for aim in ({"pids": [pid]}, {"tids": [pid]}, {"command": pid}, {"pid": pid}, {}):
        follow(connection, "record", events=events, **aim, **EVERYTHING)


def ask_count(connection, pid):
    for aim in ({"pids": [pid]}, {}):
        follow(connection, "count", events=["task-clock"], **aim)


def ask_heap(connection, pid):
    for aim in ({"pids": [pid]}, {"command": pid}):
        follow(connection, "heap", **aim, **EVERYTHING)


def ask_trace(connection, pid):
    # This one keeps the probes loaded for the others.
    connection.request("trace", locks=True, pid=pid, interval_ns=3600 * 10**9)
    for aim in ({"pid": pid}, {"uid": ALICE}):
        follow(connection, "trace", locks=True, offcpu=True, **aim, **EVERYTHING)
    for query in queries(pid):
        reply = connection.request("trace", locks=True, offcpu=True, past=True, **query)
        connection.request("unsubscribe", subscription=reply["id"])


# For each method: how to ask it about a process, and whether root then gets the mark.
METHODS = {
    "status": (lambda connection, pid: connection.request("status", pid=pid), False),
    "reload": (lambda connection, pid: connection.request("reload"), False),
    "profile": (ask_profile, True),
    "subscribe": (ask_subscribe, True),
    "record": (ask_record, True),
    "count": (ask_count, False),
    "events": (lambda connection, pid: connection.request("events"), False),
    "trace": (ask_trace, True),
    "memory": (ask_memory, True),
    "heap": (ask_heap, False),
    "heap-library": (lambda connection, pid: connection.request("heap-library"), False),
    "unsubscribe": (ask_unsubscribe, True),
}


def received(daemon, uid, ask, pid):
    with daemon.connect(uid) as connection:
        ask(connection, pid)
        return connection.received


def test_every_method_is_covered_here(daemon):
    assert set(daemon.call("status")["methods"]) == set(METHODS)


@pytest.mark.parametrize("method", METHODS)
def test_mark_never_reaches_another_user(either_daemon, alices, method):
    daemon, (ask, carries_samples) = either_daemon, METHODS[method]
    bobs = received(daemon, BOB, ask, alices)
    assert bobs and MARK.encode() not in bobs and b"marked.c" not in bobs
    if carries_samples:
        wait_until(lambda: MARK.encode() in received(daemon, None, ask, alices), "the same questions to show root")


def test_counts_hold_nothing_of_another_user(daemon, alices):
    """They have no names in them, so the mark cannot tell."""
    def counted(connection):
        (counter,) = connection.receive()["update"]["counters"]
        return sum(reading["value"] for reading in counter["readings"])

    with daemon.connect(BOB) as bobs, daemon.connect() as roots:
        for aim, code in [({"pids": [alices]}, "denied"), ({"tids": [alices]}, "denied"), ({"cpus": [0]}, "denied"),
                          ({"command": alices}, "not-found")]:
            assert bobs.request("count", events=["task-clock"], **aim)["error"]["code"] == code

        machine = bobs.request("count", events=["task-clock"])
        assert machine["result"]["own_only"]
        roots.call("count", events=["task-clock"], pids=[alices], interval_ns=10**7)
        wait_until(lambda: counted(roots), "Alice to work")
        bobs.send("unsubscribe", subscription=machine["id"])
        assert counted(bobs) == 0


def test_owner_sees_her_own_and_the_rest_is_one_total(daemon, alices):
    assert alices in [process["pid"] for process in daemon.dump(uid=ALICE)["processes"]]

    dump = daemon.dump(uid=BOB)
    counts = dump["samples"]
    assert {process["uid"] for process in dump["processes"]} <= {BOB}
    assert counts["hidden"] > 20
    assert counts["total"] == counts["user"] + counts["kernel"] + counts["idle"] + counts["hidden"]
    (notice,) = [warning for warning in dump["warnings"] if warning["code"] == "hidden"]
    assert "show-kernel" in notice["fix"] and f"group {WATCHERS}" in notice["fix"]


@pytest.mark.parametrize("key", ["process", "comm", "dso", "sym"])
def test_filter_does_not_tell_a_right_guess_from_a_wrong_one(daemon, alices, key):
    right = MARK + ("_work" if key == "sym" else "")
    assert samples(daemon, None, **{key: right}) > 0

    with daemon.connect(BOB) as connection:
        answers = [connection.call("profile", **{key: guess}) for guess in (right, "no-such-name")]
    for answer in answers:
        assert rows(answer, "samples") == []
        assert {row[column] for row in rows(answer, "cpus") for column in ("user", "kernel", "hidden")} <= {0}
    assert answers[0]["strings"] == answers[1]["strings"]


def test_supplementary_group_sees_everything(daemon, alices):
    assert samples(daemon, BOB, [1234, WATCHERS], pid=alices) > 0
    assert samples(daemon, WATCHERS, pid=alices) > 0
    assert samples(daemon, BOB, [1234], pid=alices) == 0


@pytest.mark.parametrize("kind, mode, owner", [
    ("undumpable", 0o755, (0, 0)),
    ("setuid-root", 0o4755, (0, 0)),
    ("setuid-bob", 0o4755, (BOB, BOB)),
    ("setgid", 0o2755, (0, BOB)),
    ("unreadable", 0o711, (0, 0)),
])
def test_process_that_cannot_be_traced_is_hidden_from_its_user(daemon, marked, scratch, spawn, kind, mode, owner):
    program = shutil.copy(marked, scratch / kind)
    os.chown(program, *owner)
    os.chmod(program, mode)
    child = spawn([program, kind], stdout=subprocess.PIPE, **as_user(ALICE))
    child.stdout.readline()

    query = {"pid": child.pid, "sym": f"{MARK}_*"}
    wait_until(lambda: samples(daemon, None, **query) > 5, "its samples")
    assert samples(daemon, ALICE, **query) == samples(daemon, BOB, **query) == 0


def test_process_with_a_capability_is_hidden_from_its_user(daemon, programs):
    pid = run_to_end(["setpriv", f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups", "--inh-caps=+net_raw",
                      "--ambient-caps=+net_raw", programs("spin.c"), 0.1])
    assert samples(daemon, None, pid=pid, sym="spin_inner") > 0
    assert samples(daemon, ALICE, pid=pid) == 0


def test_hidden_parent_and_earlier_program_stay_hidden(daemon, programs):
    """Root's shell has the mark in its command line. It starts one of Bob's programs, and then becomes another."""
    as_bob = f"setpriv --reuid={BOB} --regid={BOB} --clear-groups {programs('spin.c')} 0.1"
    pid = run_to_end(["sh", "-c", f"i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; {as_bob}; exec {as_bob}", MARK])

    for uid in (None, BOB):
        with daemon.connect(uid) as connection:
            profile = connection.call("profile", tree=pid, **EVERYTHING)
        assert "spin_inner" in profile["strings"]
        assert (MARK.encode() in connection.received) == (uid is None)


def test_waker_of_another_user_stays_hidden(either_daemon, spawn):
    """Alice's program writes to a pipe on which Bob's sleeps."""
    daemon = either_daemon
    reader = spawn(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **as_user(BOB))
    spawn(["sh", "-c", "while sleep 0.01; do echo; done", MARK], stdout=reader.stdin, **as_user(ALICE))

    with daemon.connect() as roots, daemon.connect(BOB) as bobs:
        for connection in (roots, bobs):
            connection.call("trace", offcpu=True, pid=reader.pid, interval_ns=10**8)
        wait_until(lambda: roots.receive() and MARK.encode() in roots.received, "root to see the waker")
        wait_until(lambda: sum(row["count"] for row in rows(bobs.receive()["update"], "samples")) > 1, "Bob's waits")
        assert MARK.encode() not in bobs.received

    for uid in (None, BOB) if daemon.config.read_text().endswith("yes") else ():
        with daemon.connect(uid) as connection:
            assert rows(connection.call("trace", offcpu=True, past=True, pid=reader.pid), "samples")
        assert (MARK.encode() in connection.received) == (uid is None)


def test_history_keeps_owners_apart(start_daemon, marked, spawn):
    daemon = start_daemon("--frequency", FREQUENCY, "--history-cmdlines")
    with spawn([marked, MARK], stdout=subprocess.DEVNULL, **as_user(ALICE)) as child:
        wait_until(lambda: samples(daemon, None, pid=child.pid, sym=f"{MARK}_*") > 5, "Alice's samples")
        child.kill()
    daemon.stop()
    daemon.start()

    for uid in (ALICE, BOB):
        with daemon.connect(uid) as connection:
            for aim in ({}, {"pid": child.pid}, {"uid": ALICE}, {"sym": "zq7*"}, {"step_ns": 10**10}, EVERYTHING):
                connection.request("profile", last_ns=3600 * 10**9, **aim)
            follow(connection, "subscribe", last_ns=3600 * 10**9)
        assert (MARK.encode() in connection.received) == (uid == ALICE)
    assert daemon.state.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("method, params", [
    ("subscribe", {}), ("record", {"events": EVENTS}), ("trace", {"locks": True, "offcpu": True})])
def test_no_kernel_address_in_any_number_or_name(daemon, marked, spawn, method, params):
    child = spawn([marked], stdout=subprocess.DEVNULL, **as_user(BOB))

    def update_with_kernel_frames():
        update = connection.receive()["update"]
        return any(row["kernel_stack"] for row in rows(update, "samples")) and update

    with daemon.connect(BOB) as connection:
        connection.call(method, pid=child.pid, interval_ns=3 * 10**8, **params, **EVERYTHING)
        profile = wait_until(update_with_kernel_frames, "samples in the kernel")

    tables = [table["rows"] for table in profile.values() if isinstance(table, dict)]
    assert max(number for table in tables for row in table for number in row) < KERNEL_ADDRESSES_START
    assert [text for text in profile["strings"] if "0xffff" in text or text.startswith("ffff")] == []


@pytest.mark.alone
def test_show_kernel_gives_function_totals_and_nothing_more(start_daemon, programs):
    """From inside a PID namespace, kernel threads cannot be seen."""
    daemon = start_daemon("--frequency", "999", "--history", "no")

    def kernel_work():
        """Tearing down a network namespace is left to a kernel thread."""
        run_to_end(["sh", "-c", "for i in 1 2 3 4 5; do unshare --net true; done"])
        return [stack for stack in daemon.dump(uid=BOB)["stacks"] if stack["comm"] == "[kernel]"]

    assert kernel_work() == []
    alices = run_to_end(["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=50", "status=none"], **as_user(ALICE))
    daemon.config.write_text("show-kernel = yes\n")
    daemon.process.send_signal(signal.SIGHUP)

    for stack in wait_until(kernel_work, "a kernel thread's samples"):
        assert (stack["pid"], len(stack["kernel_syms"]), stack["user_syms"]) == (0, 1, [])
    assert samples(daemon, BOB, pid=alices) == samples(daemon, BOB, sym="urandom_read_iter") == 0


def test_only_root_reloads(daemon):
    with daemon.connect(BOB, [WATCHERS]) as connection:
        assert connection.request("reload")["error"]["code"] == "denied"
