"""Lock contention and off-CPU time, checked against what the programs measure themselves."""

import gzip
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness import ALICE, BOB, PATIENCE_SECONDS, ROOT, Daemon, as_user, rows, wait_until
from terminal import Terminal
from waits import all_asleep, check_deadlock, codes, has, measured, pairs_of, stacks_of, total, whole

YELLOW, CYAN = 178, 44  # of 256 colours


@pytest.fixture(scope="module")
def waiter(programs):
    return programs("waiter.c")


@pytest.fixture
def trace(daemon, waiter, scratch):
    """trace("locks --all", "convoy 3") gives the JSON and the program's own figures."""
    def run(command, mode, **options):
        result = daemon.run(*command.split(), "-o", scratch / "out.json", waiter, *mode.split(), **options)
        return json.loads((scratch / "out.json").read_text()), measured(result.stdout)

    return run


@pytest.fixture
def deadlock(spawn, waiter):
    """Starts one, and returns the IDs of its two threads once it is complete. "table_first" is also its PID."""
    def start(n_resting=0, prefix=(), uid=None):
        child = spawn([*prefix, waiter, "deadlock", n_resting], stdout=subprocess.PIPE, text=True, **as_user(uid))
        tids = measured(child.stdout.readline() + child.stdout.readline())
        wait_until(lambda: prefix or all_asleep(child.pid, n_resting + 2), "the deadlock")
        return {**tids, "child": child.pid}

    return start


def tracing(daemon):
    return daemon.call("status")["tracing"]


def bpf_descriptors(daemon):
    names = []
    for path in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        try:
            names.append(os.readlink(path))
        except FileNotFoundError:
            pass
    return sorted(name for name in names if name.startswith("anon_inode:bpf"))


@pytest.mark.parametrize("n_waiters", [3, 40])
def test_a_queue_is_blamed_on_the_long_hold_and_not_on_the_last_waker(trace, n_waiters):
    found, own = trace("locks", f"convoy {n_waiters}")
    [pair] = [pair for pair in pairs_of(found, "polite", "hog") if not pair["kind"].startswith("kernel")]
    assert pair == found["pairs"][0]
    assert (pair["lock"], pair["kind"], pair["comm"], pair["outcome"]) == ("table_lock", "mutex", "waiter", "acquired")
    assert pair["waits"] == n_waiters and pair["mean_ns"] <= pair["max_ns"] < pair["wait_ns"]
    assert pair["wait_ns"] >= n_waiters * 0.7e9
    assert total(pairs_of(found, "polite")) == approx(own["waited"], rel=0.1)
    assert not [pair for pair in pairs_of(found, "sleeper") if pair["kind"] == "condvar"]
    assert found["rest_ns"] >= 0.7e9


def test_one_wait_is_shared_between_the_holds_that_it_spans(trace):
    found, own = trace("locks", "relay")
    first, second = (total(pairs_of(found, "polite", holder)) for holder in ("first_holder", "second_holder"))
    assert first >= 0.2e9 and second >= 0.1e9
    assert first + second == approx(own["waited"], rel=0.1)


@pytest.mark.parametrize("flags", [(), ("-static", "-s")], ids=["named", "stripped"])
def test_each_kind_is_told_even_without_names(daemon, programs, scratch, flags):
    result = daemon.run("locks", "--all", "-o", scratch / "out.json", programs("waiter.c", *flags), "kinds")
    found = json.loads((scratch / "out.json").read_text())
    pairs = [pair for pair in found["pairs"] if not pair["kind"].startswith("kernel")]
    [timeout] = [pair for pair in pairs if pair["outcome"] == "timeout"]
    assert (timeout["kind"], timeout["holder_tid"], timeout["holder_syms"]) == ("mutex", timeout["pid"], [])
    long_ones = [pair["kind"] for pair in pairs if pair["wait_ns"] >= 30e6 and pair["holder_tid"] == pair["pid"]]
    assert (long_ones.count("mutex"), long_ones.count("rwlock")) == (4, 2)
    assert {"condvar", "join", "semaphore"} <= {pair["kind"] for pair in pairs}
    if flags:
        return

    for function, holder, kind, lock in [("on_inheriting", "hog", "mutex", "inheriting_lock"),
                                         ("on_robust", "hog", "mutex", "robust_lock"),
                                         ("on_heap", "hog", "mutex", hex(measured(result.stdout)["heap"])),
                                         ("on_read", "writer", "rwlock", "cache_lock"),
                                         ("on_write", "writer", "rwlock", "cache_lock"),
                                         ("on_semaphore", "kinds", "semaphore", "tickets"),
                                         ("on_barrier", "kinds", "barrier", "meeting"),
                                         ("sleeper", "wake_sleepers", "condvar", "queue_filled")]:
        assert {(pair["kind"], pair["lock"]) for pair in pairs_of({"pairs": pairs}, function, holder)} == {(kind, lock)}


def test_a_lock_is_one_lock_in_all_the_processes_that_map_it(trace):
    found, own = trace("locks", "shared")
    pairs = [pair for pair in pairs_of(found, "polite")
             if pair["kind"] == "mutex" and pair["holder_pid"] == own["holder"]]
    assert len({pair["pid"] for pair in pairs}) == len({pair["lock"] for pair in pairs}) == 3
    assert all("shared_hog" in pair["holder_syms"] and pair["wait_ns"] >= 0.5e9 for pair in pairs)


@pytest.mark.parametrize("language", ["C++", "Rust"])
def test_the_locks_of_other_languages(daemon, programs, spawn, scratch, language):
    if language == "Rust":
        program, rest = scratch / "waiter", {"on_condvar": "condvar", "on_park": "park"}
        subprocess.run(["rustc", "--edition=2021", "-O", "-o", program, ROOT / "tests/programs/waiter.rs"], check=True)
    else:
        program, rest = programs("waiter.cc", "-std=c++17"), {"on_condvar": "condvar", "on_future": "condvar"}
    client = spawn([daemon.binaries.client, "--socket", daemon.socket, "--timeout", 60, "locks", "--all", "--json",
                    "sh", "-c", f"echo $$; exec {program}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    pid = int(client.stdout.readline())
    wait_until(lambda: all_asleep(pid, 5), "the threads to queue up")
    found = json.loads(client.communicate()[0])
    found["pairs"] = [pair for pair in found["pairs"] if not pair["kind"].startswith("kernel")]

    [mutex], [rwlock] = pairs_of(found, "on_mutex", "holder"), pairs_of(found, "on_read", "holder")
    assert (mutex["kind"], rwlock["kind"]) == ("mutex", "rwlock")
    assert mutex["lock"].lower().endswith("::table_lock") and rwlock["lock"].lower().endswith("::cache_lock")
    assert {function: pairs_of(found, function)[0]["kind"] for function in rest} == rest


def test_a_deadlock_that_began_before_tracing_is_found_in_a_crowd(daemon, deadlock):
    tids = deadlock(n_resting=1000)
    found = whole(daemon, "locks", "--all", "--duration", 0.5, "-p", tids["child"])
    check_deadlock(found, tids)
    assert total(pairs_of(found, "on_semaphore"), "waits") == 1000
    assert found["pairs"][0]["wait_ns"] <= found["window"]["seconds"] * 1e9


def test_a_deadlock_in_a_container_names_the_threads_as_the_host_does(daemon, deadlock):
    inner = deadlock(prefix=["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"])
    pid = int(Path(f"/proc/{inner['child']}/task/{inner['child']}/children").read_text())
    wait_until(lambda: all_asleep(pid, 2), "the deadlock")
    [other] = {int(name) for name in os.listdir(f"/proc/{pid}/task")} - {pid}
    found = whole(daemon, "locks", "--duration", 0.2, "--tree", inner["child"])
    check_deadlock(found, {"table_first": pid, "index_first": other})


def test_a_wait_that_outlasts_updates_counts_once(daemon, deadlock):
    tids = deadlock()
    found = daemon.json("offcpu", "--json", "--duration", 2.3, "--tid", tids["index_first"])
    [stack] = found["stacks"]
    assert stack["ongoing"] and stack["waits"] == 1 and "index_first" in stack["user_syms"]
    assert 2.3e9 <= stack["wait_ns"] <= found["window"]["seconds"] * 1e9
    assert any("futex" in name for name in stack["kernel_syms"])


def test_off_cpu_time_matches_known_sleeps_and_names_the_waker(trace):
    found, own = trace("offcpu", "naps")
    assert [stack["wait_ns"] for stack in found["stacks"]] == sorted((s["wait_ns"] for s in found["stacks"]))[::-1]
    for function, n, asked_ns in [("short_naps", 20, 0.2e9), ("long_nap", 1, 0.4e9)]:
        stacks = stacks_of(found, function)
        assert total(stacks, "wait_ns", "runqueue_ns") == approx(own[function], rel=0.05)
        assert stacks[0]["waits"] == n and stacks[0]["wait_ns"] >= 0.95 * asked_ns
        assert "schedule" in stacks[0]["kernel_syms"][0] and "do_nanosleep" in stacks[0]["kernel_syms"]
    # Of twenty naps and not of one, as a kernel may fail to report a timer's wake-up.
    naps = stacks_of(found, "short_naps")[0]
    assert naps["runqueue_ns"] > 0 and any("hrtimer_wakeup" in waker["kernel_syms"] for waker in naps["wakers"])
    [waker] = stacks_of(found, "reader")[0]["wakers"]
    assert waker["cause"] == "thread" and waker["tid"] == waker["pid"] and "feeder" in waker["user_syms"]
    assert {stack["comm"] for stack in found["stacks"]} == {"waiter"}


def test_waiting_for_a_cpu_is_set_apart(daemon, programs):
    spin = programs("spin.c")
    found = daemon.json("offcpu", "--json", "taskset", "-c", "0", "sh", "-c", f"({spin} 0.2 & {spin} 0.2; wait) >&2")
    spinners = [stack for stack in found["stacks"] if stack["comm"] == "spin" and stack["kind"] == "preempted"]
    assert total(spinners) == 0 and total(spinners, "runqueue_ns") > 0.2e9


def test_a_storm_is_sampled_and_its_totals_hold(daemon, trace):
    found, own = trace("offcpu", "storm 30000")
    main = [stack for stack in found["stacks"] if stack["tid"] == stack["pid"] and "storm" in stack["user_syms"]]
    assert "sampled" in codes(found) and "lost" not in codes(found)
    assert total(main, "wait_ns", "runqueue_ns") == approx(own["off_cpu"], rel=0.15)
    assert total(stacks_of(found, "long_nap"), "wait_ns", "runqueue_ns") == approx(own["long_nap"], rel=0.05)
    # Ticks are throttled whenever one is slow, storm or not.
    assert {cause for cause, count in daemon.call("status")["window"]["lost"].items() if count} <= {"throttle"}


def test_a_storm_loses_no_time_while_the_daemon_is_behind(root, binaries, public, waiter):
    """In a PID namespace, or other tests' processes would fill the ring too, and so coarsen the result at random."""
    daemon = Daemon(binaries, public, "--history", "no", "--frequency", 1)
    client = f"{binaries.client} --socket {daemon.socket} --timeout {PATIENCE_SECONDS}"
    script = f"""{" ".join(map(str, daemon.argv))} 2>{daemon.log} &
        until {client} status >/dev/null 2>&1; do kill -0 $!; sleep 0.05; done
        {client} offcpu --json sh -c "kill -STOP $!; {waiter} storm 30000 >&2; kill -CONT $!"
        kill $!; wait $!"""
    result = subprocess.run(["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-ec", script],
                            capture_output=True, text=True, timeout=2 * PATIENCE_SECONDS)
    assert result.returncode == 0, result.stderr + daemon.log.read_text()

    found, own = json.loads(result.stdout), measured(result.stderr)
    # The program does not time its own start.
    main = [stack for stack in found["stacks"] if stack["tid"] == stack["pid"] and stack["comm"] == "waiter"
            and ("storm" in stack["user_syms"] or not stack["complete"])]
    assert not [stack for stack in found["stacks"] if stack["complete"] and not stack["kernel_syms"]]
    assert total(main, "wait_ns", "runqueue_ns") == approx(own["off_cpu"], rel=0.15)


def test_kernel_locks_have_both_stacks_and_no_address(daemon, waiter, spawn):
    child = spawn([waiter, "mappings"], stdin=subprocess.PIPE, **as_user(ALICE))

    def contended():
        found = daemon.json("locks", "--all", "--json", "--duration", 0.3, "-p", child.pid, uid=ALICE)
        assert "ffff" not in json.dumps([pair for pair in found["pairs"] if pair["kind"].startswith("kernel")])
        return [pair for pair in pairs_of(found, "populate", "populate") if pair["lock"] == "mmap_lock"]

    pair = wait_until(contended, "contention for mmap_lock")[0]
    assert daemon.json("locks", "--json", "--duration", 0.1, "-p", child.pid, "--user-only")["pairs"] == []
    assert pair["kind"] == "kernel-rwsem" and "rwsem" in pair["waiter_syms"][0]


@pytest.mark.parametrize("selection", ["--process locked-up", "--comm locked-up", f"--user {BOB}",
                                       "--sym table_first --user-only"], ids=["process", "comm", "user", "sym"])
def test_selections(daemon, deadlock, spawn, programs, selection):
    unwanted = deadlock(uid=ALICE)
    child = spawn([programs("waiter.c", name="locked-up"), "deadlock"], stdout=subprocess.DEVNULL, **as_user(BOB))
    wait_until(lambda: all_asleep(child.pid, 2), "the deadlock")
    found = whole(daemon, "locks", "--duration", 0.1, "-p", child.pid, "-p", unwanted["child"], *selection.split())
    expected = [child.pid, unwanted["child"]] if "sym" in selection else [child.pid] * 2
    assert sorted(pair["pid"] for pair in found["pairs"]) == sorted(expected)


def test_an_orphan_of_the_command_is_still_traced(daemon, waiter):
    found = daemon.json("offcpu", "--json", "sh", "-c", f"({waiter} naps &) | cat >&2")
    assert stacks_of(found, "long_nap")[0]["wait_ns"] >= 0.38e9


def test_a_user_sees_only_their_own_waits_and_wakers(daemon, deadlock, spawn, scratch):
    alice, bob = deadlock(uid=ALICE), deadlock(uid=BOB)
    os.mkfifo(scratch / "fifo", 0o666)
    reader = spawn(["cat", scratch / "fifo"], **as_user(ALICE))
    with daemon.connect() as root, daemon.connect(ALICE) as user, open(scratch / "fifo", "w") as fifo:
        wait_until(lambda: all_asleep(reader.pid, 1), "cat to read")
        root.call("trace", offcpu=True, pid=[bob["child"], reader.pid], interval_ns=3600 * 10**9)
        user.call("trace", offcpu=True, locks=True, interval_ns=3600 * 10**9)
        fifo.close()
        reader.wait()
        seen = {}
        for name, connection in ("root", root), ("user", user):
            connection.send("unsubscribe", subscription=1)
            seen[name] = {row["pid"] for row in rows(connection.receive()["update"], "processes")}
    assert {bob["child"], reader.pid, os.getpid()} <= seen["root"]
    assert {alice["child"], reader.pid} <= seen["user"] and not {bob["child"], os.getpid()} & seen["user"]


def test_a_user_has_a_limit_and_bad_requests_are_refused(daemon):
    with daemon.connect(BOB) as user:
        for params in {}, {"locks": 1}, {"locks": True, "past": "yes"}, {"locks": True, "interval_ns": 1}:
            assert user.request("trace", **params)["error"]["code"] == "bad-request"
        for _ in range(4):
            user.call("trace", locks=True)
        assert user.request("trace", locks=True)["error"]["code"] == "limit"
        daemon.run("locks", "--duration", "1ms", uid=ALICE)


def test_the_probes_go_when_the_last_client_leaves_or_dies(daemon, spawn):
    wait_until(lambda: not tracing(daemon)["attached"] and "anon_inode:bpf_iter" not in bpf_descriptors(daemon),
               "earlier traces to end")
    at_rest = bpf_descriptors(daemon)
    clients = [spawn([daemon.binaries.client, "--socket", daemon.socket, command, "--json", "-p", os.getpid(),
                      "--duration", "1h"], stdout=subprocess.PIPE) for command in ("locks", "offcpu")]
    wait_until(lambda: tracing(daemon)["traces"] == 2, "both traces")
    clients[0].kill()
    wait_until(lambda: tracing(daemon)["traces"] == 1, "the first trace to end")
    assert tracing(daemon)["attached"] and len(bpf_descriptors(daemon)) > len(at_rest)
    clients[1].send_signal(signal.SIGINT)
    assert "stacks" in json.loads(clients[1].communicate()[0]) and clients[1].returncode == 0
    wait_until(lambda: not tracing(daemon)["attached"] and bpf_descriptors(daemon) == at_rest, "the probes to go")


def test_keep_tracing_answers_for_the_past(start_daemon, waiter):
    daemon = start_daemon("--history", "no", "--on-demand", config="keep-tracing = yes\n")
    with subprocess.Popen([waiter, "relay"], stdout=subprocess.PIPE, text=True) as child:
        own = measured(child.communicate()[0])
    for selection in [], ["--last", "50s"]:
        found = daemon.json("locks", "--json", "-p", child.pid, *selection)
        assert total(pairs_of(found, "polite")) == approx(own["waited"], rel=0.1)
    assert "gap" in codes(found)
    assert daemon.json("locks", "--json", "-p", child.pid, "--until=-50s")["pairs"] == []

    daemon.config.write_text("")
    daemon.call("reload")
    wait_until(lambda: not tracing(daemon)["attached"], "the probes to go")
    assert "keep-tracing" in daemon.run("locks", "--last", "10s", status=1).stderr


def test_a_trace_is_saved_and_exported_like_any_profile(daemon, binaries, waiter, scratch):
    saved = scratch / "naps.cpuprof"
    daemon.run("offcpu", "-o", saved, waiter, "naps")
    found = json.loads(binaries.run("offcpu", "--json", "-i", saved).stdout)
    asleep_ns = total(stacks_of(found, "long_nap"))

    def folded_usec(*arguments):
        lines = binaries.run(*arguments, "--folded", "-i", saved).stdout.splitlines()
        return sum(int(line.split()[-1]) for line in lines if ";long_nap;" in line)

    assert folded_usec("offcpu") == folded_usec("dump") == approx(asleep_ns / 1000, abs=2)
    queued_ns = total(stacks_of(found, "long_nap"), "runqueue_ns")
    assert folded_usec("offcpu", "--event", "runqueue") == approx(queued_ns / 1000, abs=2)
    for name, read in [("a.html", bytes), ("a.speedscope.json", bytes), ("a.pprof", gzip.decompress)]:
        binaries.run("offcpu", "-i", saved, "-o", scratch / name)
        assert b"long_nap" in read((scratch / name).read_bytes())
    assert "← long_nap" in binaries.run("top", "-i", saved, "--view", "waits", env={"LC_ALL": "C.UTF-8"}).stdout
    assert "no waits for locks" in binaries.run("locks", "-i", saved, status=1).stderr

    events = daemon.json("offcpu", "--events", "--event", "off-cpu", "sh", "-c", f"{waiter} naps >&2")
    assert len({event["time"] for event in events if has(event["user_syms"], "short_naps")}) == 20


def test_text_puts_waiter_and_holder_side_by_side(daemon, deadlock):
    tids = deadlock()
    text = daemon.run("locks", "--duration", 0.1, "-p", tids["child"], env={"LC_ALL": "C.UTF-8"}).stdout
    assert "# Source: the live daemon" in text and re.search(r"%\)  mutex index_lock  1 wait, mean ", text)
    assert re.search(rf"waiter {tids['table_first']} +DEADLOCK; held by waiter {tids['index_first']}\n", text)
    assert re.search(r"← table_first +→ index_first\n", text)


def test_the_viewer_traces_only_while_it_shows_waits(daemon, deadlock):
    tids = deadlock(n_resting=1)
    argv = [daemon.binaries.client, "--socket", daemon.socket, "top", "--delay", 0.2, "-p", tids["child"]]
    with Terminal(argv) as terminal:
        terminal.wait("Locks")
        terminal.press("6")
        terminal.wait(r" 1 .*mutex index_lock in waiter.*DEADLOCK", r"← table_first +→ index_first", absent="semaphore")
        colours = {cell[0]: cell[1] for line in terminal.cells() for cell in line if cell[0] in "←→"}
        assert colours == {"←": YELLOW, "→": CYAN}
        terminal.press("Space")
        terminal.wait("semaphore tickets")
        terminal.press("7")
        terminal.wait("Runqueue", "← on_semaphore", "still asleep")
        terminal.press("1")
        wait_until(lambda: not tracing(daemon)["attached"], "the probes to go")
        terminal.quit()


def test_exit_statuses_and_wrong_usage(daemon, scratch):
    daemon.run("locks", "sh", "-c", "exit 7", status=7)
    daemon.run("offcpu", "/nonexistent", status=127)
    assert "no-match" in daemon.run("offcpu", "--duration", "1ms", "--comm", "nobody-here", "--strict", status=1).stderr
    for words in ["locks --duration 1 true", "locks --duration soon", "offcpu --json --folded", "offcpu -i x true",
                  "locks --last 1s --duration 1s", "offcpu --depth 0"]:
        assert "--help" in daemon.run(*words.split(), status=2).stderr
    daemon.run("locks", "-o", "/nonexistent/x", "touch", scratch / "ran", status=1)
    assert not (scratch / "ran").exists()
