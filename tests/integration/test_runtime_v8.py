"""JavaScript's frames in Node."""

import collections
import json
import os
import re
import subprocess

import pytest

from harness import ROOT, process_seconds, wait_until
from runtimes import find, versions
from shares import assert_share
from stacks import THREAD_START, assert_stacks, daemon_with_largest_ring, for_large_stacks, part, reasons, samples, tool

SOURCES = ROOT / "tests/programs/node"
ANONYMOUS = r"\(anonymous scenes\.js:\d+\)"
CHAIN = ("play", "chain", r"Invoice\.outer", r"Cart\.middle", "leaf")
SCENES = {
    "chain": CHAIN,
    "builtin": ("play", "builtin", ANONYMOUS, "leaf"),
    "native": ("play", "native", "größe𝒙", "addon_call", ANONYMOUS, "addon_call", ".*getppid"),
    "allocate": ("play", "allocate"),
}
# Each function of the scenes, and the frames that can be just outside it.
CALLERS = {"leaf": rf"Cart\.middle|{ANONYMOUS}", "Cart.middle": r"Invoice\.outer", "Invoice.outer": "chain",
           "größe𝒙": "native", **dict.fromkeys(SCENES, "play")}

TIERS = {
    "interpreter": ("--no-opt", "--no-sparkplug", "--no-maglev"),
    "copied interpreter": ("--no-opt", "--no-sparkplug", "--no-maglev", "--interpreted-frames-native-stack"),
    "baseline": ("--no-opt", "--always-sparkplug", "--no-maglev"),
    "maglev": ("--no-opt", "--maglev"),
    "turbofan": ("--no-maglev",),
    "not inlined": ("--no-maglev", "--no-turbo-inlining"),
}


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    with daemon_with_largest_ring(binaries, public) as running:
        yield running


@pytest.fixture(scope="module")
def play(daemon, programs):
    """The program waits until the daemon knows it, and does not end before its samples have been read."""
    addon = programs("node/addon.c", "-shared", "-fPIC", "-fomit-frame-pointer", name="addon.node")

    def run(node, *scenes, options=(), **settings):
        argv = [node, "--single-threaded", *options, SOURCES / "scenes.js", addon, "250", *scenes]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **settings) as child:
            for _ in range(2):
                assert child.stdout.readline() == b"\n"
                dump = daemon.dump("--pid", child.pid, "--lines")
                child.stdin.write(b"\n")
        assert child.returncode == 0
        return dump | {"pid": child.pid}

    return run


def marked_line(name):
    lines = (SOURCES / "scenes.js").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"line of {name}"))


def assert_scenes(dump, scenes):
    for scene in scenes:
        assert_stacks(part(dump, scene), "_start", "node::Start", *SCENES[scene], share=0.6, within=0.2, adjacent=False)
    for stack in dump["stacks"]:
        for callee, caller in zip(stack["user_syms"], stack["user_syms"][1:]):
            if callee in CALLERS and caller in (*CALLERS, "play"):
                assert re.fullmatch(CALLERS[callee], caller), stack["user_syms"]


def has_bytecode_sizes(node):
    """The lines of baseline code need this table, which a stripped Node 24 or later does not name."""
    files = [node, *re.findall(r"=> (\S*libnode\S*)", tool("ldd", node))]
    return any("kBytecodeSizes" in tool("readelf", "--symbols", "--wide", file) for file in files)


def assert_lines(dump, are_known=True):
    lines = collections.defaultdict(collections.Counter)
    for stack in part(dump, "chain", "leaf")["stacks"]:
        for name, line in zip(stack["user_syms"], stack["user_lines"]):
            lines[name][line] += stack["count"]
    for name in ("leaf", "Cart.middle", "Invoice.outer"):
        assert lines[name].most_common(1)[0][0] == (f"{SOURCES}/scenes.js:{marked_line(name)}" if are_known else None)


@pytest.fixture(scope="module", params=versions("node"))
def scenes(request, play):
    return play(find("node", request.param), *SCENES, "worker")


def test_stacks_run_from_the_root_through_javascript(scenes):
    assert_scenes(scenes, SCENES)
    assert any(stack["kernel_syms"] for stack in part(scenes, "native", "addon_call")["stacks"])


def test_lines(scenes):
    assert_lines(scenes)
    assert samples(scenes, rf"\(anonymous scenes\.js:{marked_line('comparison')}\)", "leaf")


def test_a_worker_thread(scenes):
    in_worker = [stack for stack in part(scenes, through="play")["stacks"] if "_start" not in stack["user_syms"]]
    assert_stacks({"stacks": in_worker}, THREAD_START, *CHAIN, share=0.6, within=0.2, adjacent=False)


@pytest.mark.parametrize("version, tier", [
    pytest.param(*version.values, tier,
                 marks=version.marks if tier in ("interpreter", "baseline") else pytest.mark.matrix)
    for version in versions("node") for tier in TIERS])
def test_each_tier(play, version, tier):
    node = find("node", version)
    known = tool(node, "--v8-options")
    options = [option for option in TIERS[tier] if "maglev" not in option or "--maglev " in known]
    dump = play(node, "chain", options=options)
    assert_scenes(dump, ["chain"])
    assert_lines(dump, are_known=tier != "baseline" or has_bytecode_sizes(node))


@pytest.mark.parametrize("version", versions("node"))
def test_a_perf_map_names_webassembly(play, scratch, version):
    dump = play(find("node", version), "wasm", options=["--perf-basic-prof"], cwd=scratch)
    os.unlink(f"/tmp/perf-{dump['pid']}.map")
    assert_stacks(part(dump, "wasm"), "node::Start", "play", "wasm", r".*(wasm-function|\$func).*", share=0.6,
                  within=0.2, adjacent=False)


@pytest.mark.parametrize("version", versions("node", "22", "26"))
def test_regular_expressions(play, version):
    dump = play(find("node", version), "regexp")
    assert_stacks(part(dump, "regexp"), "play", "regexp", r"\(regular expression\)", share=0.6, within=0.2,
                  adjacent=False)


def start_churn(spawn, version, compaction):
    return spawn([find("node", version), "--single-threaded", "--expose-gc", "--no-compilation-cache", compaction,
                  SOURCES / "churn.js"])


def assert_colours_are_apart(dump):
    for stack in dump["stacks"]:
        names = [name for name in stack["user_syms"] if name.startswith(("pink", "blue"))]
        assert len({name[:4] for name in names}) <= 1 and names == sorted(set(names), reverse=True), stack["user_syms"]


@pytest.mark.matrix
@pytest.mark.parametrize("version", versions("node"))
@pytest.mark.parametrize("compaction", ["--no-compact", "--compact-on-every-full-gc"])
def test_a_frame_never_takes_anothers_name(daemon, spawn, version, compaction):
    node = start_churn(spawn, version, compaction)

    def enough():
        dump = daemon.dump("--pid", node.pid)
        return samples(dump) > 20000 and all(samples(dump, c, f"{c}1", f"{c}2", f"{c}3") for c in ("pink", "blue"))

    wait_until(enough, "samples with names")
    node.kill()
    assert_colours_are_apart(daemon.dump("--pid", node.pid))


@pytest.mark.matrix
def test_nor_in_the_samples_that_are_read_after_the_process_has_gone(daemon, spawn):
    for _ in range(30):
        node = start_churn(spawn, "debian", "--no-compact")
        wait_until(lambda: process_seconds(node.pid) > 0.3, "some rounds")
        wait_until(lambda: samples(daemon.dump("--pid", node.pid), "pink3"), "samples with names")
        with daemon.paused():
            seconds = process_seconds(node.pid)
            wait_until(lambda: process_seconds(node.pid) > seconds + 0.05, "more samples")
            node.kill()
            node.wait()
        assert_colours_are_apart(daemon.dump("--pid", node.pid))


def test_an_unknown_version_has_native_frames_and_a_warning(daemon, programs, spawn):
    future = spawn([programs("node/future.c", "-rdynamic")])
    wait_until(lambda: "javascript-unsupported" in reasons(daemon.dump("--pid", future.pid), "V8 99.1"), "a warning")
    assert samples(daemon.dump("--pid", future.pid), "main", complete=True)


def inclusive(stacks):
    """How many samples each function is in, by its own name, and how many are in the parser."""
    counts = collections.Counter()
    for names, count in stacks:
        if "parseTopLevel" in (own := {name.rpartition(".")[2] for name in names if not name.startswith("(")}):
            counts.update(dict.fromkeys(own - {""}, count))
    return counts


def cpu_profile_stacks(path):
    profile = json.loads(path.read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    parents = {child: node["id"] for node in profile["nodes"] for child in node.get("children", ())}
    for at, count in collections.Counter(profile["samples"]).items():
        names = []
        while at:
            names.append(nodes[at]["callFrame"]["functionName"])
            at = parents.get(at)
        yield names, count


@pytest.mark.parametrize("version", versions("node", "18", "20", "22", "24", "26"))
def test_acorn_agrees_with_cpu_prof(daemon, scratch, version):
    """That samples by the clock, gives the collector no callers, and misses what Maglev inlines in some versions."""
    with for_large_stacks(daemon):
        dump = daemon.profile([find("node", version), "--expose-internals", "--no-deprecation", "--cpu-prof",
                               "--cpu-prof-name=profile", SOURCES / "parse.js", 60], cwd=scratch)
    assert_stacks(dump, share=0.95, within=0.05)

    theirs = inclusive(cpu_profile_stacks(scratch / "profile"))
    ours = inclusive((stack["user_syms"], stack["count"]) for stack in dump["stacks"]
                     if "v8::internal::Heap::CollectGarbage" not in stack["user_syms"])
    for name, _ in theirs.most_common(40):
        share = theirs[name] / theirs["parseTopLevel"]
        print(f"{ours[name] / ours['parseTopLevel']:6.1%} {share:6.1%} {name}")
        assert_share(ours[name], ours["parseTopLevel"], (max(share - 0.1, 0), min(share + 0.1, 1)), 0.2, name)
