"""Go's names, however it is linked: by Debian's Go, and by the one that ./dev matrix fetches from conda-forge."""

import os
import re
import subprocess

import pytest

from harness import ROOT, rows, run_to_end, wait_until
from integration.test_python import fetched
from stacks import marked_line, samples, tool

SOURCES = ROOT / "tests/programs/go"
INLINED = (r".*\.Work", r".*\.inlining", r".*\.middle", r".*\.innermost")
STRIP = "-ldflags=-s -w"

# The options of `go build`. Given no section headers, or by lld, a file says least about itself.
BUILDS = {
    "plain": [],
    "stripped": [STRIP],
    "headless": [STRIP],
    "pie": [STRIP, "-buildmode=pie"],
    "pie-lld": [f"{STRIP} -extldflags=-fuse-ld=lld", "-buildmode=pie"],
    "c-shared": [STRIP, "-buildmode=c-shared"],
    "plugin": [STRIP, "-buildmode=plugin"],
}
# The other modes compile the runtime again, which CI has no time for.
IN_CI = {("debian", "plain"), ("debian", "stripped"), ("debian", "headless")}


@pytest.fixture(scope="module", params=[
    pytest.param((go, kind), id=f"{go}-{kind}", marks=() if (go, kind) in IN_CI else pytest.mark.matrix)
    for go in ("debian", "go-1.26") for kind in BUILDS])
def build_kind(request):
    return request.param


@pytest.fixture(scope="module")
def compiler(build_kind):
    return "go" if build_kind[0] == "debian" else fetched(build_kind[0], "go")


@pytest.fixture(scope="module")
def pid(build_kind, compiler, daemon, programs, public):
    go, kind = build_kind

    def build(source, *options):
        output = public / f"{go}-{kind}-{source[:-3]}"
        tool(compiler, "build", "-buildvcs=false", "-o", output, *options, source,
             cwd=SOURCES, env={"GOCACHE": str(public / "go-cache"), **os.environ, "CC": "gcc", "CGO_ENABLED": "1"})
        return output

    argv = [build("work.go", *BUILDS[kind])]
    if kind == "headless":
        with open(argv[0], "r+b") as file:
            for offset, size in ((0x28, 8), (0x3c, 4)):  # e_shoff; e_shnum and e_shstrndx
                os.pwrite(file.fileno(), bytes(size), offset)
    if kind in ("c-shared", "plugin"):
        argv.insert(0, programs("go/host.c") if kind == "c-shared" else build("host.go"))
    return run_to_end(argv)


@pytest.fixture(scope="module")
def dump(daemon, pid):
    return daemon.dump("--pid", pid, "--lines")


def test_functions_have_their_own_names(dump):
    """Each is seen with the caller that it has in the source, and with no other."""
    assert samples(dump, *INLINED[1:]) == samples(dump, r".*\.innermost")
    assert samples(dump, *INLINED) >= 10
    assert samples(dump, r".*\.Work", r".*\.enclosing\.func\d", r".*\.generic\[.*\]") >= 10


def test_inlined_functions_have_their_lines(dump):
    places = [f"{SOURCES / 'work.go'}:{marked_line(SOURCES / 'work.go', mark)}"
              for mark in ("loop", "middle's call", "inlining's call")]
    assert places in [stack["user_lines"][:3] for stack in dump["stacks"]]


def test_generic_instances_are_told_apart(dump, build_kind):
    names = {row["qualified"] for row in dump["symbols"] if ".generic[" in row["symbol"] and row["self"] >= 5}
    assert len(names) == 2
    if build_kind[1] == "plain":
        assert {re.search("int32|float64", name)[0] for name in names} == {"int32", "float64"}


def test_functions_have_their_start_lines(daemon, pid, dump, compiler):
    """The table has them from Go 1.20 on."""
    profile = daemon.call("profile", pid=pid, detail=["lines"])
    found = {(profile["strings"][row["name"]].split(".")[-1], row["start_line"]) for row in rows(profile, "symbols")}
    is_old = re.search(r"go1\.1\d\b", tool(compiler, "version"))

    for name in ("innermost", "middle", "inlining"):
        line = marked_line(SOURCES / "work.go", name)
        assert {start for function, start in found if function == name} == {0 if is_old else line}


@pytest.mark.matrix
def test_a_profile_guides_the_compiler(daemon, scratch, public):
    def build(*options):
        return tool(fetched("go-1.26", "go"), "build", "-buildvcs=false", "-gcflags=-m", "-o", scratch / "guided",
                    *options, "guided.go", cwd=SOURCES, stderr=subprocess.STDOUT,
                    env={"GOCACHE": str(public / "go-cache"), **os.environ})

    assert "inlining call to" not in build()
    pid = run_to_end([scratch / "guided"])
    wait_until(lambda: "slow-names" not in daemon.run("dump", "--pid", pid, "-o", scratch / "default.pgo").stderr,
               "the lines to be read")
    assert re.findall(r"inlining call to (\w+)", build(f"-pgo={scratch / 'default.pgo'}")) == ["hot"]
