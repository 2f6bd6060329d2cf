"""The findings that need a cgroup with a limit, and a machine on which nothing else runs."""

import json

import pytest


def await_finding(vm, code, selection, user):
    found = vm.wait_for(f"cpuprof --timeout 100 why --json --no-trace {selection} | grep '\"code\": \"{code}\"'",
                        user=user)
    return json.loads(found.splitlines()[0].rstrip(","))


@pytest.mark.kernel("6.12")
def test_throttling_is_shown_with_its_limit_to_its_owner(vm):
    vm.afterwards("systemctl stop capped")
    vm.check("systemd-run --quiet --unit capped --uid alice --property CPUQuota=20% spin 100")
    found = await_finding(vm, "throttled", "--unit capped", "alice")
    assert (found["process"], found["unit"]) == ("spin", "capped.service")
    assert "by its CPU limit of 0.2 cores" in found["summary"]
    assert "capped" not in vm.check("cpuprof --timeout 100 why --json", user="bob")


@pytest.mark.kernel("6.12")
def test_memory_pressure(vm):
    vm.afterwards("systemctl stop squeezed")
    vm.check("systemd-run --quiet --unit squeezed --property MemoryHigh=8M dd if=/dev/zero of=/dev/null bs=64M")
    assert "stall for memory" in await_finding(vm, "memory-pressure", "--last 3s", "alice")["summary"]


@pytest.mark.kernel("6.12")
def test_a_kill_is_the_gravest_finding_and_its_owner_s_alone(vm):
    vm.afterwards("systemctl reset-failed greedy")
    vm.check("! systemd-run --quiet --wait --unit greedy --uid alice --property MemoryMax=24M "
             "dd if=/dev/zero of=/dev/null bs=64M count=1")
    await_finding(vm, "oom-kill", "", "alice")
    found = vm.json("why --json --no-trace", user="alice")["findings"][0]
    assert (found["code"], found["process"], found["unit"]) == ("oom-kill", "dd", "greedy.service")
    assert "as its cgroup reached its limit of 24" in found["summary"]
    assert "greedy.service" in vm.check(found["next"], user="alice")
    assert "greedy" not in vm.check("cpuprof --timeout 100 why --json --no-trace", user="bob")


@pytest.mark.kernel("6.1")
def test_nothing_stands_out_once_the_machine_is_idle(vm):
    """The range ends before the client starts, which is work too. Rises need a past, which a new daemon lacks."""
    vm.wait_for("cpuprof --timeout 100 why --no-trace --last 1s | grep '^# Checked: .* rises'")
    text = vm.wait_for("now=$(date +%s); sleep 4; cpuprof --timeout 100 why --since @$((now + 1)) "
                       "--until @$((now + 4)) | grep -A9 '^Nothing stands out'")
    assert "# Checked: CPU hogs, rises, kernel time, run queues, throttling, steal, forks, I/O wait," in text
