"""`cpuprof heap`, as an ordinary user: on commands and running processes, under each allocator."""

import contextlib
import gzip
import json
import os
import re
import shutil
import socket
import subprocess
import threading
from datetime import datetime
from pathlib import Path

import pytest

from harness import ALICE, BOB, ROOT, Daemon, Programs, as_user, wait_until
from shares import assert_share
from stacks import tool

MIB = 1 << 20
INTERVAL, PIECE, PIECES = 256 * 1024, 32 * 1024, 2048
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    """At this rate its ring buffer holds all the samples of a workload, so the interval stays even if it stalls."""
    with Daemon(binaries, public, "--frequency", 263, "--history", "no") as running:
        yield running


def amounts(heap, function):
    stacks = [stack for stack in heap["stacks"] if function in stack["user_syms"]]
    return {kind: sum(stack[f"{kind}_bytes"] for stack in stacks) for kind in ("live", "allocated")}


def assert_pieces(n_bytes, what, n=PIECES):
    assert_share(round(n_bytes / INTERVAL), n, PIECE / INTERVAL, within=0.05, what=what)


def assert_habits(heap, kept=(), dropped=()):
    for function in kept:
        assert_pieces(amounts(heap, function)["live"], function)
    for function in dropped:
        assert amounts(heap, function)["live"] == 0, function
        assert_pieces(amounts(heap, function)["allocated"], function)


def assert_all_habits(heap):
    parent = max(heap["stacks"], key=lambda stack: stack["live_bytes"])["pid"]
    heap = {"stacks": [stack for stack in heap["stacks"] if stack["pid"] == parent]}
    assert_habits(heap, ["keep_malloc", "keep_calloc", "keep_realloc", "keep_aligned", "keep_posix"],
                  ["drop_at_once", "drop_elsewhere"])
    assert amounts(heap, "keep_one") == {"live": 64 * MIB, "allocated": 64 * MIB}
    assert amounts(heap, "keep_mapped") == {"live": 64 * MIB, "allocated": 96 * MIB}


def codes(heap):
    return {warning["code"] for warning in heap["warnings"]}


def start_waiting(spawn, program, uid=ALICE, **options):
    child = spawn([program, "wait"], **PIPES, **as_user(uid), **options)
    assert child.stdout.readline() == "ready\n"
    return child


def start_client(daemon, spawn, pid, *options):
    client = spawn([daemon.binaries.client, "--socket", daemon.socket, "--timeout", 60, "heap", "-p", pid, *options],
                   **PIPES, stderr=subprocess.PIPE, **as_user(ALICE))
    assert "watching" in (line := client.stderr.readline()), line
    return client


def heap_of_running(daemon, spawn, program, **options):
    child = start_waiting(spawn, program, **options)
    client = start_client(daemon, spawn, child.pid, "--json")
    assert child.communicate("\n")[0] == "ready\n" and child.returncode == 0
    return json.loads(client.communicate()[0])


def is_patched(pid):
    """A probe is written into a private copy of a page of code."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return any(map(int, re.findall(r"^\S+ r-xp \S+ \S+ [1-9].*?^Anonymous: +(\d+)", smaps, re.M | re.S)))


def code_of(pid):
    """The bytes of its C library's code."""
    start, end = re.search(r"^(\w+)-(\w+) r-xp .*/libc\.so", Path(f"/proc/{pid}/maps").read_text(), re.M).groups()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))


def test_a_command_and_its_children(daemon, programs):
    heap = daemon.json("heap", "--json", "sh", "-c", f"{programs('heap/habits.c')} && true", uid=ALICE)
    assert_all_habits(heap)
    assert_pieces(amounts(heap, "drop_at_once")["allocated"], "in the parent and its child", n=2 * PIECES)
    assert not codes(heap) & {"probes", "partial", "lost"}
    live = [stack["live_bytes"] for stack in heap["stacks"]]
    assert live == sorted(live, reverse=True)
    assert {"keep_malloc", "keep_mapped"} <= {stack["user_syms"][0] for stack in heap["stacks"]}


def test_a_static_command_is_seen_from_its_start(daemon, programs):
    assert_all_habits(daemon.json("heap", "--json", programs("heap/habits.c", "-static"), uid=ALICE))


def test_without_the_library_a_command_is_still_seen_from_its_start(daemon, programs):
    assert_all_habits(daemon.json("heap", "--json", "--no-preload", programs("heap/habits.c"), uid=ALICE))
    daemon.run("heap", "--no-preload", "sh", "-c", 'test -z "$LD_PRELOAD"', uid=ALICE)


def test_forked_workers_are_sampled_independently(daemon, programs):
    heap = daemon.json("heap", "--json", programs("heap/workers.c"), uid=ALICE)
    assert_share(amounts(heap, "work")["live"] // INTERVAL, 64, 0.5, within=0.35, what="workers")


def test_a_storm_of_large_blocks_is_thinned_out_without_bias(daemon, programs):
    """200,000 blocks of up to 64 KiB. The stated error is two standard errors at least, so this allows six."""
    heap = daemon.json("heap", "--json", programs("heap/churn.c"), 200000, 65536, uid=ALICE)
    exact = sum(1 + i * 2654435761 % 65536 for i in range(200000))
    assert abs(heap["allocated_bytes"] - exact) <= 3 * heap["allocated_error_bytes"]


def test_a_running_process(daemon, programs, spawn):
    heap = heap_of_running(daemon, spawn, programs("heap/habits.c"))
    assert_all_habits(heap)
    assert "probes" in codes(heap)


def test_probes_state_their_cost_and_warn_of_a_high_rate(daemon, programs):
    """The program does nothing but hit them, and the warning comes at 5% of a core."""
    said = daemon.run("heap", programs("heap/churn.c", "-static"), 50000, 512, uid=ALICE).stderr
    assert float(re.search(r"about ([\d.]+) microseconds", said)[1]) > 0 and "the probes are heavy" in said


def test_exceptions_longjmp_and_seccomp(daemon, programs, spawn):
    leaps = programs("heap/leaps.cc", "-static")
    assert_habits(heap_of_running(daemon, spawn, leaps), ["keep_new"], ["drop_new"])
    assert_habits(daemon.json("heap", "--json", programs("heap/leaps.cc"), uid=ALICE), ["keep_new"], ["drop_new"])


def test_probes_touch_one_process_and_go_with_a_killed_client(daemon, programs, spawn):
    alices, others = (start_waiting(spawn, programs("heap/habits.c")) for _ in range(2))
    bobs = start_waiting(spawn, programs("heap/habits.c"), uid=BOB)
    assert "permission denied" in daemon.run("heap", "-p", bobs.pid, uid=ALICE, status=1).stderr

    client = start_client(daemon, spawn, alices.pid)
    assert code_of(alices.pid) != code_of(bobs.pid) == code_of(others.pid)
    assert is_patched(alices.pid) and not is_patched(bobs.pid) and not is_patched(others.pid)
    client.kill()
    wait_until(lambda: code_of(alices.pid) == code_of(bobs.pid), "the probes to go")


def test_a_privileged_exec_ends_it(daemon, programs, spawn, scratch):
    setuid = shutil.copy(programs("heap/habits.c"), scratch)
    os.chown(setuid, BOB, BOB)
    os.chmod(setuid, 0o4755)
    untouched = start_waiting(spawn, setuid)
    shell = spawn(["sh", "-c", f"echo; read line; exec {setuid} wait"], **PIPES, **as_user(ALICE))
    shell.stdout.readline()
    client = start_client(daemon, spawn, shell.pid, "--json")
    print(file=shell.stdin, flush=True)
    assert shell.stdout.readline() == "ready\n"
    wait_until(lambda: code_of(shell.pid) == code_of(untouched.pid), "the probes to go")
    shell.communicate("\n")
    heap = json.loads(client.communicate()[0])
    assert "privileged" in codes(heap) and "keep_" not in json.dumps(heap)


def test_quota(daemon, spawn):
    sleepers = [spawn(["cat"], **PIPES, **as_user(BOB + 1)) for _ in range(5)]
    with contextlib.ExitStack() as stack:
        replies = [stack.enter_context(daemon.connect(BOB + 1)).request("heap", pids=[cat.pid]) for cat in sleepers]
    assert [reply.get("error", {}).get("code") for reply in replies] == [None] * 4 + ["limit"]


def test_no_library_is_taken_from_another_users_socket(daemon, scratch):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(scratch / "socket"))
        os.chmod(scratch / "socket", 0o666)
        subprocess.run(["perl", "-e", "listen(STDIN, 1) or die"], stdin=server, check=True, **as_user(BOB))
        client = subprocess.Popen([daemon.binaries.client, "--socket", scratch / "socket", "heap", "true"],
                                  stderr=subprocess.PIPE, text=True, **as_user(ALICE))
        with server.accept()[0] as connection:
            assert b"heap-library" not in connection.recv(4096)
    assert "neither root's nor yours" in client.communicate()[1]


def test_a_thread_is_refused(daemon):
    done = threading.Event()
    thread = threading.Thread(target=done.wait, daemon=True)
    thread.start()
    assert "is a thread" in daemon.run("heap", "-p", thread.native_id, status=1).stderr
    done.set()


@pytest.mark.parametrize("options", ["-o x.prom", "-o x.events", "--json --depth 3", "--svg --unfold",
                                     "--folded --limit 3", "--cpuprof --allocated", "--no-preload -p 1"])
def test_options_that_would_do_nothing_are_refused(daemon, options):
    assert "for " in daemon.run("heap", *options.split(), "true", uid=ALICE, status=2).stderr


def test_a_command_keeps_its_status_and_the_text_tells_what_it_lacks(daemon):
    text = daemon.run("heap", "sh", "-c", "exit 5", uid=ALICE, status=5).stdout
    assert "before the start are not seen" in text and "+-" in text
    assert "command not found" in daemon.run("heap", "/no/such/program", uid=ALICE, status=127).stderr


def test_a_saved_profile_serves_report_diff_and_exports(daemon, programs, scratch):
    before, after = scratch / "before.cpuprof", scratch / "after.cpuprof"
    daemon.run("heap", "-o", before, "true", uid=ALICE)
    daemon.run("heap", "-o", after, programs("heap/habits.c"), uid=ALICE)

    assert re.search(r"64\.0 MiB.*keep_one", daemon.run("report", "-i", after).stdout)
    assert re.search(r"96\.0 MiB.*keep_mapped", daemon.run("report", "-i", after, "-e", "heap-allocated").stdout)
    assert re.search(rf";keep_one {64 * MIB}$", daemon.run("dump", "--folded", "-i", after).stdout, re.M)
    diff = daemon.json("diff", "--json", before, after)
    grown = {row["symbol"]: row for row in diff["symbols"]}
    assert diff["unit"] == "bytes" and grown["keep_one"]["delta"] == 64 * MIB
    assert grown["keep_malloc"]["significant"] and "drop_at_once" not in grown

    assert "no single samples" in daemon.run("dump", "--events", "-i", after, status=1).stderr
    pprof = gzip.decompress(daemon.run("dump", "--pprof", "-i", after, text=False).stdout)
    assert b"inuse_space" in pprof and b"alloc_space" in pprof


def test_diff_of_two_moments_shows_what_grew(daemon, spawn, scratch):
    saved = scratch / "run.cpuprof"
    child = spawn(["perl", "-e", "$| = 1; print qq(\\n); while (<STDIN>) { vec($kept[$.], $_ << 20, 8) = 1; print }"],
                  **PIPES, **as_user(ALICE))
    child.stdout.readline()
    client = start_client(daemon, spawn, child.pid, "-o", saved)

    def reading_of(n_mib):
        dump = daemon.json("dump", "--json", "-i", saved)
        return sum(stack["value"] for stack in dump["stacks"]) >= n_mib * MIB and dump["window"]

    print(32, file=child.stdin, flush=True)
    first = wait_until(lambda: reading_of(32), "a reading")
    child.communicate("64\n")
    client.communicate()
    last = reading_of(96)
    ranges = ("..".join(str(datetime.fromtimestamp(time)) for time in (window["start"], window["end"] - 1e-4))
              for window in (first, last))
    most = daemon.json("diff", "--json", "-i", saved, *ranges)["symbols"][0]
    assert (most["before"], most["after"]) == pytest.approx((32 * MIB, 96 * MIB), abs=4 * MIB)


@pytest.mark.parametrize("library", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_other_allocators(daemon, programs, spawn, library):
    flags = "-Wl,--no-as-needed", f"-l:{library}"
    habits, leaps = programs("heap/habits.c", *flags), programs("heap/leaps.cc", *flags)
    assert_all_habits(daemon.json("heap", "--json", habits, uid=ALICE))
    assert_all_habits(heap_of_running(daemon, spawn, habits))
    assert_habits(daemon.json("heap", "--json", leaps, uid=ALICE), ["keep_new"], ["drop_new"])
    assert_habits(heap_of_running(daemon, spawn, leaps), ["keep_new"], ["drop_new"])


def test_an_allocator_that_is_linked_in(daemon, programs):
    habits = programs("heap/habits.c", "-l:libjemalloc_pic.a", "-lm")
    assert_all_habits(daemon.json("heap", "--json", habits, uid=ALICE))


@pytest.mark.parametrize("flags", [(), ("-static",)])
def test_musl(daemon, scratch, spawn, flags):
    habits = Programs(scratch / "musl", gcc="musl-gcc")("heap/habits.c", *flags)
    assert_all_habits(daemon.json("heap", "--json", habits, uid=ALICE))
    assert_all_habits(heap_of_running(daemon, spawn, habits))


@pytest.mark.parametrize("flags", [("-O",), ("--cfg", "arena")])
def test_rust(daemon, scratch, flags):
    tool("rustc", "--edition=2021", *flags, "-o", scratch / "habits", ROOT / "tests/programs/heap/habits.rs")
    heap = daemon.json("heap", "--json", scratch / "habits", uid=ALICE)
    assert_habits(heap, ["keep_boxes"], ["drop_boxes"])
    assert ("probes" in codes(heap)) == ("arena" in flags)


def test_go_survives_and_is_said_to_have_its_own_heap(daemon, scratch, spawn):
    mixed = scratch / "mixed"
    tool("go", "build", "-o", mixed, ROOT / "tests/programs/heap/mixed.go")
    for heap in (daemon.json("heap", "--json", mixed, uid=ALICE), heap_of_running(daemon, spawn, mixed)):
        assert_habits(heap, ["keep_c"])
        assert "own-heap" in codes(heap)


def test_operators_that_only_a_plug_in_brings(daemon, programs):
    script = f"import ctypes; leaps = ctypes.CDLL('{programs('heap/leaps.cc', '-shared', '-fPIC')}'); " \
             "assert leaps.leap() == 11; leaps.keep_new(); leaps.drop_new()"
    heap = daemon.json("heap", "--json", "/usr/bin/python3", "-c", script, uid=ALICE)
    assert_habits(heap, ["keep_new"], ["drop_new"])
