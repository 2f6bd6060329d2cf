"""History through what only a whole machine can suffer."""

import pytest

from guest import samples_in

pytestmark = pytest.mark.kernel("6.1")


def spin(vm, user="root"):
    """Runs a workload. Returns its PID, and its samples as the window has them."""
    pid = vm.run_to_end("spin 0.5", user=user)
    count = samples_in(vm.dump(f"--pid {pid}"), "spin_inner")
    assert count > 0
    return pid, count


def recalled(vm, pid, since, until="now", **options):
    return samples_in(vm.dump(f"--pid {pid} --process spin --since @{since} --until {until}", **options), "spin_inner")


def now(vm):
    return int(vm.check("date +%s"))


def start_afresh(vm):
    vm.check("systemctl stop cpuprofd && rm -rf /var/lib/cpuprof/history && sync && "
             "systemctl reset-failed cpuprofd; systemctl start cpuprofd")
    return now(vm) - 1


def wait_until_the_present_is_written(vm):
    vm.wait_for(f"cpuprof status --json | grep -A8 '\"history\"' | grep -o 'end_ns\": [0-9]*' | "
                f"{{ read -r key end && (( end > {now(vm) + 1}000000000 )); }}")


def test_a_power_cut_loses_at_most_one_slice(vm):
    since = start_afresh(vm)
    pid, count = spin(vm, user="alice")
    wait_until_the_present_is_written(vm)
    vm.cut_power()
    vm.boot()

    assert recalled(vm, pid, since, user="alice") == count
    assert recalled(vm, pid, since, user="bob") == 0
    assert vm.run("ls /var/lib/cpuprof/history", user="alice").returncode != 0

    found = vm.dump(f"--since @{since}")
    assert found["window"]["seconds"] - found["window"]["covered_seconds"] > 1
    assert "gap" in [warning["code"] for warning in found["warnings"]]
    assert vm.json("status --json")["history"]["damaged"] == 0


def test_clock_steps_lose_and_double_nothing(vm):
    since = start_afresh(vm)
    first, first_count = spin(vm)
    vm.check("systemctl restart cpuprofd")

    # A month ahead, all history is too old. A reload looks for what has expired, and so does each write.
    vm.check("date -s '+30 days'")
    try:
        vm.check("cpuprof report && systemctl reload cpuprofd")
        wait_until_the_present_is_written(vm)
    finally:
        vm.check("date -s '-30 days'")
    assert recalled(vm, first, since) == first_count

    vm.check("date -s '-1 hour'")
    vm.afterwards("date -s '+1 hour'")
    second, second_count = spin(vm)
    vm.check("systemctl restart cpuprofd")
    assert recalled(vm, second, since - 3600) == second_count
    assert recalled(vm, first, since, until=f"@{since + 3600}") == first_count
