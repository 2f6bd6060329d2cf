"""`cpuprof heap` on Debian's kernels, from inside the service's sandbox, for an ordinary user. On 6.1 each probe is a
perf event."""

MIB = 1 << 20


def live(heap, function):
    return sum(stack["live_bytes"] for stack in heap["stacks"] if function in stack["user_syms"])


def test_heap(vm, programs):
    vm.put(programs("heap/guarded.c"), "/usr/local/bin/guarded")
    vm.afterwards("rm /usr/local/bin/guarded")

    for options, has_probes in ("", False), ("--no-preload", True):
        heap = vm.json(f"heap --json {options} guarded", user="alice")
        assert (live(heap, "keep"), live(heap, "drop")) == (16 * MIB, 0), heap
        assert ("probes" in {warning["code"] for warning in heap["warnings"]}) == has_probes
