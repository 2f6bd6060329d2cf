"""Names come from the best source that can be trusted, and a frame without one says why."""

import json
import os
import re
import resource
import shutil
import socket
import zipfile

import pytest

from harness import ALICE, BOB, FREQUENCY, Daemon, as_user, rows, run_to_end, wait_until
from stacks import (CHAIN, INLINED, SOURCES, assert_stacks, build_id, build_id_path, copy, marked_line, reasons,
                    samples, split_debug, symbol_address, tool)

UNNAMED = (r"stripped\+0x\w+",) * 3


@pytest.fixture(scope="module")
def tree(public):
    """The daemon's folder of debug files."""
    (public / "debug").mkdir()
    return public / "debug"


@pytest.fixture(scope="module")
def daemon(root, binaries, public, tree):
    with Daemon(binaries, public, "--frequency", FREQUENCY, "--history", "no", "--debug-dirs", tree) as running:
        yield running


@pytest.fixture
def unique(programs):
    """A program with DWARF and a build ID of its own."""
    return programs("stacks/chain.c", "-g", f"-Wl,--build-id=0x{os.urandom(20).hex()}")


def test_names_are_bare_and_demangled(daemon, programs):
    assert_stacks(daemon.profile([programs("stacks/names.c")]), "main", "allocate", "shape::Circle::draw",
                  "shape::area<double>", "mycrate::lexer::next", "mycrate::parser::parse", "shop.Cart.total",
                  "Stdlib.List.map", r"Shop\.\+\+", "hashed", "piece")


def test_a_stripped_function_does_not_take_its_neighbours_name(daemon, programs, scratch):
    program = programs("stacks/chain.c")
    tool("objcopy", "--strip-symbol=inner", program, scratch / "gap")
    dump = daemon.profile([scratch / "gap"])
    assert_stacks(dump, "main", "outer", rf"gap\+{symbol_address(program, 'inner'):#x}")
    assert reasons(dump, scratch / "gap") == {"no-symbols"}


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5", "-g -gz", "-g -gz=zlib-gnu", "-g -flto", "-g -m32"])
def test_inlined_functions_are_frames(daemon, programs, flags):
    assert_stacks(daemon.profile([programs("stacks/chain.c", *flags.split())]), *INLINED)


def test_dwarf_without_an_index_of_addresses(daemon, scratch):
    tool("clang", "-O2", "-g", "-o", scratch / "clang", SOURCES / "chain.c")
    assert ".debug_aranges" not in tool("readelf", "--sections", "--wide", scratch / "clang")
    assert_stacks(daemon.profile([scratch / "clang"]), *INLINED)


def test_a_method_inlined_into_a_lambda(daemon, programs):
    assert_stacks(daemon.profile([programs("stacks/lambda.cc", "-g")]), "geometry::Mesh<double>::build",
                  r".*\{lambda\(\)#1\}::operator\(\)", "geometry::Mesh<double>::refine")


def lines_of(daemon, pid):
    """Each function's files and lines."""
    def named():
        profile = daemon.call("profile", pid=[pid], detail=["lines"])
        return "slow-names" not in profile["strings"] and profile

    profile = wait_until(named, "the lines to be read")
    strings, symbols = profile["strings"], rows(profile, "symbols")
    found = {}
    for frame in rows(profile, "frames"):
        found.setdefault(strings[symbols[frame["symbol"]]["name"]], set()).add((strings[frame["file"]], frame["line"]))
    return found


def test_pprof_has_the_line_that_each_function_starts_at(daemon, programs, scratch):
    pid = run_to_end([programs("stacks/chain.c", "-gdwarf-5")])
    wait_until(lambda: "slow-names" not in daemon.run("dump", "--pid", pid, "-o", scratch / "default.pgo").stderr,
               "the lines to be read")
    raw = tool("go", "tool", "pprof", "-raw", scratch / "default.pgo")
    for name in "outer", "inner", "middle", "innermost":
        assert re.search(rf" {name} \S+ s={marked_line('chain.c', name) - 1}\b", raw)


def test_each_frame_has_its_line(daemon, programs):
    found = lines_of(daemon, run_to_end([programs("stacks/chain.c", "-gdwarf-5")]))
    for name in "outer", "inner", "middle", "innermost":
        assert (str(SOURCES / "chain.c"), marked_line("chain.c", name)) in found[name]


@pytest.mark.parametrize("where", ["stripped.debug", ".debug/stripped.debug"])
@pytest.mark.parametrize("proof", ["--build-id", "--build-id=none"])
def test_a_debug_link(daemon, programs, scratch, where, proof):
    stripped = split_debug(programs("stacks/chain.c", "-g", f"-Wl,{proof}"), scratch / "stripped", scratch / where)
    assert_stacks(daemon.profile([stripped]), *INLINED)


@pytest.mark.parametrize("proof", ["--build-id", "--build-id=none"])
def test_another_programs_debug_file_is_refused(daemon, programs, scratch, proof):
    stripped = split_debug(programs("stacks/chain.c", "-g", f"-Wl,{proof}"), scratch / "stripped", scratch / "debug")
    copy(programs("stacks/chain.c", "-g", f"-Wl,{proof}", "-DINNER=wrong"), scratch / "debug")
    assert_stacks(daemon.profile([stripped]), *UNNAMED)


@pytest.mark.parametrize("compression", ["none", "zlib", "zstd"])
def test_a_debug_file_by_build_id(daemon, unique, scratch, tree, compression):
    stripped = split_debug(unique, scratch / "stripped", build_id_path(tree, unique),
                           f"--compress-debug-sections={compression}", link=False)
    assert_stacks(daemon.profile([stripped]), *INLINED)


def test_a_debug_file_that_comes_late_names_the_samples_in_the_window(daemon, unique, scratch, tree):
    pid = run_to_end([split_debug(unique, scratch / "stripped", scratch / "later", link=False)])
    assert_stacks(daemon.dump("--pid", pid), *UNNAMED)
    copy(scratch / "later", build_id_path(tree, unique))
    wait_until(lambda: samples(daemon.dump("--pid", pid), *INLINED), "the names")


@pytest.mark.parametrize("options", [(), ("--relative",), ("--dwarf-5",)], ids=" ".join)
def test_dwz(daemon, programs, scratch, options):
    one, other = (copy(programs("stacks/chain.c", "-g", flag), scratch / flag[1:]) for flag in ("-O2", "-O1"))
    tool("dwz", "--multifile", scratch / "common", *options, one, other)
    assert b"innermost" not in one.read_bytes()
    assert_stacks(daemon.profile([split_debug(one, scratch / "stripped", scratch / "debug")]), *INLINED)


def test_libraries_that_are_mapped_from_an_archive(daemon, programs, scratch):
    offsets = []
    with zipfile.ZipFile(scratch / "app.apk", "w") as archive:
        for name in "first", "second":
            library = programs("stacks/bundled.c", "-shared", "-fPIC", f"-DINNER={name}")
            entry = zipfile.ZipInfo(name)
            entry.extra = bytes(-(archive.fp.tell() + 30 + len(name)) % resource.getpagesize())
            offsets.append(archive.fp.tell() + 30 + len(name) + len(entry.extra) + symbol_address(library, "outer"))
            archive.writestr(entry, library.read_bytes())
    dump = daemon.profile([programs("stacks/bundled.c"), scratch / "app.apk", *offsets], "--user-only")
    for name in "first", "second":
        assert_stacks(dump, "main", "outer", name, share=0.4, within=0.2)


SPLIT = {
    "gcc 4": "gcc -gdwarf-4", "gcc 5": "gcc -gdwarf-5", "gcc compressed": "gcc -g -gz", "gcc 32-bit": "gcc -g -m32",
    "clang 4": "clang -gdwarf-4", "clang 5": "clang -gdwarf-5 -ffunction-sections",
}


def build_split(folder, compiler="gcc -g", *flags):
    """The sampled unit is the second, so that its tables start at no section's start."""
    for name, more in ("other", ["-DLIBRARY", "-Douter=other"]), ("chain", flags):
        tool(*compiler.split(), "-O2", "-gsplit-dwarf", *more, "-c", SOURCES / "chain.c", "-o", f"{name}.o", cwd=folder)
    tool(*compiler.split(), "other.o", "chain.o", "-o", "chain", cwd=folder)
    assert (folder / "chain.dwo").exists()
    return folder / "chain"


@pytest.mark.parametrize("compiler", [
    pytest.param(name, marks=() if name[-1] in "45" else pytest.mark.matrix) for name in SPLIT])
def test_split_dwarf(daemon, scratch, compiler):
    pid = run_to_end([build_split(scratch, SPLIT[compiler])])
    assert_stacks(daemon.dump("--pid", pid), *INLINED)
    assert (str(SOURCES / "chain.c"), marked_line("chain.c", "middle")) in lines_of(daemon, pid)["middle"]


@pytest.mark.parametrize("compiler, packer", [("gcc 4", "llvm-dwp"), ("clang 5", "llvm-dwp"),
                                              pytest.param("gcc 4", "dwp", marks=pytest.mark.matrix)])
def test_a_package_of_split_dwarf(daemon, scratch, compiler, packer):
    program = build_split(scratch, SPLIT[compiler])
    tool(packer, "-o", "chain.dwp", "other.dwo", "chain.dwo", cwd=scratch)
    for file in scratch.glob("*.dwo"):
        file.unlink()
    assert_stacks(daemon.profile([program]), *INLINED)


@pytest.mark.parametrize("flaw", ["missing", "stale", "another's", "unreadable"])
def test_split_dwarf_that_cannot_be_trusted_is_left_out(daemon, scratch, flaw):
    program, split = copy(build_split(scratch), scratch / "program"), scratch / "chain.dwo"
    {"missing": split.unlink, "stale": lambda: build_split(scratch, "gcc -g", "-DINNER=wrong"),
     "another's": lambda: os.chown(split, BOB, BOB), "unreadable": lambda: split.chmod(0o600)}[flaw]()
    dump = daemon.profile([program], "--comm", "program", **as_user(ALICE))
    assert_stacks(dump, *CHAIN)
    assert samples(dump, "middle") == 0


def test_minidebuginfo(daemon, programs, scratch):
    stripped = split_debug(programs("stacks/chain.c"), scratch / "stripped", scratch / "mini", link=False)
    tool("xz", scratch / "mini")
    tool("objcopy", "--add-section", f".gnu_debugdata={scratch / 'mini.xz'}", stripped)
    assert_stacks(daemon.profile([stripped]), *CHAIN)


@pytest.mark.parametrize("kind", ["fifo", "device", "loop"])
def test_a_debug_link_to_what_is_no_file(daemon, unique, scratch, kind):
    debug = scratch / "debug"
    stripped = split_debug(unique, scratch / "stripped", debug)
    debug.unlink()
    os.mkfifo(debug) if kind == "fifo" else debug.symlink_to("/dev/zero" if kind == "device" else debug)
    assert_stacks(daemon.profile([stripped]), *UNNAMED)


@pytest.mark.parametrize("closed", ["private", "private/debug"])
def test_no_names_from_a_debug_file_that_the_user_cannot_read(daemon, unique, scratch, closed):
    stripped = split_debug(unique, scratch / "stripped", scratch / "private/debug")
    (scratch / "debug").symlink_to("private/debug")
    (scratch / closed).chmod(0o700)
    assert_stacks(daemon.profile([stripped]), *INLINED)
    assert_stacks(daemon.profile([stripped], "--comm", "stripped", **as_user(ALICE)), *UNNAMED)


def test_a_debug_file_counts_only_if_it_is_roots_or_the_owners(daemon, unique, scratch):
    for owner, frames in (ALICE, INLINED), (BOB, UNNAMED):
        stripped = split_debug(unique, scratch / str(owner) / "stripped", scratch / str(owner) / "debug")
        os.chown(stripped, ALICE, ALICE)
        os.chown(stripped.with_name("debug"), owner, owner)
        assert_stacks(daemon.profile([stripped]), *frames)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_debuginfod(start_daemon, unique, scratch, spawn):
    stripped = split_debug(unique, scratch / "stripped", scratch / "served/debug", link=False)
    url, log = f"http://127.0.0.1:{(port := free_port())}", scratch / "log"
    with open(log, "w") as output:
        spawn(["debuginfod", "-vv", "-p", port, "-d", ":memory:", "-F", scratch / "served"], stderr=output,
              env={"PATH": os.environ["PATH"], "HOME": str(scratch)})
    find = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(scratch / "cache"), "no_proxy": "*"}
    wait_until(lambda: shutil.rmtree(scratch / "cache", ignore_errors=True) or spawn(
        [shutil.which("debuginfod-find"), "debuginfo", build_id(unique)], env=find).wait() == 0, "the server's scan")

    # The environment alone does not turn it on.
    off = start_daemon("--frequency", FREQUENCY, prefix=("env", f"DEBUGINFOD_URLS={url}"))
    on = start_daemon("--frequency", FREQUENCY, "--debuginfod-urls", url, prefix=("env", "no_proxy=*"))
    pid = run_to_end([stripped])
    wait_until(lambda: samples(on.dump("--pid", pid), *INLINED), "the download")
    assert_stacks(off.dump("--pid", pid), *UNNAMED)


def test_a_debuginfod_that_never_answers_holds_up_nothing(start_daemon, unique, scratch, programs):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        daemon = start_daemon("--frequency", FREQUENCY, "--debuginfod-urls", url, prefix=("env", "no_proxy=*"))
        assert_stacks(daemon.profile([split_debug(unique, scratch / "stripped", scratch / "debug", link=False)]),
                      *UNNAMED)
        listener.settimeout(60)
        with listener.accept()[0]:
            assert_stacks(daemon.profile([programs("stacks/chain.c")]), *CHAIN)


def test_doctor_lists_flaws_by_share_with_their_fixes(daemon, programs, scratch):
    tool("objcopy", "--strip-all", programs("stacks/chain.c"), scratch / "stripped")
    pid = run_to_end(["sh", "-c", f"{scratch}/stripped 0.1; head -c 400000 /dev/urandom | xz -T1 -0"])
    flaws = json.loads(daemon.run("doctor", "--symbols", "--json", "--tree", pid).stdout)["flaws"]
    fixes = {os.path.basename(flaw["path"]): flaw["fix"] for flaw in flaws if flaw["code"] == "no-symbols"}

    assert [flaw["samples"] for flaw in flaws] == sorted((flaw["samples"] for flaw in flaws), reverse=True)
    assert fixes["xz"].startswith("apt install xz-utils-dbgsym") and "do not strip it" in fixes["stripped"]
    assert re.search(rf"\d%  unnamed  {scratch}/stripped\n +no-symbols: .*\n +fix: ",
                     daemon.run("doctor", "--symbols", "--tree", pid).stdout)
    assert "only doctor --symbols" in daemon.run("doctor", "--pid", pid, status=2).stderr
