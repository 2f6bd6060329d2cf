"""Reading what `locks` and `offcpu` say about tests/programs/waiter.c, on this machine or in a guest."""

import re
from pathlib import Path

from harness import wait_until


def measured(output):
    """The program's own figures."""
    return {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", output, re.M)}


def has(symbols, function):
    return any(name == function or name.endswith(f"::{function}") for name in symbols)


def pairs_of(found, waiter, holder=None):
    return [pair for pair in found["pairs"]
            if has(pair["waiter_syms"], waiter) and (not holder or has(pair["holder_syms"], holder))]


def stacks_of(found, function):
    return [stack for stack in found["stacks"] if has(stack["user_syms"], function)]


def total(entries, *keys):
    return sum(entry[key] for entry in entries for key in keys or ["wait_ns"])


def codes(found):
    return [warning["code"] for warning in found["warnings"]]


def all_asleep(pid, n_threads):
    """The state is S a little too soon. `syscall` says "running" until the thread has left the CPU."""
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    return len(threads) == n_threads and all((thread / "stat").read_text().rpartition(") ")[2][0] == "S"
                                             and (thread / "syscall").read_text() != "running\n" for thread in threads)


def whole(daemon, *args, **options):
    """A trace in which the search for threads that were already asleep was done."""
    return wait_until(lambda: "partial" not in codes(found := daemon.json(*args, "--json", **options)) and found,
                      "a whole answer")


def check_deadlock(found, tids):
    """Of `waiter deadlock`."""
    sides = [("table_first", "index_first", "index_lock"), ("index_first", "table_first", "table_lock")]
    for waiter, holder, lock in sides:
        [pair] = [pair for pair in pairs_of(found, waiter) if pair["kind"] == "mutex"]
        assert (pair["tid"], pair["holder_tid"], pair["lock"]) == (tids[waiter], tids[holder], lock)
        assert pair["outcome"] == "ongoing" and pair["deadlock"] and pair["complete"]
        assert holder in pair["holder_syms"]
