"""The frames of Ruby, PHP and Perl."""

import os
import re
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from harness import ALICE, ROOT, wait_until
from runtimes import find, versions
from shares import assert_share
from stacks import marked_line, samples, tool

SCENE_SECONDS = 0.06
SCENE_SAMPLES = 60
SCRIPTS = {"ruby": "ruby/scenes.rb", "php": "php/scenes.php", "perl": "perl/scenes.pl"}
OPCACHE = ("-dopcache.enable_cli=1", "-dopcache.file_update_protection=0", "-dopcache.jit_buffer_size=16M")
MODES = {
    "plain": (),
    "yjit": ("--yjit", "--yjit-call-threshold=1", "--yjit-exec-mem-size=8"),
    "tracing": (*OPCACHE, "-dopcache.jit=tracing"),
    "function": (*OPCACHE, "-dopcache.jit=function"),
}

# By the function that makes a scene: the frames that have a source file, outermost first, down to the one that burns.
SCENES = {
    "ruby": {
        "plain": ["<main>", "Object#plain", "Shop::Cart.open", "Shop::Cart#total", "Shop::Priced#price"],
        "callback": ["<main>", "Object#callback", "block in Object#callback", "block (2 levels) in Object#callback"],
        "recursion": ["<main>", "Object#recursion", *["Object#descend"] * 300],
        "unicode": ["<main>", "Object#unicode", "Object#größe"],
        "rescued": ["<main>", "Object#rescued", "rescue in Object#rescued"],
        "nameless": ["<main>", "nameless"],
        "threaded": ["block in <main>", "Object#threaded"],
        "fibered": ["block in <main>", "Object#fibered"],
        "child": ["<main>", "block in <main>", "Object#child"],
    },
    "php": {
        "plain": ["{main}", "plain", r"Shop\Cart::open", r"Shop\Cart::total", r"Shop\Cart::price"],
        "callback": ["{main}", "callback", "mapped", "{closure}"],
        "recursion": ["{main}", "recursion", *["descend"] * 300],
        "unicode": ["{main}", "unicode", "größe"],
        "generator": ["{main}", "generator", "produce"],
        "fibered": ["{main}", "fibered"],
        "evaluated": ["{main}", "evaluated", "{include}"],
    },
    "perl": {
        "plain": ["(main)", "main::plain", "Shop::Cart::total", "Shop::Cart::price"],
        "callback": ["(main)", "main::callback", "main::__ANON__"],
        "sorting": ["(main)", "main::sorting"],
        "overloaded": ["(main)", "main::overloaded", "Shop::Cart::text"],
        "caught": ["(main)", "main::caught", "main::__ANON__", "main::__ANON__"],
        "recursion": ["(main)", "main::recursion", *["main::descend"] * 300],
        "evaluated": ["(main)", "main::evaluated", "(eval)"],
        "threaded": ["main::threaded"],
        "child": ["(main)", "main::child"],
    },
}

OTHER_SCENES = {
    "ruby": [("long", "burn"), (r"a_\d+", r"b_\d+")],
    "php": [("matching",)],
    "perl": [(r"a_\d+", r"b_\d+")],
}

# Frames that must come in this order, with native ones among them.
LOOP = "Perl_runops_standard"
ORDERS = {
    "ruby": [("ruby_run_node", "<main>", "callback", "sort_by", "rb_block_call", "each", "rb_yield",
              "block in callback", "flat_map", "rb_block_call", "each", r"block \(2 levels\) in callback")],
    "php": [("zend_execute", "execute_ex", "{main}", "callback", "array_map", "zend_call_function", "execute_ex",
             "mapped"),
            ("{main}", "start", "zend_call_function", "execute_ex", "fibered")],
    "perl": [("perl_run", LOOP, r"\(main\)", "callback", LOOP, "__ANON__"),
             (LOOP, "sorting", LOOP, "burn"),
             (LOOP, "overloaded", "Perl_amagic_call", LOOP, "text"),
             (LOOP, "caught", LOOP, LOOP, "__ANON__", LOOP, "__ANON__"),
             ("Perl_call_sv", LOOP, "threaded")],
}


def builds(language, mode="plain", *chosen):
    return [pytest.param((language, *version.values, mode), marks=version.marks,
                         id=f"{language}-{version.values[0]}-{mode}")
            for version in versions(language, *chosen)]


def count(stacks):
    return sum(stack["count"] for stack in stacks)


def through(dump, name):
    return [stack for stack in dump["stacks"] if name in stack["user_syms"]]


def assert_most(stacks, condition):
    """The others were taken on the way into a scene, or out of it."""
    wrong = [stack for stack in stacks if not condition(stack)]
    assert_share(count(stacks) - count(wrong), count(stacks), (0.95, 1), 0.25, wrong[:1])


def source_frames(stack):
    """Outermost first, each as its qualified name and its place, if that is in a script of ours."""
    frames = zip(stack["user_qualified"][::-1], stack["user_lines"][::-1])
    return [(name, place) for name, place in frames if re.search(r"\.(rb|php|pl)\b|^\(eval", place or "")]


def source_names(stack):
    names = [re.sub(r"{closure.*", "{closure}", name) for name, _ in source_frames(stack)]
    return next((names[:i] for i, name in enumerate(names) if name.endswith("burn")), names)


def assert_pairs_match(dump):
    """Only a_N calls b_N, and both are of class CN. A frame may lose its class, but never have another's."""
    n_paired = 0
    for stack in dump["stacks"]:
        names = [name for name in stack["user_qualified"] if re.search(r"\b[ab]_\d+$", name)]
        assert len({number for name in names for number in re.findall(r"\d+", name)}) <= 1, names
        n_paired += stack["count"] * (len(names) >= 2)
    assert n_paired >= 20


@pytest.fixture(scope="module", params=[
    *builds("ruby"), *builds("ruby", "yjit", "debian", "3.3", "3.4", "4.0"),
    *builds("php"), *builds("php", "tracing"), *builds("php", "function", "8.5"),
    *builds("perl"),
])
def played(request, daemon, public):
    language, version, mode = request.param
    script = shutil.copy(ROOT / "tests/programs" / SCRIPTS[language], public)
    argv = [find(language, version), *MODES[mode], script, str(SCENE_SECONDS)]
    stacks = []

    def play():
        """A busy machine loses samples in runs, so one performance may not give each scene enough."""
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
            wait_until(lambda: samples(daemon.dump("--tree", child.pid), "warm"), "the first frames")
            print(file=child.stdin, flush=True)
            assert child.stdout.readline() == "done\n"
            stacks.extend(daemon.dump("--tree", child.pid, "--lines")["stacks"])
        return all(samples({"stacks": stacks}, *calls, adjacent=False) >= SCENE_SAMPLES
                   for calls in (*zip(SCENES[language]), *OTHER_SCENES[language]))

    wait_until(play, "samples of every scene")
    return {"stacks": stacks, "language": language, "mode": mode, "script": script}


def test_each_scene_has_its_frames(played):
    for scene, names in SCENES[played["language"]].items():
        assert_most(through(played, scene), lambda stack: stack["complete"] and source_names(stack) == names)


def test_native_frames_lie_between_in_order(played):
    for order in ORDERS[played["language"]]:
        stacks = through(played, next(name for name in order if name in SCENES[played["language"]]))
        assert_most(stacks, lambda stack: samples({"stacks": [stack]}, *order, adjacent=False))


def test_frames_have_files_and_lines(played):
    source = ROOT / "tests/programs" / SCRIPTS[played["language"]]
    names = ["total", "price"] + ["spin"] * (played["language"] != "ruby" and played["mode"] == "plain")
    for name in names:
        place = f"{played['script']}:{marked_line(source, name)}"
        assert_most(through(played, name), lambda stack: place in stack["user_lines"])


def test_what_only_one_language_has(played):
    if played["language"] == "ruby":
        burning = [stack for stack in through(played, "long") if "burn" in stack["user_syms"]]
        assert_most(burning, lambda stack: ("Object#long", "/long.rb:502") in source_frames(stack))
        assert_most(through(played, "callback"),
                    lambda stack: {"Enumerable#sort_by", "Array#each"} <= {*stack["user_qualified"]})
    if played["language"] == "php":
        closure = rf"{{closure.*:{marked_line(ROOT / 'tests/programs' / SCRIPTS['php'], 'mapped')}}}?"
        assert_most(through(played, "mapped"),
                    lambda stack: any(re.fullmatch(closure, name) for name in stack["user_qualified"]))
        assert_most(through(played, "matching"),
                    lambda stack: stack["complete"] and stack["user_syms"].count("execute_ex") == 1)
    else:
        assert_pairs_match(played)


def request_script(address, script):
    """Through FastCGI. Returns the whole reply."""
    def record(kind, body=b""):
        return struct.pack(">BBHHxx", 1, kind, 1, len(body)) + body

    variables = {b"SCRIPT_FILENAME": bytes(script), b"REQUEST_METHOD": b"GET"}
    encoded = b"".join(bytes([len(name), len(value)]) + name + value for name, value in variables.items())
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))
        connection.sendall(record(1, struct.pack(">H6x", 1)) + record(4, encoded) + record(4) + record(5))
        return connection.makefile("rb").read()


@pytest.mark.parametrize("opcache", [0, 1])
def test_fpm_workers_have_the_names_of_each_request(daemon, scratch, opcache):
    """Without opcache, a request's code is freed within milliseconds, and the next one's takes its addresses."""
    fpm = next(Path("/usr/sbin").glob("php-fpm*"), None) or pytest.skip("php-fpm is missing")
    (scratch / "fpm.conf").write_text(f"[global]\nerror_log = {scratch}/log\n[pool]\nlisten = {scratch}/socket\n"
                                      f"user = {ALICE}\ngroup = {ALICE}\npm = static\npm.max_children = 2\n")
    for n in range(10):
        (scratch / f"{n}.php").write_text(f"""<?php class C{n} {{
            function a_{n}() {{ $this->b_{n}(); }}
            function b_{n}() {{ for ($i = 0; $i < 300000; $i++); echo "served"; }}
        }} (new C{n})->a_{n}();""")

    def serve():
        for n in range(30):
            assert b"served" in request_script(scratch / "socket", scratch / f"{n % 10}.php")
        dump = daemon.dump("--tree", master.pid)
        return samples(dump, "{main}", r"a_\d", r"b_\d", complete=True) >= 200 and dump

    with subprocess.Popen([fpm, "--nodaemonize", "--fpm-config", scratch / "fpm.conf", f"-dopcache.enable={opcache}",
                           "-dopcache.file_update_protection=0"]) as master:
        try:
            wait_until(lambda: "ready" in ((scratch / "log").exists() and (scratch / "log").read_text() or ""), "FPM")
            dump = wait_until(serve, "samples")
        finally:
            master.terminate()
    assert_pairs_match(dump)
    assert {f"C{n}::b_{n}" for n in range(10)} & {name for stack in dump["stacks"] for name in stack["user_qualified"]}


def test_a_version_that_is_not_known_is_named(daemon, scratch):
    program = find("php").read_bytes()
    (scratch / "php").write_bytes(re.sub(rb"(?<=X-Powered-By: PHP/)8\.\d", b"9.9", program))
    os.chmod(scratch / "php", 0o755)
    dump = daemon.profile([scratch / "php", "-n", "-r", "function f() { for ($i = 0; $i < 2e7; $i++); } f();"])
    assert samples(dump, "execute_ex") and not samples(dump, "f")
    (warning,) = [warning for warning in dump["warnings"] if warning["code"] == "php-unsupported"]
    assert "PHP 9.9" in warning["message"]


def assert_layout(program):
    numbers = re.findall(r"(.*): (\d+) (\d+)", tool(program))
    assert len(numbers) >= 15
    assert [(name, theirs) for name, ours, theirs in numbers if ours != theirs] == []


def test_the_layout_of_perl_is_that_of_its_headers(programs):
    assert_layout(programs("perl/layout.c", *tool(find("perl"), "-MExtUtils::Embed", "-e", "ccopts").split()))


@pytest.mark.parametrize("version", versions("php"))
def test_the_layout_of_php_is_that_of_its_headers(programs, version):
    assert_layout(programs("php/layout.c", *tool(find("php", version, "php-config"), "--includes").split()))
