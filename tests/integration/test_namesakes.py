"""Different functions with one name, and different names for one piece of code."""

import json
import re

import pytest

from harness import ROOT, run_to_end
from stacks import tool

SOURCES = ROOT / "tests/programs/namesakes"
STATICS = ("namesakes/main.c", *(SOURCES / name for name in ("store.c", "disk/util.c", "net/util.c")))
OURS = "alone", "main", "overloads", "folded"
ALL_SUMS = "sum_ages | sum_prices | sum_weights"


def callees(dump, caller):
    stacks = (stack["user_qualified"] for stack in dump["stacks"])
    return {stack[stack.index(caller) - 1] for stack in stacks if caller in stack[1:]}


def rows_of(dump, symbol):
    return sorted(row["qualified"] for row in dump["symbols"] if row["symbol"] == symbol and row["module"] in OURS)


def test_static_functions_by_their_symbols(daemon, programs):
    dump = daemon.profile([programs(*STATICS)])
    assert rows_of(dump, "process") == ["process (main.c)", "process (store.c)"]
    assert rows_of(dump, "whole") == ["whole"]
    assert [bool(re.fullmatch(r"flush \(util\.c\) #\w{8}", name)) for name in rows_of(dump, "flush")] == [True, True]


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-g -flto", "-g -gsplit-dwarf"])
def test_static_functions_by_their_dwarf(daemon, programs, flags):
    dump = daemon.profile([programs(*STATICS, *flags.split())])
    assert rows_of(dump, "process") == ["process (main.c)", "process (store.c)"]
    if "-gsplit-dwarf" not in flags:  # GCC writes one .dwo file over the other
        assert rows_of(dump, "flush") == ["flush (disk/util.c)", "flush (net/util.c)"]
    assert rows_of(dump, "check") == ["check (main.c)", "check (store.c)"]
    assert rows_of(dump, "shared") == ["shared"]


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5"])
def test_a_namesake_counts_though_nothing_in_its_unit_runs(daemon, programs, flags):
    dump = daemon.profile([programs("namesakes/alone.c", SOURCES / "unused.c", flags)])
    assert rows_of(dump, "check") == ["check (alone.c)"]
    assert rows_of(dump, "shared") == ["shared"]


@pytest.fixture(scope="module")
def overloads(daemon, programs):
    return run_to_end([programs("namesakes/overloads.cc", "-g")])


def test_parameters_are_added_only_where_needed(daemon, overloads):
    assert {row["qualified"] for row in daemon.dump("--pid", overloads)["symbols"]} >= {
        "Image::Image()", "Image::Image(Image const&)", "Image::size()", "Image::size() const", "encode(int)",
        "encode(char const*)", "decode", "parse(int)", "clamp(int)", "clamp(double)",
        "(anonymous namespace)::Cart::total", "(anonymous namespace)::Invoice::total",
        *(f"main::{{lambda}}::operator() (overloads.cc:{number})"
          for number, line in enumerate((SOURCES / "overloads.cc").read_text().splitlines(), 1) if "[]()" in line)}


def test_a_name_that_is_cut_keeps_its_end(daemon, overloads):
    rows = [row for row in daemon.dump("--pid", overloads)["symbols"] if row["symbol"].startswith("Table")]
    assert sorted(row["qualified"].rpartition("::")[2] for row in rows) == ["erase_row", "insert_row"]
    assert [len(name) for name in {row["symbol"] for row in rows}] == [1023]


def test_a_name_is_the_same_whatever_is_selected_or_saved(daemon, binaries, overloads, scratch):
    assert rows_of(daemon.dump("--pid", overloads, "--sym", "encode(int)"), "encode") == ["encode(int)"]
    daemon.run("dump", "--pid", overloads, "-o", scratch / "saved.cpuprof")
    saved = json.loads(binaries.run("dump", "-i", scratch / "saved.cpuprof").stdout)
    assert rows_of(saved, "encode") == ["encode(char const*)", "encode(int)"]


@pytest.mark.matrix
def test_history_keeps_qualified_names(start_daemon, programs):
    daemon = start_daemon("--frequency", 999)
    pid = run_to_end([programs(*STATICS)])
    daemon.dump("--pid", pid)
    daemon.stop()
    daemon.start()
    dump = daemon.dump("--since", "-1h", "--process", "main")
    assert rows_of(dump, "process") == ["process (main.c)", "process (store.c)"]


@pytest.mark.parametrize("flags", [pytest.param((), marks=pytest.mark.matrix), ("-g",)], ids=["symbols", "dwarf"])
def test_rusts_generics_and_closures(daemon, scratch, flags):
    tool("rustc", "-O", *flags, "-o", scratch / "generics", SOURCES / "generics.rs")
    dump = daemon.profile([scratch / "generics"])
    instances = {row["qualified"] for row in dump["symbols"] if row["symbol"].startswith("generics::digest")}
    closures = {row["qualified"] for row in dump["symbols"] if re.match(r"generics::main::\{+closure", row["symbol"])}
    assert len(instances) == len(closures) == 2
    if flags:
        assert {name.replace("::<", "<") for name in instances} == {"generics::digest<u8>", "generics::digest<u32>"}


def folding(linker):
    return "-fno-ipa-icf", "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all"


@pytest.mark.parametrize("flags", [("-g", *folding("lld")), ("-gdwarf-4", *folding("gold")), ("-g", "-DSTATIC"),
                                   ("-g", "-gsplit-dwarf", *folding("mold"))], ids=["lld", "gold", "gcc", "mold"])
def test_the_call_tells_which_folded_function_ran(daemon, programs, flags):
    program = programs("namesakes/folded.c", *flags)
    if "-fuse-ld=mold" in flags and "sum_prices" not in tool("nm", program):
        pytest.skip("this mold drops the symbols of folded functions, a limit that docs/symbols.md states")
    dump = daemon.profile([program])
    assert (callees(dump, "by_name"), callees(dump, "by_pointer")) == ({"sum_prices"}, {ALL_SUMS})
    assert rows_of(dump, "sum_prices") == ["sum_prices"]


def test_without_dwarf_all_folded_functions_are_shown(daemon, programs):
    assert callees(daemon.profile([programs("namesakes/folded.c", *folding("lld"))]), "by_name") == {ALL_SUMS}


def test_a_call_into_a_library_tells_too(daemon, programs):
    library = programs("namesakes/folded.c", "-shared", "-fPIC", "-DLIBRARY", *folding("lld"), name="libsums.so")
    dump = daemon.profile([programs("namesakes/folded.c", "-g", "-DHOST", "-Wl,-z,now", library)])
    assert callees(dump, "by_name") - {"sum_prices@plt"} == {"sum_prices"}


@pytest.mark.parametrize("flags", [(), ("-g", "-fuse-ld=lld")], ids=["ld", "lld"])
def test_aliases_are_one_function(daemon, programs, flags):
    dump = daemon.profile([programs("namesakes/folded.c", "-DALIASES", *flags)])
    assert callees(dump, "by_name") == callees(dump, "by_pointer") == {"sum_ages"}
