"""A warning's fix works when it is followed, word for word."""

import os
import re
import shlex

from harness import FREQUENCY, run_to_end, wait_until
from stacks import CHAIN, assert_stacks, reasons, samples, tool


def fix_of(warnings, code, place=""):
    (fix,) = {warning["fix"] for warning in warnings
              if warning["code"] == code and str(place) in warning.get("path", warning["message"])}
    return fix


def test_no_symbols(start_daemon, programs, scratch):
    """The daemon has a /usr/lib/debug of its own."""
    script = 'mkdir -p /usr/lib/debug; mount -t tmpfs none /usr/lib/debug; exec "$0" "$@"'
    daemon = start_daemon("--frequency", FREQUENCY, "--history", "no", prefix=("unshare", "-m", "sh", "-ec", script))
    program, stripped = programs("stacks/chain.c", f"-Wl,--build-id=0x{os.urandom(20).hex()}"), scratch / "stripped"
    tool("strip", "-o", stripped, program)
    pid = run_to_end([stripped])

    fix = fix_of(daemon.dump("--pid", pid)["warnings"], "no-symbols", stripped)
    doctor = re.search(r"cpuprof (doctor \S+)", fix)[1]
    fix = fix_of(daemon.json(*doctor.split(), "--json", "--pid", pid)["flaws"], "no-symbols", stripped)
    tool("nsenter", "--mount", "--target", daemon.process.pid,
         *shlex.split(fix.rpartition(": ")[2].replace("UNSTRIPPED", str(program))))

    wait_until(lambda: samples(daemon.dump("--pid", pid), *CHAIN), "the names")
    assert "no-symbols" not in reasons(daemon.dump("--pid", pid), stripped)


def test_stack_not_copied(daemon, programs):
    program = programs("stacks/spacious.c")
    before = daemon.profile([program])
    assert samples(before, "coroutine_main", "spacious", "work") == 0

    flags = re.findall(r"-f[\w-]+", fix_of(before["warnings"], "stack-not-copied", program))
    after = daemon.profile([programs("stacks/spacious.c", *flags)])
    assert_stacks(after, "coroutine_main", "spacious", "work", complete=None)


def test_no_match(daemon, programs):
    run_to_end([programs("stacks/chain.c", name="misspelt")])
    command = re.search(r"'cpuprof (.*)'", fix_of(daemon.dump("--process", "misspel")["warnings"], "no-match"))[1]
    assert "misspelt" in daemon.run(*command.split()).stdout.split()
