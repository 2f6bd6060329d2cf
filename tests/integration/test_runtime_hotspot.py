"""Java's frames."""

import bisect
import collections
import re
import shutil
import subprocess
import zipfile

import pytest

from harness import ROOT, Daemon, run_to_end, wait_until
from runtimes import find, versions
from shares import assert_share
from stacks import THREAD_START, assert_stacks, daemon_with_largest_ring, part, reasons, samples, tool

SOURCES = ROOT / "tests/programs/java"
THREAD = (THREAD_START, r"java\.lang\.Thread\.run", r"Scenes\.play", r"Scenes\.step")
CHAIN = (r"Scenes\.outer", r"Scenes\.middle", r"Scenes\.leaf")
SCENES = {
    "chain": CHAIN,
    "calls": (r"Scenes\.even", r"Scenes\.odd"),
    "dispatch": (r"Scenes\.dispatch",),
    "copy": (r"Scenes\.copy", r"\[StubRoutines.*\]|java\.lang\.System\.arraycopy"),
    "jni": (r"Scenes\.down", "Java_Scenes_down", r"Scenes\.up", r"Scenes\.bottom", "Java_Scenes_bottom"),
    "twins": (r"Scenes\.twins", r"Scenes\.twin", r"Scenes\.leaf"),
    "loop": (r"Scenes\.loop", r"Scenes\.mix"),
    "busy": (r"Scenes\.busy",),
    "allocate": (r"Scenes\.allocate",),
}
# Each Java method of the scenes, and the one Java frame that can be just outside it.
CALLERS = {"leaf": "middle|twin", "middle": "outer", "outer": "step", "odd": "even", "even": "odd|step",
           "bottom": "up", "up": "down", "twin": "twins", "mix": "loop|busy", "step": "play",
           **dict.fromkeys(("dispatch", "copy", "down", "twins", "loop", "busy", "allocate"), "step")}
MODES = ("-Xint", "-XX:TieredStopAtLevel=1", "-XX:TieredStopAtLevel=3", "-XX:-TieredCompilation",
         "-XX:+PreserveFramePointer", "-XX:-UsePerfData", "-XX:+UseSerialGC", "-XX:+UseParallelGC", "-XX:+UseG1GC")
OWN_MODES = {"8": ["-XX:+UseConcMarkSweepGC"],
             **dict.fromkeys(("debian", "25"), ["-XX:+UseZGC", "-XX:+UseShenandoahGC"])}


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    with daemon_with_largest_ring(binaries, public) as running:
        yield running


@pytest.fixture(scope="module")
def classes(public):
    javac = find("java", tool="javac")
    include = javac.resolve().parent.parent / "include"
    folder = public / "java"
    tool(javac, "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "--release", 8, "-Xlint:-options", "-d", folder,
         *SOURCES.glob("*.java"))
    tool("gcc", "-O2", "-fno-optimize-sibling-calls", "-shared", "-fPIC", f"-I{include}", f"-I{include}/linux",
         "-o", folder / "native.so", SOURCES / "native.c")
    (folder / "unloaded").mkdir()
    for colour in ("Pink", "Blue"):
        shutil.move(folder / f"Churn${colour}.class", folder / "unloaded")
    return folder


def profile(daemon, *argv):
    """The program prints a line when it has done its work. It ends once its samples have been read."""
    with subprocess.Popen([str(word) for word in argv], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as java:
        assert java.stdout.readline() == b"\n"
        daemon.dump("--pid", java.pid)
    assert java.returncode == 0
    return daemon.dump("--pid", java.pid, "--lines")


def play(daemon, classes, java, *scenes, options=(), milliseconds=250):
    """With -Xbatch, how much runs in which tier does not depend on how busy the machine is."""
    return profile(daemon, java, "-Xbatch", *options, "-cp", classes, "Scenes", classes / "native.so", milliseconds,
                   *scenes)


def assert_scenes(dump, scenes):
    for scene in scenes:
        assert_stacks(part(dump, scene), *THREAD, *SCENES[scene], share=0.6, within=0.2, adjacent=False)
    for stack in dump["stacks"]:
        names = [name for name in stack["user_syms"] if name.startswith("Scenes.") or name == "[java]"]
        for callee, caller in zip(names, names[1:]):
            if caller != "[java]" and (allowed := CALLERS.get(callee.removeprefix("Scenes."))):
                assert re.fullmatch(rf"Scenes\.({allowed})", caller), stack["user_syms"]


@pytest.fixture(scope="module", params=versions("java"))
def scenes(request, daemon, classes):
    return play(daemon, classes, find("java", request.param), *SCENES)


def test_stacks_run_from_the_root_through_java(scenes):
    assert_scenes(scenes, SCENES)
    assert any(stack["kernel_syms"] for stack in part(scenes, "jni", "Java_Scenes_bottom")["stacks"])


def test_lines(scenes):
    lines = (SOURCES / "Scenes.java").read_text().splitlines()
    hottest = part(scenes, "chain", "Scenes.leaf")["stacks"][0]
    places = dict(zip(hottest["user_syms"], hottest["user_lines"]))
    for name in ("leaf", "middle", "outer"):
        number = next(number for number, line in enumerate(lines, 1) if line.endswith(f"line of {name}"))
        assert places[f"Scenes.{name}"] == f"Scenes.java:{number}"
    assert places["java.lang.Thread.run"].startswith("java/lang/Thread.java:")


def test_only_overloads_have_parameters_and_lambdas_have_no_address(scenes):
    names = {name for stack in part(scenes, "twins")["stacks"] for name in stack["user_qualified"]}
    assert names >= {"Scenes.twin(int)", "Scenes.twin(java.lang.String[][], long)", "Scenes.twins", "Scenes.leaf"}
    assert any(re.fullmatch(r"Scenes\$\$Lambda(\$\d+)?\.run", name) for name in names)


def test_an_inlined_method_is_inferred_only_if_its_loop_does_nothing_else(scenes):
    def inferred(scene):
        return {name for stack in part(scenes, scene)["stacks"]
                for name, flag in zip(stack["user_syms"], stack.get("user_inferred", ())) if flag and "Scenes." in name}

    assert inferred("loop") == {"Scenes.mix"}
    assert not inferred("busy")


@pytest.mark.matrix
@pytest.mark.parametrize("version, mode", [(version, mode) for version, own in OWN_MODES.items()
                                           for mode in (*MODES, *own)])
def test_compilers_and_collectors(daemon, classes, version, mode):
    java = find("java", version)
    chosen = ("calls", "jni", "allocate")
    assert_scenes(play(daemon, classes, java, *chosen, options=[mode, "-Xmx128m"]), chosen)


@pytest.mark.parametrize("version", versions("java", "21", "25"))
def test_virtual_threads(daemon, classes, version):
    dump = part(play(daemon, classes, find("java", version), "virtual", milliseconds=1000), through="Scenes.leaf")
    carrier = THREAD_START, r"java\.util\.concurrent\.ForkJoinWorkerThread\.run", r".*\.Continuation\.run"
    assert_stacks(dump, *carrier, *CHAIN, share=0.9, adjacent=False)
    assert samples(dump, r"java\.lang\.VirtualThread\.run", *CHAIN, adjacent=False)


@pytest.mark.parametrize("version", versions("java"))
def test_a_frame_never_takes_anothers_name(daemon, classes, spawn, version):
    java = spawn([find("java", version), "-Xbatch", "-Xmx16m", "-XX:+UseSerialGC", "-XX:ReservedCodeCacheSize=8m",
                  "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Churn*::*", "-cp", classes, "Churn",
                  classes / "unloaded", 500], stdout=subprocess.PIPE)
    assert java.stdout.readline() == b"\n"
    wait_until(lambda: samples(daemon.dump("--pid", java.pid), r"Churn\.settled", r"Churn\.pink", r"Churn\$Pink\.run",
                               r".*\.pink1", r".*\.pink2", r".*\.pink3"), "the names to come back")
    java.kill()
    for stack in daemon.dump("--pid", java.pid)["stacks"]:
        assert len(set(re.findall("pink|blue", " ".join(stack["user_syms"]).lower()))) <= 1, stack["user_syms"]


def test_an_unknown_version_has_native_frames_and_a_warning(daemon, programs, spawn):
    future = spawn([programs("java/future.c", "-rdynamic")])
    wait_until(lambda: "java-unsupported" in reasons(daemon.dump("--pid", future.pid), "HotSpot 99.0.1+7"), "a warning")
    assert samples(daemon.dump("--pid", future.pid), "main", complete=True)


def javac_methods(names):
    """JFR hides the classes of lambdas."""
    return [name for name in names if name.startswith("com.sun.tools.javac.") and "$$Lambda" not in name]


def jfr_samples(jfr, recording):
    """Each one's time of day, and its methods of javac, innermost first."""
    text = tool(jfr, "-J-Duser.timezone=UTC", "-J-XX:TieredStopAtLevel=1", "print", "--events", "jdk.ExecutionSample",
                "--stack-depth", 2048, recording)
    for event in text.split("jdk.ExecutionSample")[1:]:
        hours, minutes, seconds = map(float, re.search(r"startTime = (\d+):(\d+):([\d.]+)", event).groups())
        if methods := javac_methods(re.findall(r"^ +([\w.$<>]+)\(", event, re.M)):
            yield 3600 * hours + 60 * minutes + seconds, methods


@pytest.mark.parametrize("version", versions("java", "21"))
def test_javac_agrees_with_jfr(root, binaries, scratch, version):
    """JFR samples by the clock, and drops what it cannot walk, so it weighs javac's phases differently. Each of its
    samples is therefore compared with the next of ours."""
    javac = find("java", version, "javac")
    with zipfile.ZipFile(javac.resolve().parent.parent / "lib/src.zip") as archive:
        archive.extractall(scratch, [name for name in archive.namelist() if name.startswith("java.base/java/util/")])
    with Daemon(binaries, scratch, "--frequency", 299, "--window", "10m", "--history", "no") as daemon:
        pid = run_to_end([javac, "-J-XX:FlightRecorderOptions=stackdepth=2048",
                          f"-J-XX:StartFlightRecording=filename={scratch}/a.jfr,jdk.ExecutionSample#period=10ms",
                          "-nowarn", "--patch-module", f"java.base={scratch}/java.base", "-d", scratch / "out",
                          *scratch.glob("java.base/java/util/*.java")])
        dump = daemon.dump("--pid", pid, "--comm", "javac")
        events = daemon.json("dump", "--events", "--pid", pid, "--comm", "javac")
    assert_share(samples(dump, complete=True), samples(dump), (0.95, 1), 0.05)

    ours = sorted((event["time"] % 86400, methods) for event in events
                  if (methods := javac_methods(event["user_syms"])))
    pairs = [(methods, ours[index][1]) for time, methods in jfr_samples(find("java", version, "jfr"), scratch / "a.jfr")
             if ours[0][0] < time and (index := bisect.bisect(ours, (time,))) < len(ours)]
    print(f"{samples(dump, complete=True)} of {samples(dump)} samples are complete; {len(pairs)} pairs")
    for column, counted in (("total", set), ("self", lambda methods: methods[:1])):
        jfr, cpuprof = (collections.Counter(name for pair in pairs for name in counted(pair[side])) for side in (0, 1))
        for name, count in jfr.most_common(30):
            share = cpuprof[name] / len(pairs)
            print(f"{column:5} JFR {count / len(pairs):6.1%}, cpuprof {share:6.1%} {name}")
            assert_share(count, len(pairs), (max(share - 0.05, 0), min(share + 0.05, 1)), 0.2, name)
