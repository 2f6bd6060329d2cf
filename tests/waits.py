"""Reading what `locks` and `offcpu` say about tests/programs/waiter.c, on this machine or in a guest."""

import re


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


def check_deadlock(found, tids):
    """Of `waiter deadlock`."""
    sides = [("table_first", "index_first", "index_lock"), ("index_first", "table_first", "table_lock")]
    for waiter, holder, lock in sides:
        [pair] = [pair for pair in pairs_of(found, waiter) if pair["kind"] == "mutex"]
        assert (pair["tid"], pair["holder_tid"], pair["lock"]) == (tids[waiter], tids[holder], lock)
        assert pair["outcome"] == "ongoing" and pair["deadlock"] and pair["complete"]
        assert holder in pair["holder_syms"]
