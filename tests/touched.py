"""Checks of what `cpuprof memory --json` says."""

MIB = 1 << 20


def touched(found, function=""):
    """The bytes that have a stack; with a function, one that has it."""
    return sum(stack["bytes"] for stack in found["stacks"] if any(function in name for name in stack["user_syms"]))


def assert_touched(found, function, mib):
    """One page in 128 is followed. Were they drawn one by one, six standard deviations would be this much."""
    assert abs(touched(found, function) / MIB - mib) <= 6 * (mib / 2) ** 0.5 + 1, found["stacks"]


def assert_parts_add_up(found):
    """Returns the answer, which is for one process."""
    (process,) = found["processes"]
    assert sum(stack["bytes"] for stack in found["stacks"]) == process["anon_bytes"]
    assert process["anon_bytes"] - touched(found) == process["unattributed_bytes"]
    return found
