"""Stacks of every shape reach their roots, in code without frame pointers, however it was linked."""

import contextlib
import re
import subprocess

import pytest

from harness import FREQUENCY, run_to_end
from stacks import (CHAIN, assert_stacks, copy, daemon_with_largest_ring, for_large_stacks, profile_while_alive,
                    reasons, tool)

NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")

SHAPES = {
    "deep": ("main", "deep", *["descend"] * 2001, "work"),
    "wide": ("main", "wide", *["descend"] * 4, "work"),
    "realigned": ("main", "realigned", "work"),
    "never_returns": ("main", "never_returns", "leave", "work"),
    "threaded": ("thread_main", "work"),
    "orphaned": ("orphan_main", "work"),
    "forked": ("main", "forked", "leave", "work"),
    "coroutine": ("coroutine_main", "work"),
    "trapped": ("main", "trapped", "trap_at_once", ".*", "on_signal", "work"),
}
SIGNAL_SHAPES = {
    "signalled": ("main", "signalled", "raise", "on_signal", "work"),
    "signalled_twice": ("main", "signalled_twice", "on_first_signal", "on_signal", "work"),
    "alternate": ("main", "alternate", "raise", "on_signal", "work"),
}
LAYOUTS = {
    "ld": (),
    "gold": ("-fuse-ld=gold",),
    "lld": ("-fuse-ld=lld",),
    "mold": ("-fuse-ld=mold",),
    "fixed": ("-no-pie",),
    "static": ("-static",),
    "static-pie": ("-static-pie",),
    "one-segment": ("-Wl,-z,noseparate-code,-z,max-page-size=0x200000",),
    "executable-stack": ("-Wl,-z,execstack",),
    "no-eh-frame-header": ("-Wl,--no-eh-frame-hdr",),
    "debug-frame": ("-g", *NO_TABLES),
    "debug-frame-compressed": ("-g", "-gz", *NO_TABLES),
    "frame-pointers": ("-fno-omit-frame-pointer", *NO_TABLES),
    "nothing": ("-fomit-frame-pointer", *NO_TABLES),
    "32-bit": ("-m32",),
    "32-bit-static": ("-m32", "-static"),
}


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    with daemon_with_largest_ring(binaries, public) as running:
        yield running


def profile_of(daemon, programs, shape):
    if shape not in ("deep", "wide", "too_wide", "coroutine"):
        return daemon.profile([programs("stacks/shapes.c"), shape])
    program = programs("stacks/shapes.c", "-DSECONDS=0.35")
    with for_large_stacks(daemon):
        return daemon.profile([program, shape])


@pytest.mark.parametrize("shape", SHAPES)
def test_shape(daemon, programs, shape):
    assert_stacks(profile_of(daemon, programs, shape), *SHAPES[shape])


@pytest.mark.parametrize("shape", SIGNAL_SHAPES)
def test_signal_handlers_lead_back_to_what_they_interrupted(daemon, programs, shape):
    assert_stacks(daemon.profile([programs("stacks/shapes.c"), shape]), *SIGNAL_SHAPES[shape], adjacent=False)


@pytest.mark.parametrize("shape", ["signalled", "signalled_twice", "threaded", "realigned"])
def test_shape_in_32_bits(daemon, programs, shape):
    # The top of a 32-bit thread's stack is not known, so each sample has 64 KiB of it.
    with for_large_stacks(daemon) if shape == "threaded" else contextlib.nullcontext():
        dump = profile_of_32_bit(daemon, programs, shape)
    assert_stacks(dump, *{**SHAPES, **SIGNAL_SHAPES}[shape], adjacent=False)


def profile_of_32_bit(daemon, programs, shape):
    """Their vDSO is read from a living process, so they are run until one has been caught."""
    loop = f"while {programs('stacks/shapes.c', '-m32')} {shape}; do :; done"
    return profile_while_alive(daemon, ["sh", "-c", loop], "--comm", "shapes")


def test_the_vdso_has_its_own_symbols(daemon, programs):
    dump = daemon.profile([programs("stacks/shapes.c"), "in_vdso"])
    assert_stacks(dump, "main", "in_vdso", ".*clock_gettime", "__vdso_clock_gettime", share=0.8, adjacent=False)
    assert {row["module"] for row in dump["symbols"] if row["symbol"] == "__vdso_clock_gettime"} == {"[vdso]"}


def test_a_32_bit_system_call_goes_through_the_vdso(daemon, programs):
    assert_stacks(profile_of_32_bit(daemon, programs, "in_kernel"), "main", "in_kernel", "__kernel_vsyscall",
                  share=0.7, adjacent=False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(daemon, programs, layout):
    assert_stacks(daemon.profile([programs("stacks/chain.c", *LAYOUTS[layout])]), *CHAIN)


def test_a_leaf_without_tables_or_a_frame_keeps_its_caller(daemon, programs):
    program = programs("stacks/shapes.c", "-fno-omit-frame-pointer", "-momit-leaf-frame-pointer", *NO_TABLES)
    assert_stacks(daemon.profile([program, "in_leaf"]), "main", "in_leaf", "count")


def test_frame_pointers_in_32_bits(daemon, programs):
    """There main() realigns its stack, which only tables can describe; so the stack stops just after it."""
    program = programs("stacks/chain.c", "-m32", "-fno-omit-frame-pointer", *NO_TABLES)
    assert_stacks(daemon.profile([program]), *CHAIN, complete=None)


def library(programs, *flags):
    return programs("stacks/chain.c", "-shared", "-fPIC", "-DLIBRARY", *flags, name="library.so")


def test_a_library_that_is_linked_at_a_base(daemon, programs):
    based = library(programs, "-Wl,-Ttext-segment=0x1000")
    assert_stacks(daemon.profile([programs("stacks/host.c"), 0.15, "keep", based]), *CHAIN)


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_no_section_headers(daemon, programs, scratch, hash_style):
    bare = copy(programs("stacks/chain.c", "-rdynamic", f"-Wl,--hash-style={hash_style}"), scratch / "bare")
    with open(bare, "r+b") as file:
        for offset, size in (40, 8), (60, 4):  # e_shoff; e_shnum and e_shstrndx
            file.seek(offset)
            file.write(bytes(size))
    assert_stacks(daemon.profile([bare]), "main", "outer", r"bare\+0x\w+")


def test_a_library_at_the_address_of_another(daemon, programs):
    first, second = (library(programs, f"-DINNER={name}") for name in ("first", "again"))
    dump = daemon.profile([programs("stacks/host.c"), 0.2, "unload", first, second])
    assert_stacks(dump, "main", "outer", "first", share=0.47)
    assert_stacks(dump, "main", "outer", "again", share=0.47)


def test_code_on_huge_pages(daemon, programs):
    assert_stacks(daemon.profile([programs("stacks/huge.c", "-no-pie")]), "main", "moved", share=0.85)


def test_code_that_was_on_huge_pages_before_the_daemon_started(start_daemon, programs, spawn):
    child = spawn([programs("stacks/huge.c", "-no-pie"), "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdout.readline()
    daemon = start_daemon("--frequency", FREQUENCY)
    child.communicate(b"\n")
    assert_stacks(daemon.dump("--pid", child.pid), "main", "moved")


@pytest.mark.parametrize("flags", [(), ("-fuse-ld=lld",), ("-fuse-ld=mold",), ("-fuse-ld=gold",), ("-m32",),
                                   ("-fcf-protection", "-Wl,-z,ibtplt")], ids=" ".join)
def test_a_plt_entry(daemon, programs, flags):
    program = programs("stacks/stub.c", "-fno-builtin", "-pie", *flags)
    slot = re.search(r"^(\w+) .*_SLOT .* labs", tool("readelf", "--relocs", "--wide", program), re.M)[1]
    entry = re.search(r"call +(\w+) <", tool("objdump", "--disassemble=caller", program).rpartition("<caller>:")[2]
                      .split("get_pc_thunk")[-1])[1]
    assert_stacks(daemon.profile([program, slot, entry]), "main", "caller", "labs@plt")


def test_a_stack_that_is_too_large_says_so(daemon, programs):
    dump = profile_of(daemon, programs, "too_wide")
    assert_stacks(dump, "descend", "work", complete=False)
    assert "stack-too-large" in reasons(dump)


def test_code_without_tables_whose_caller_cannot_be_found_says_so(daemon, programs):
    program = programs("stacks/switched.c")
    dump = daemon.profile([program])
    assert_stacks(dump, "call_on_stack", "work", complete=False)
    assert "no-unwind-tables" in reasons(dump, program)


def test_a_stock_program(daemon, scratch):
    (scratch / "input").write_bytes(bytes(range(256)) * 8000 + open("/bin/bash", "rb").read(500000))
    dump = daemon.dump("--pid", run_to_end(["xz", "-T1", "--stdout", scratch / "input"]))
    assert_stacks(dump, "__libc_start_main.*", "lzma_code", adjacent=False)
