"""What holds for every runtime whose names are read from its memory. tests/unit/test-reader.c has whose that may be."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import ALICE, BOB, Daemon, as_user, run_to_end, wait_until
from runtimes import RUNTIMES, chain, find
from shares import assert_share
from stacks import copy, samples

CALLS = r"(.*\W)?outer", r"(.*\W)?inner"
CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc", "setpriv", f"--reuid={ALICE}", f"--regid={ALICE}",
             "--clear-groups"]
SERVICE_USER = BOB + 1
CAPABILITIES = "-all,+sys_admin,+sys_ptrace,+dac_read_search"
AS_IN_THE_UNIT = ["setpriv", f"--reuid={SERVICE_USER}", f"--regid={SERVICE_USER}", "--clear-groups", "--no-new-privs",
                  *(f"--{kind}={CAPABILITIES}" for kind in ("inh-caps", "ambient-caps", "bounding-set"))]
ENOUGH_SAMPLES = 20


@contextlib.contextmanager
def stopped_in_container(argv):
    """Gives the ID that it has outside."""
    with subprocess.Popen([*CONTAINER, *argv], stdout=subprocess.PIPE, start_new_session=True, cwd="/") as child:
        try:
            assert child.stdout.readline() == b"ready\n"
            pid = int(Path(f"/proc/{child.pid}/task/{child.pid}/children").read_text())
            os.kill(pid, signal.SIGSTOP)
            yield pid
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def named(stacks, key="user_syms"):
    """How `outer` and `inner` are written in the whole stacks that go through both."""
    found = ([name for name in stack[key][::-1] if re.fullmatch("|".join(CALLS), name)]
             for stack in stacks if stack["complete"])
    return {tuple(names) for names in found if len(names) == len(CALLS) and all(map(re.fullmatch, CALLS, names))}


def observe(daemon, pid, folder, has_lock):
    """Asks each command, as the process's user, until it has seen the two calls."""
    def sampled():
        return samples(dump := daemon.dump("--pid", pid, uid=ALICE), *CALLS, adjacent=False) >= ENOUGH_SAMPLES and dump

    def recorded():
        daemon.run("record", "-p", pid, "-o", folder / "recorded", "--", "sleep", 0.1, uid=ALICE)
        return json.loads(daemon.binaries.run("dump", "--json", "-i", folder / "recorded").stdout)["stacks"]

    def traced(command):
        return daemon.json(command, "--json", "--pid", pid, "--duration", 0.1, uid=ALICE)

    os.kill(pid, signal.SIGCONT)
    names = {
        "dump": named(wait_until(sampled, "samples")["stacks"]),
        "record": wait_until(lambda: named(recorded()), "a recording"),
        "offcpu": wait_until(lambda: named(traced("offcpu")["stacks"]), "a nap"),
    }
    if has_lock:
        names["locks"] = wait_until(lambda: named(traced("locks")["pairs"], "waiter_syms"), "a wait for the lock")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{pid}").exists(), "its end")
    return SimpleNamespace(names=names, gone=daemon.dump("--pid", pid), for_bob=daemon.dump(uid=BOB))


@pytest.fixture(scope="module")
def chains(public):
    (public / "chains").mkdir()
    return {program: chain(program, public / "chains") for program in RUNTIMES}


@pytest.fixture(scope="module")
def observed(root, binaries, public, chains):
    """Each runtime is in a container, and older than the daemon."""
    folder = public / "observed"
    folder.mkdir()
    os.chown(folder, ALICE, ALICE)
    with contextlib.ExitStack() as stack:
        pids = {program: stack.enter_context(stopped_in_container(argv)) for program, argv in chains.items()}
        daemon = Daemon(binaries, public, "--frequency", 499, prefix=AS_IN_THE_UNIT)
        os.chown(daemon.folder, SERVICE_USER, SERVICE_USER)
        stack.enter_context(daemon)
        found = {program: observe(daemon, pid, folder, program == "java") for program, pid in pids.items()}
        daemon.stop()
        daemon.start()
        for program, pid in pids.items():
            found[program].history = daemon.dump("--pid", pid, "--last", "1h", uid=ALICE)
    return found


@pytest.mark.parametrize("program", RUNTIMES)
def test_every_command_has_the_same_names(observed, program):
    names = observed[program].names
    assert len(names["dump"]) == 1 and all(found == names["dump"] for found in names.values()), names


@pytest.mark.parametrize("program", RUNTIMES)
def test_names_outlive_the_process_and_the_daemon(observed, program):
    seen = observed[program]
    assert named(seen.gone["stacks"]) == named(seen.history["stacks"]) == seen.names["dump"]
    assert samples(seen.history, *CALLS, adjacent=False) >= ENOUGH_SAMPLES


@pytest.mark.parametrize("program", RUNTIMES)
def test_another_user_gets_no_name(observed, program):
    assert observed[program].for_bob["samples"]["hidden"] >= ENOUGH_SAMPLES
    assert not any(samples(observed[program].for_bob, call) for call in CALLS)


@pytest.mark.matrix
@pytest.mark.parametrize("program", RUNTIMES)
def test_a_process_that_lives_for_a_second(daemon, chains, program):
    dump = daemon.dump("--pid", run_to_end([*chains[program], 60]))
    assert_share(samples(dump, *CALLS, adjacent=False), samples(dump), (0.5, 1), 0.15)


# Each line of input names a method of String to run, and what to do after it. The name of a method in C is read from
# memory, while that of the caller comes with the sample.
OBEDIENT = """
STDOUT.sync = true
ARGV.chain(STDIN.each_line).each do |line|
  name, afterwards = line.split " ", 2
  eval "def with_#{name}; text = 0xe9.chr('UTF-8') * 100_000; 30.times { text.#{name} }; end"
  eval "with_#{name}; #{afterwards}"
  puts "done"
end
"""
PRCTL = {"x86_64": 157, "aarch64": 167}[os.uname().machine]


def is_stopped(pid):
    return all(") T " in stat.read_text() for stat in Path(f"/proc/{pid}/task").glob("*/stat"))


@pytest.mark.parametrize("change", ["undumpable", "setuid"])
def test_a_process_that_is_no_longer_the_users_when_it_would_be_read(daemon, spawn, scratch, change):
    """The daemon is held up between the samples and the read."""
    def run(line):
        print(line, file=child.stdin, flush=True)
        assert child.stdout.readline() == "done\n"

    def names(uid=None):
        return {row["symbol"] for row in daemon.dump("--pid", child.pid, uid=uid)["symbols"]}

    script, setuid = scratch / "obedient.rb", copy(find("ruby"), scratch / "ruby")
    script.write_text(OBEDIENT)
    os.chown(setuid, BOB, ALICE)
    setuid.chmod(0o4750)
    child = spawn([find("ruby"), "--disable-gems", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                  **as_user(ALICE))
    wait_until(lambda: run("swapcase") or "swapcase" in names(ALICE), "a name")

    with daemon.paused():
        wait_until(lambda: is_stopped(daemon.process.pid), "the pause")
        time.sleep(0.3)  # until what was read before is too old to serve
        run({"undumpable": f"capitalize syscall {PRCTL}, 4, 0",
             "setuid": f"capitalize exec '{setuid}', '--disable-gems', '{script}', 'itself'"}[change])
    assert names(ALICE) & {"with_capitalize", "capitalize"} == {"with_capitalize"}

    wait_until(lambda: run("squeeze") or "squeeze" in names(), "a name for root")
    assert not any("squeeze" in name for name in names(ALICE) | names(BOB))
