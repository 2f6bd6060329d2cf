"""Python's frames, in Debian's interpreter and in those that ./dev matrix fetches from conda-forge."""

import ctypes
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ALICE, BOB, ROOT, as_user, run_to_end, wait_until
from shares import assert_share
from stacks import assert_stacks, copy, marked_line, reasons, samples, system_caller, tool

FETCHED = Path(os.environ.get("CPUPROF_PYTHON_CACHE", "/var/tmp/cpuprof-python"))
SOURCES = ROOT / "tests/programs/python"
DEBIAN = "/usr/bin/python3"
VERSIONS = ("3.8", "3.9", "3.10", "debian", "3.12", "3.13", "3.14", "3.15", "3.13t", "3.14t")
EVAL = "_PyEval_EvalFrameDefault"
SCENE_SECONDS = 0.12

# The Python frames of each scene, outermost first.
SCENES = {
    "plain": ["<module>", "plain", "inner", "burn"],
    "generator": ["<module>", "generator", "relay", "produce", "burn"],
    "coroutine": ["<module>", "coroutine", "awaiting", "awaited", "burn"],
    "callback": ["<module>", "callback", "key", "burn"],
    "constructor": ["<module>", "constructor", "__init__", "burn"],
    "recursion": ["<module>", "recursion", *["descend"] * 500, "burn"],
    "with_gil": ["_bootstrap", "_bootstrap_inner", "run", "with_gil", "inner", "burn"],
    "without_gil": ["_bootstrap", "_bootstrap_inner", "run", "without_gil"],
    "child": ["<module>", "fork", "child", "burn"],
    "unicode": ["<module>", "unicode", "größe", "计算", "𠀀", "burn"],
}


def versions(*names):
    return [pytest.param(name, marks=() if name == "debian" else pytest.mark.matrix) for name in names]


def fetched(name, program="python3"):
    if name == "debian":
        return Path(DEBIAN)
    if not (FETCHED / name / "fetched").exists():
        pytest.skip(f"{name} has not been fetched: install micromamba, and run ./dev matrix python")
    return FETCHED / name / "bin" / program


def configured(python, name):
    return tool(python, "-c", f"import sysconfig; print(sysconfig.get_config_var({name!r}))").strip()


def embedding(programs, python, name):
    library = Path(configured(python, "LIBDIR"))
    return programs("python/embed.c", f"-I{configured(python, 'INCLUDEPY')}", f"-L{library}", f"-Wl,-rpath,{library}",
                    f"-lpython{configured(python, 'LDVERSION')}", name=name)


def python_frames(stack):
    """Outermost first, each as its name and its place. Needs --lines."""
    frames = zip(stack["user_syms"][::-1], stack["user_lines"][::-1])
    return [(name, place) for name, place in frames if re.fullmatch(r"(.*\.py|file_\d):\d+", place or "")]


def python_names(stack):
    """By module, as a few instructions have no line."""
    return [name for name in stack["user_syms"][::-1] if name in stack["interpreted"]]


def stacks_through(dump, name):
    interpreted = {row["symbol"] for row in dump["symbols"] if row["module"].endswith(".py")}
    found = [{**stack, "interpreted": interpreted} for stack in dump["stacks"] if name in stack["user_syms"]]
    assert count(found) >= 10, (name, dump["samples"], dump["losses"], codes(dump))
    return found


def count(stacks):
    return sum(stack["count"] for stack in stacks)


def assert_most(stacks, condition):
    """The others were taken on the way into a scene, or out of it."""
    assert_share(count(filter(condition, stacks)), count(stacks), (0.95, 1), 0.15, stacks[0]["user_syms"][:40])


def codes(dump):
    return {warning["code"] for warning in dump["warnings"]}


@pytest.fixture(scope="module")
def script(public):
    return shutil.copy(SOURCES / "scenes.py", public)


@pytest.fixture(scope="module", params=versions(*VERSIONS))
def python(request):
    return fetched(request.param)


@pytest.fixture(scope="module")
def played(daemon, python, script):
    return daemon.profile([python, script, SCENE_SECONDS], "--lines")


def test_each_scene_has_its_frames(played):
    for scene, names in SCENES.items():
        assert_most(stacks_through(played, scene), lambda stack: stack["complete"] and python_names(stack) == names)
    assert_share(samples(played, r"\[python\]"), samples(played), (0, 0.015), within=0.015)


def test_native_frames_lie_between_in_order(played):
    """How the C functions are named depends on the build, but each entry to the interpreter has its own frame."""
    def is_in_order(stack):
        frames = stack["user_syms"][::-1]
        between = frames[frames.index("callback") + 1:frames.index("key")] if "key" in frames else []
        before = frames[:frames.index("<module>")]
        return "PyEval_EvalCode" in before and len(between) >= 3 and between[-1] == before[-1] == EVAL

    def is_in_read(stack):
        caller = system_caller(stack)
        return re.fullmatch(r"(\w+_)?read", caller) and any("sys_read" in name for name in stack["kernel_syms"])

    assert_most(stacks_through(played, "callback"), is_in_order)
    assert_most(stacks_through(played, "without_gil"), is_in_read)


def test_frames_have_files_and_lines(played, script):
    places = [(name, f"{script}:{marked_line(SOURCES / 'scenes.py', name)}") for name in ("plain", "inner")]
    assert_most(stacks_through(played, "plain"), lambda stack: python_frames(stack)[1:3] == places)


def test_a_thread_has_its_own_lines(played, script):
    """Without the GIL, it runs a copy of the instructions."""
    place = "inner", f"{script}:{marked_line(SOURCES / 'scenes.py', 'inner')}"
    assert_most(stacks_through(played, "with_gil"), lambda stack: place in python_frames(stack))


def test_functions_of_one_name_are_told_apart(played, python):
    def at(name, mark):
        return f"{name}:{marked_line(SOURCES / 'scenes.py', mark)}"

    if configured(python, "VERSION") in ("3.8", "3.9", "3.10"):
        scope = ""
        totals = [at("total", f"{whose} total") for whose in ("Cart's", "Invoice's", "the nested")]
    else:
        scope = "namesakes.<locals>."
        totals = ["Cart.total", "Invoice.total", f"{scope}total"]
    found = {tuple(qualified for name, qualified in zip(stack["user_syms"], stack["user_qualified"])
                   if name in ("total", "<lambda>", "namesakes"))
             for stack in stacks_through(played, "namesakes") if "burn" in stack["user_syms"]}
    assert found == {(totals[0], at(f"{scope}<lambda>", "the first lambda"), "namesakes"),
                     (totals[1], at(f"{scope}<lambda>", "the second lambda"), "namesakes"), (totals[2], "namesakes")}


def test_a_stack_that_is_too_deep_is_marked(played):
    too_deep = [stack for stack in played["stacks"] if stack["user_syms"].count("descend") > 500]
    assert count(too_deep) >= 10
    # The way down takes as long as its page faults do, so only the samples at the bottom are sure to be cut.
    assert {stack["complete"] for stack in too_deep if "burn" in stack["user_syms"]} == {False}
    assert not any(stack["complete"] and "abyss" not in stack["user_syms"] for stack in too_deep)
    assert "stack-too-large" in codes(played)


def test_a_reused_address_never_gives_an_old_name(played):
    seen = set()
    for stack in stacks_through(played, "nest"):
        if "burn" in stack["user_syms"]:
            depth = stack["user_syms"].count("nest")
            assert (f"made_{depth}", f"file_{depth}:{depth + 1}") in python_frames(stack)
            seen.add(depth)
    assert len(seen) >= 3


@pytest.mark.parametrize("version", versions("3.10", "debian", "3.12", "3.13"))
def test_py_spy_sees_the_same_stacks(daemon, script, spawn, version):
    """Without its innermost line, which moves, the scene's stack stands still."""
    child = spawn([fetched(version), script, 100, "generator"])
    command = [fetched("py-spy", "py-spy"), "dump", "--json", "--full-filenames", "--pid", str(child.pid)]
    wait_until(lambda: samples(daemon.dump("--pid", child.pid), "burn") >= 300, "the scene")

    (thread,) = json.loads(tool(*command))
    theirs = [(frame["name"], f"{frame['filename']}:{frame['line']}") for frame in thread["frames"]]
    assert len(theirs) == len(SCENES["generator"])
    assert_most(stacks_through(daemon.dump("--pid", child.pid, "--lines"), "burn"),
                lambda stack: python_frames(stack)[:4] == theirs[:0:-1])


@pytest.mark.parametrize("version", versions(*VERSIONS, "3.15 -DPy_GIL_DISABLED"))
def test_the_layout_is_that_of_the_headers(version, programs):
    name, *options = version.split()
    printed = tool(programs("python/layout.c", f"-I{configured(fetched(name), 'INCLUDEPY')}", *options))
    numbers = re.findall(r"(.*): (\d+) (\d+)", printed)
    assert len(numbers) >= 20
    assert [(name, actual) for name, ours, actual in numbers if ours != actual] == []


class Cursor(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_char_p), ("left", ctypes.c_size_t), ("failed", ctypes.c_bool)]


def test_line_tables_are_read_as_python_reads_them(python, programs):
    (source,) = ROOT.glob("daemon/resolver/**/python-lines.c")
    decoder = ctypes.CDLL(programs(str(source), f"-I{ROOT}", "-shared", "-fPIC"))
    minor = int(configured(python, "VERSION").split(".")[1])
    tables = json.loads(tool(python, SOURCES / "line_tables.py"))
    assert len(tables) > 200

    for first_line, text, lines in tables:
        table = bytes.fromhex(text)
        whole, start = Cursor(table, len(table)), Cursor(table, min(len(table), 1024))
        for instruction, line in lines:
            assert decoder.python_line(minor, whole, first_line, instruction) == line
            assert decoder.python_line(minor, start, first_line, instruction) in (line, 0)


@pytest.mark.parametrize("version", versions("3.9", "debian"))
def test_libpython_in_a_program_with_its_own_name(daemon, programs, script, spawn, version):
    """The first process waits for the resolver to find libpython. Later ones of the same program do not."""
    python = fetched(version)
    program = embedding(programs, python, f"host-{version}")
    environment = {"PYTHONHOME": configured(python, "prefix")}

    first = spawn([program, script, 100, "plain"], env=environment)
    wait_until(lambda: samples(daemon.dump("--pid", first.pid), "plain", "inner", adjacent=False), "Python's frames")
    first.kill()
    later = daemon.profile([program, script, 0.5, "plain"], env=environment)
    assert_stacks(later, "main", EVAL, "plain", "inner", "burn", adjacent=False, share=0.65)
    assert_share(samples(later, r"\[python\]"), samples(later), (0, 0.001), within=0.015)


@pytest.mark.parametrize("version", versions("debian", "3.13t", "3.14t", "3.15"))
def test_a_script_is_named_though_it_ends_before_the_daemon_runs(start_daemon, script, version):
    daemon = start_daemon("--frequency", "999", "--history", "no")
    with daemon.paused():
        pid = run_to_end(["nice", "-n", "-20", fetched(version), "-S", script, 0.4, "plain"])
    assert_stacks(daemon.dump("--pid", pid), "plain", "inner", "burn", share=0.65)


def test_a_forked_child_that_has_mapped_little_of_the_interpreter(daemon, python):
    code = ("import os, time\n"
            "def child():\n"
            "    while time.thread_time() < 0.06: pass\n"
            "    os._exit(0)\n"
            "os.waitpid(os.fork() or child(), 0)")
    assert samples(daemon.profile([python, "-S", "-c", code]), "<module>", "child", adjacent=False) >= 10


def test_a_container(daemon, script, scratch, spawn):
    """Its files exist only inside, and its threads have other IDs there."""
    commands = f"mount -t tmpfs none {scratch}; cd {scratch}; cp {DEBIAN} {script} .; ./python3 scenes.py 100 threads"
    child = spawn(["unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", commands])
    for scene in ("with_gil", "without_gil"):
        wait_until(lambda: samples(daemon.dump("--tree", child.pid), *SCENES[scene], adjacent=False) >= 5, scene)


@pytest.mark.parametrize("version", versions("3.8", "3.9"))
def test_a_call_from_the_cold_part_of_the_interpreter(daemon, script, version):
    """The code of rare instructions lies outside its symbol. These versions have an entry to it for each frame."""
    dump = daemon.profile([fetched(version), script, SCENE_SECONDS, "rare"])
    for name in ("rare", "__pos__", "__imatmul__", "__delitem__", "burn"):
        assert_most(stacks_through(dump, name), lambda stack: samples({"stacks": [stack]}, EVAL, name) > 0)


def test_an_unknown_version_keeps_its_native_frames_and_is_named(daemon, script, scratch):
    """Debian's interpreter, with another number in Py_Version."""
    program = copy(DEBIAN, scratch / "future")
    address = int(re.search(r"^(\w+) \w Py_Version$", tool("nm", "--dynamic", program), re.M)[1], 16)
    segments = tool("readelf", "--segments", "--wide", program)
    loads = [[int(word, 16) for word in row] for row in re.findall(r"LOAD +(\w+) (\w+)", segments)]
    offset, start = [row for row in loads if row[1] <= address][-1]
    with open(program, "r+b") as file:
        os.pwrite(file.fileno(), bytes([99]), offset + address - start + 2)

    dump = daemon.profile([program, "-S", script, 0.3, "plain"])
    # Some builds leave little but a prologue under the interpreter's symbol. The rest then has no name.
    size = int(re.search(rf"(\w+) T {EVAL}$", tool("nm", "--dynamic", "--print-size", program), re.M)[1], 16)
    interpreter = EVAL + ".*" if size > 4096 else r"future\+0x\w+"
    assert_stacks(dump, "Py_BytesMain", r"\[python\]", interpreter, adjacent=False, share=0.65)
    assert samples(dump, "plain|inner|burn") == 0
    assert reasons(dump, "Python 3.99") == {"python-unsupported"}


def test_a_program_that_only_has_the_name_of_python(daemon, programs):
    dump = daemon.profile([programs("stacks/chain.c", name="python3.12")])
    assert_stacks(dump, "main", "outer", "inner")
    assert not any(code.startswith("python") for code in codes(dump))


def test_names_reach_only_those_who_could_read_the_process(daemon):
    code = ("import ctypes, sys, time\n"
            "def {0}():\n"
            "    while time.thread_time() < 0.15: pass\n"
            "ctypes.CDLL(None).prctl(4, {1}, 0, 0, 0)  # PR_SET_DUMPABLE\n"
            "{0}()")
    for name, dumpable in (("hers", 1), ("guarded", 0)):
        subprocess.run([DEBIAN, "-"], input=code.format(name, dumpable), text=True, check=True, **as_user(ALICE))

    def names(uid):
        return {row["symbol"] for row in daemon.dump(uid=uid)["symbols"]} & {"hers", "guarded"}

    assert (names(None), names(ALICE), names(BOB)) == ({"hers", "guarded"}, {"hers"}, set())
