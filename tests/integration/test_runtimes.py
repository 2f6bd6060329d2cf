"""Go, and code that is generated at run time."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

import pytest

from harness import ALICE, BOB, as_user, wait_until
from stacks import (ENOUGH_SAMPLES, SOURCES, assert_stacks, daemon_with_largest_ring, for_large_stacks, marked_line,
                    reasons, samples, tool)

GO_MAIN = (r"runtime\.goexit", r"runtime\.main", r"main\.main", r"main\.outer")
GO_KINDS = {
    "leaf": (*GO_MAIN, r"main\.leaf"),
    "deep": (*GO_MAIN, *[r"main\.descend"] * 301, r"main\.leaf"),
    "goroutine": (r"runtime\.goexit", r"main\.main\.func1", r"main\.outer", r"main\.leaf"),
    "system": (*GO_MAIN, r"main\.onSystemStack", r"runtime\.callers", r"runtime\.systemstack", r"runtime\.callers\..*"),
    "vdso": (*GO_MAIN, r"main\.inVdso", "__vdso_clock_gettime"),
}


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    with daemon_with_largest_ring(binaries, public) as running:
        yield running


@pytest.fixture(scope="module")
def go(public):
    def build(name, *arguments):
        if not (public / name).exists():
            tool("go", "build", "-o", public / name, *arguments, cwd=SOURCES,
                 env={"GOCACHE": str(public / "go-cache"), **os.environ, "CC": "gcc"})
        return public / name

    return build


def go_profile(daemon, program, kind):
    """Its stacks are copied in full only once the resolver has seen that it is Go, which asking brings about."""
    with subprocess.Popen([program, kind, "forever"]) as child:
        try:
            wait_until(lambda: samples(daemon.dump("--pid", child.pid), r"main\..*|c_inner|cgo\..*"), "a sample in Go")
            selection = "--pid", child.pid, "--since", f"@{time.time() - 0.001:.3f}"
            wait_until(lambda: samples(daemon.dump(*selection)) >= ENOUGH_SAMPLES, "later samples")
            return daemon.dump(*selection)
        finally:
            child.kill()


@pytest.mark.parametrize("kind", GO_KINDS)
def test_stripped_go(daemon, go, kind):
    program = go("stripped-go", "-ldflags=-s -w", "work.go")
    with for_large_stacks(daemon) if kind == "deep" else contextlib.nullcontext():
        dump = go_profile(daemon, program, kind)
    assert_stacks(dump, *GO_KINDS[kind], share=0.8, adjacent=False)


def test_cgo(daemon, go):
    program = go("cgo", "work.go", "cgo.go")
    assert_stacks(go_profile(daemon, program, "cgo"), *GO_MAIN, r"runtime\.cgocall", "c_outer", "c_inner", share=0.8,
                  adjacent=False)

    tool("strip", "-o", program.with_suffix(".stripped"), program)
    assert_stacks(go_profile(daemon, program.with_suffix(".stripped"), "cgo"), *GO_MAIN, r"runtime\.asmcgocall",
                  r"cgo\.stripped\+0x\w+", share=0.8, adjacent=False)


def test_stripped_go_has_lines(daemon, go):
    dump = daemon.profile([go("stripped-go", "-ldflags=-s -w", "work.go"), "leaf"], "--lines")
    places = {stack["user_lines"][0] for stack in dump["stacks"] if stack["user_syms"][:1] == ["main.leaf"]}
    assert f"{SOURCES / 'work.go'}:{marked_line('work.go', 'leaf')}" in places


class Jit:
    """tests/programs/stacks/jit.c, with a perf map that the test writes."""

    def __init__(self, daemon, child, path=None):
        self.daemon, self.child = daemon, child
        self.address = int(child.stdout.readline(), 16)
        self.map = path or Path(f"/tmp/perf-{child.pid}.map")

    def write(self, text, mode="a"):
        with open(self.map, mode) as file:
            file.write(text)

    def work(self):
        self.child.stdin.write(b"\n")
        self.child.stdin.flush()
        self.child.stdout.readline()

    def dump(self):
        return self.daemon.dump("--tree", self.child.pid, "--comm", "jit")

    def wait_for(self, name):
        wait_until(lambda: samples(self.dump(), "main", name, "callback"), name)
        assert_stacks(self.dump(), "main", name, "callback")


@pytest.fixture
def start_jit(daemon, programs, spawn):
    started = []

    def start(prefix=(), path=None, **options):
        argv = [*prefix, programs("stacks/jit.c")]
        started.append(Jit(daemon, spawn(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options), path))
        return started[-1]

    yield start
    for jit in started:
        jit.map.unlink(missing_ok=True)


def test_a_perf_map_is_read_as_it_grows_and_later_entries_win(start_jit):
    jit = start_jit()
    jit.work()
    assert_stacks(jit.dump(), "main", rf"\[jit\]\+{jit.address + 5:#x}", "callback")
    assert reasons(jit.dump(), "[jit]") == {"no-perf-map"}

    jit.write(f"{jit.address + 8:x} 10 after\n{jit.address - 16:x} 10 before\n")
    wait_until(lambda: reasons(jit.dump(), "[jit]") == {"not-in-perf-map"}, "the map")
    jit.write(f"{jit.address:x} 8 with spaces @ and.cold\n")
    jit.wait_for("with spaces @ and.cold")
    jit.write(f"nonsense\n\0\n{'x' * 200000}\n{jit.address + 4:#018x} 0x2 prefixed\r\n")
    jit.wait_for("prefixed")
    jit.write(f"{jit.address:x} 8 written anew", "w")
    jit.wait_for("written anew")


def test_a_perf_map_that_comes_after_the_process_has_gone(start_jit):
    jit = start_jit()
    jit.work()
    jit.child.communicate()
    assert samples(jit.dump(), "callback")
    jit.write(f"{jit.address:x} 8 posthumous\n")
    jit.wait_for("posthumous")


def test_a_perf_map_must_be_a_file_of_the_processs_user(start_jit, scratch):
    jit = start_jit(**as_user(ALICE))
    jit.work()
    (scratch / "real").write_text(f"{jit.address:x} 8 linked\n")
    os.chown(scratch / "real", ALICE, ALICE)

    for make, owner in ((lambda: os.mkfifo(jit.map), ALICE), (lambda: jit.map.symlink_to(scratch / "real"), ALICE),
                        (lambda: jit.write(f"{jit.address:x} 8 forged\n"), BOB)):
        make()
        os.lchown(jit.map, owner, owner)
        wait_until(lambda: reasons(jit.dump(), "[jit]") == {"perf-map-refused"}, "the refusal")
        jit.map.unlink()
        wait_until(lambda: reasons(jit.dump(), "[jit]") == {"no-perf-map"}, "the map to be missed")

    jit.write(f"{jit.address:x} 8 owned\n")
    os.chown(jit.map, ALICE, ALICE)
    jit.wait_for("owned")


def test_a_perf_map_in_a_container_goes_by_the_inner_pid(start_jit, scratch):
    script = f'exec 3<"$0"; mount --bind {scratch} /tmp; cp /dev/fd/3 /tmp/jit; chmod +x /tmp/jit; exec /tmp/jit'
    jit = start_jit(["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", script],
                    scratch / "perf-1.map")
    jit.write(f"{jit.address:x} 8 contained\n")
    jit.work()
    jit.wait_for("contained")
