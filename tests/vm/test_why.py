"""The findings that need a cgroup with a limit."""

import json

import pytest


def await_finding(vm, code, selection, user):
    found = vm.wait_for(f"cpuprof --timeout 100 why --json --no-trace {selection} | grep '\"code\": \"{code}\"'", user=user)
    return json.loads(found.splitlines()[0].rstrip(","))


@pytest.mark.kernel("6.12")
def test_throttling_is_shown_with_its_limit_to_its_owner(vm):
    vm.afterwards("systemctl stop capped")
    vm.check("systemd-run --quiet --unit capped --uid alice --property CPUQuota=20% spin 100")
    found = await_finding(vm, "throttled", "--unit capped", "alice")
    assert (found["process"], found["unit"]) == ("spin", "capped.service")
    assert "by its CPU limit of 0.2 cores" in found["summary"]
    assert "capped" not in vm.check("cpuprof --timeout 100 why --json", user="bob")
