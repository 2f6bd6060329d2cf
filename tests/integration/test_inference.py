"""Stacks go on through code that has no unwind tables, and through probes; and are whole only if they reach a root."""

import json
import subprocess

import pytest

from harness import Programs, run_to_end
from shares import assert_share
from stacks import assert_stacks, copy, daemon_with_largest_ring, for_large_stacks, samples, tool
from test_python import EVAL, fetched

NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fomit-frame-pointer")
PARTS = "sorting|printing|copying"
GENERATED = r"\[jit\]\+0x\w+"

SHAPES = {
    "realigned": ("_start", "main", "realigned", "work"),
    "never_returns": ("_start", "main", "never_returns", "leave", "work"),
    "signalled": ("_start", "main", "signalled", "raise", "on_signal", "work"),
    "threaded": ("thread_main", "work"),
}
FOREIGN = {
    "multiply": ("main", "multiply", "__gmpz_mul"),
    "wrong_tables": ("main", "wrong_tables", "mistaken", "work"),
}
LUA = "local t = 0; while os.clock() < 0.2 do for i = 1, 1e5 do t = (t + i * i) % 1000003 + math.sin(i) end end"
PYTHON = """
import time
def length(i):
    return len(str(i)) + sum(sorted([i % 7, i % 5]))
def work():
    found = {}
    for i in range(20000):
        found[i % 99] = length(i) * 1.5 + i * i % 13
while time.process_time() < 1:
    work()
"""


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    with daemon_with_largest_ring(binaries, public) as running:
        yield running


@pytest.fixture(scope="module")
def musl(public):
    return Programs(public / "musl", "musl-gcc")


def foreign(programs, *flags):
    return programs("stacks/foreign.c", "-lgmp", "-lpcre2-8", *flags)


def inferred(dump):
    return {name for stack in dump["stacks"] for name, mark in zip(stack["user_syms"], stack.get("user_inferred", ()))
            if mark}


@pytest.mark.parametrize("flags", [(), ("-static", *NO_TABLES)], ids=["dynamic", "static"])
def test_musl(daemon, musl, flags):
    program = musl("stacks/library.c", *flags)
    dump = daemon.profile([program])
    assert_stacks(dump, "_start", "main", "work", PARTS, adjacent=False)
    assert_stacks(dump, "main", "work", PARTS)

    dump = daemon.profile([program, "thread"])
    assert_stacks(dump, r"__clone|libc\.so\+0x\w+", r"start|libc\.so\+0x\w+", "work", PARTS)


def test_musl_stripped(daemon, musl, scratch):
    program = copy(musl("stacks/library.c", "-static", *NO_TABLES), scratch / "bare")
    tool("strip", program)
    assert_stacks(daemon.profile([program, "signal"]), *[r"bare\+0x\w+"] * 9)


def test_a_return_address_in_a_register(daemon, musl):
    dump = daemon.dump("--pid", run_to_end([musl("stacks/library.c"), "vfork"]))
    assert_stacks(dump, "main", "forking")
    assert samples(dump, "main", "forking", "vfork", complete=True) > 0


@pytest.mark.parametrize("shape", SHAPES)
def test_shape_without_tables(daemon, programs, shape):
    dump = daemon.profile([programs("stacks/shapes.c", *NO_TABLES), shape])
    assert_stacks(dump, *SHAPES[shape], adjacent=False)
    assert SHAPES[shape][-2] in inferred(dump)


def test_what_tables_give_is_not_marked_as_inferred(daemon, programs):
    dump = daemon.profile([programs("stacks/chain.c")])
    assert samples(dump, "main", "outer", "inner") > 0
    assert inferred(dump).isdisjoint({"outer", "inner"})


@pytest.mark.parametrize("kind", FOREIGN)
def test_assembly(daemon, programs, kind):
    assert_stacks(daemon.profile([foreign(programs), kind]), *FOREIGN[kind], share=0.9)


def test_the_jit_of_pcre2(daemon, programs):
    program = foreign(programs)
    with for_large_stacks(daemon):
        dump = daemon.profile(["sh", "-c", f"{program} match; {program} match"])
    assert_stacks(dump, "main", "match", "pcre2_match_8", "pcre2_jit_match_8", ".*", GENERATED, share=0.85, within=0.2)


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_a_trampoline_keeps_its_caller(daemon, programs, flag):
    dump = daemon.profile([foreign(programs, flag), "trampoline"])
    assert_stacks(dump, "main", "trampoline", GENERATED, "work")
    assert "trampoline" in inferred(dump)


@pytest.mark.parametrize("kind", ["fiber_to_zero", "fiber_to_stub"])
def test_a_fiber_that_reaches_its_entry_is_whole(daemon, programs, kind):
    program = foreign(programs)
    with for_large_stacks(daemon):
        dump = daemon.profile(["sh", "-c", f"{program} {kind}; {program} {kind}"])
    assert_stacks(dump, "fiber_main", "work", share=0.9, within=0.2)


@pytest.mark.parametrize("jit", ["-jon", "-joff"])
def test_luajit(daemon, jit):
    dump = daemon.profile(["luajit", jit, "-e", LUA])
    assert_stacks(dump, "__libc_start_main.*", "lua_cpcall", "lua_pcall", adjacent=False)


@pytest.mark.matrix
def test_the_trampolines_of_python(daemon):
    dump = daemon.profile([fetched("3.12"), "-X", "perf", "-c", PYTHON])
    assert_stacks(dump, "_start", "Py_BytesMain", "py::work:.*", "work", share=0.7, adjacent=False)


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["3.13", "3.14"])
def test_the_jit_of_python_is_called_by_the_interpreter(daemon, version):
    """Its frames are large, and hold return addresses from the interpreter's earlier calls."""
    dump = daemon.profile(["env", "PYTHON_JIT=1", fetched(version), "-c", PYTHON])
    native = {row["symbol"] for row in dump["symbols"] if row["module"].startswith(("python", "lib", "[jit]"))}
    stacks = [{**stack, "user_syms": [name for name in stack["user_syms"] if name in native]}
              for stack in dump["stacks"] if samples({"stacks": [stack]}, GENERATED)]
    assert_stacks({"stacks": stacks}, EVAL, GENERATED)


def test_return_probes(daemon, programs):
    """The workload's own probes take a while to set and to remove."""
    program = programs("stacks/probed.c")
    assert_stacks(daemon.profile([program]), "main", *["descend"] * 6, "work", share=0.85)
    assert_stacks(daemon.profile([program, "often"]), "main", "often", share=0.8)


def test_hidden_tables_give_the_same_stacks(root, build):
    query = "select count(distinct printf('%x', value * 7919 % 100003)) from generate_series(1, 400000)"
    output = subprocess.run([build / "tests/bench/hidden-tables", "250", "sqlite3", ":memory:", query], check=True,
                            stdout=subprocess.PIPE).stdout
    tally = json.loads(output)["all"]
    total = tally["whole"] + tally["cut"] + tally["wrong"]
    assert_share(tally["wrong"], total, (0, 0.005), within=0.05)
    assert_share(tally["whole"], total, (0.95, 1))
