"""Judging the user stacks of a dump, and making the files that they come from."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harness import FREQUENCY, ROOT, Daemon, wait_until
from shares import assert_share

SOURCES = ROOT / "tests/programs/stacks"
CHAIN = ("main", "outer", "inner")
INLINED = (*CHAIN, "middle", "innermost")
THREAD_START = r"start_thread|libc\.so\.6\+0x\w+"  # it has a name only with the C library's debug file
LOADING_AND_EXIT = {"bprm_execve", "_dl_start", "do_exit"}
ENOUGH_SAMPLES = 400  # to tell any share within 0.15, with some to spare


def system_caller(stack):
    """From glibc 2.41 on, functions such as read() make their system calls through helpers with no exported names."""
    helpers = r"libc\.so\.6\+0x\w+|\w*syscall_cancel\w*"
    return next((name for name in stack["user_syms"] if not re.fullmatch(helpers, name)), "")


def tool(*argv, **options):
    return subprocess.run([str(word) for word in argv], check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def samples(dump, *patterns, complete=None, adjacent=True):
    """How many samples have frames that match the patterns whole, outermost first."""

    def matches(frames):
        if adjacent:
            return any(all(map(re.fullmatch, patterns, frames[i:])) for i in range(len(frames) - len(patterns) + 1))
        rest = iter(frames)
        return all(any(re.fullmatch(pattern, frame) for frame in rest) for pattern in patterns)

    return sum(stack["count"] for stack in dump["stacks"]
               if complete in (None, stack["complete"]) and matches(stack["user_syms"][::-1]))


def part(dump, comm=None, through=None):
    return {"stacks": [stack for stack in dump["stacks"]
                       if comm in (None, stack["comm"]) and through in (None, *stack["user_syms"])]}


def assert_stacks(dump, *patterns, share=0.95, within=0.15, complete=True, adjacent=True):
    """`share` is the least that the program truly spends there, once it has been loaded and until it exits.

    Stacks that the daemon says it left out are judged apart. They come in runs, as when a hypervisor holds up one copy.
    """
    left_out = sum(stack["count"] for stack in dump["stacks"] if stack.get("reason") == "overload")
    assert_share(left_out, samples(dump), (0, 0.15), 2 * within, "These were left out under overload.")
    dump = {"stacks": [stack for stack in dump["stacks"] if stack.get("reason") != "overload"
                       and LOADING_AND_EXIT.isdisjoint(stack["kernel_syms"] + stack["user_syms"])]}
    found = samples(dump, *patterns, complete=complete, adjacent=adjacent)
    hottest = [(stack["count"], stack["complete"], stack["user_syms"][:12]) for stack in dump["stacks"][:4]]
    assert_share(found, samples(dump), (share, 1), within, f"The hottest are {hottest}")


def reasons(dump, place=""):
    """The codes of the warnings that mention a file."""
    return {warning["code"] for warning in dump["warnings"] if str(place) in warning["message"]}


def copy(program, to):
    Path(to).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(program, to))


def build_id(path):
    return re.search(r"Build ID: (\w+)", tool("readelf", "--notes", path))[1]


def build_id_path(tree, program):
    return tree / ".build-id" / build_id(program)[:2] / f"{build_id(program)[2:]}.debug"


def split_debug(program, stripped, debug, *options, link=True):
    """Copies a program into a stripped one and its debug file. `options` are objcopy's, for the latter."""
    debug.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", *options, program, debug)
    tool("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link, program, stripped)
    return stripped


def symbol_address(program, name):
    return int(re.search(rf"^(\w+) \w {name}$", tool("nm", program), re.M)[1], 16)


def marked_line(source, name):
    """The number of the line with the comment "line of NAME"."""
    lines = (SOURCES / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if re.search(rf"line of {name}\b", line))


def set_frequency(daemon, frequency):
    daemon.config.write_text(f"frequency = {frequency}")
    daemon.call("reload")
    assert daemon.call("status")["frequency"] == frequency


@contextlib.contextmanager
def daemon_with_largest_ring(binaries, public):
    """The rate at the start sets the size of the ring."""
    with Daemon(binaries, public, "--history", "no", config="frequency = 9999") as daemon:
        set_frequency(daemon, FREQUENCY)
        yield daemon


@contextlib.contextmanager
def for_large_stacks(daemon):
    """Lowers the rate, so that the ring can hold them while the daemon waits for a CPU."""
    set_frequency(daemon, 499)
    try:
        yield
    finally:
        set_frequency(daemon, FREQUENCY)


def profile_while_alive(daemon, argv, *selection, **options):
    """For a program whose files go when it does. It works until the daemon has seen it, however busy the machine."""

    def seen():
        assert child.poll() is None
        return samples(daemon.dump("--tree", child.pid, *selection)) >= ENOUGH_SAMPLES

    with subprocess.Popen([str(word) for word in argv], start_new_session=True, **options) as child:
        try:
            wait_until(seen, "samples")
            os.killpg(child.pid, signal.SIGSTOP)
            seen()  # the processes that began during the last look
        finally:
            os.killpg(child.pid, signal.SIGKILL)
    return daemon.dump("--tree", child.pid, *selection)
