"""Recordings and counts under the service's confinement, on kernels whose insides differ."""

import pytest

MIB = 1 << 20


def report(vm, selection, **options):
    return vm.json(f"report --json --no-children -i /tmp/events.cpuprof {selection}", **options)["rows"]


def test_ordinary_user_records_and_counts(vm, programs):
    vm.put(programs("grow.c"), "/usr/local/bin/grow")
    vm.afterwards("rm -f /usr/local/bin/grow /tmp/events.cpuprof*")
    work = "sh -c 'grow 4 8; dd if=/dev/zero of=/dev/null count=20 status=none; spin 0.1'"
    events = "cpu-clock,page-faults,syscalls:sys_enter_write"
    # On one CPU the work cannot run on, and fill the ring, while the host keeps the daemon's CPU waiting.
    vm.afterwards("systemctl set-property --runtime cpuprofd AllowedCPUs=0-1")
    vm.check("systemctl set-property --runtime cpuprofd AllowedCPUs=0")
    vm.check(f"taskset -c 0 cpuprof --timeout 100 record -F 199 -e {events} -o /tmp/events.cpuprof {work}",
             user="alice")

    assert report(vm, "--event cpu-clock --sym spin_outer")
    for function, size in (("grow_much", 3), ("grow_huge", 8)):
        found = report(vm, f"--event page-faults --sym {function}")
        assert sum(row["bytes"] for row in found) == pytest.approx(size * MIB, rel=0.1)
    assert sum(row["value"] for row in report(vm, "--event syscalls:sys_enter_write --process dd")) == 20
    assert any(row["text"] for row in vm.json("annotate --json -i /tmp/events.cpuprof spin_inner")["instructions"])

    counters = vm.json(f"stat --json -e syscalls:sys_enter_write {work}", user="alice")["counters"]
    assert counters[0]["value"] == 20


@pytest.mark.kernel("6.12")
def test_kernels_cap_and_throttling_are_reported(vm):
    limit = "/proc/sys/kernel/perf_event_max_sample_rate"
    vm.afterwards(f"echo {vm.check(f'cat {limit}').strip()} >{limit}; rm -f /tmp/events.cpuprof*")
    vm.check(f"echo 2000 >{limit}")
    # The limit falls while it runs, as when the kernel finds that sampling takes too long.
    vm.check(f"cpuprof --timeout 100 record -F 5000 -o /tmp/events.cpuprof sh -c 'echo 200 >{limit}; spin 0.2'")

    warnings = {row["code"]: row for row in vm.dump("-i /tmp/events.cpuprof")["warnings"]}
    assert "perf_event_max_sample_rate" in warnings["rate-capped"]["fix"] and "throttled" in warnings
