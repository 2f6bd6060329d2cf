"""What happens to a real machine while the daemon runs."""

import pytest

from guest import samples_in

CPU_1 = "/sys/devices/system/cpu/cpu1/online"


def assert_sampled_on(vm, cpu):
    """Half a second at 99 Hz. Fewer would mean a dead timer, more that the CPU has two."""
    dump = vm.profile(f"taskset -c {cpu} spin 0.5", f"--cpu {cpu}")
    assert 10 <= samples_in(dump, "spin_inner") <= 75


def assert_selected_by_unit_and_cgroup(vm):
    vm.check("systemd-run --quiet --wait --unit burner --slice batch-night --uid alice spin 0.5 burner")
    for selection in ("--unit 'burn*'", "--cgroup /batch.slice"):
        processes = vm.dump(f"{selection} --process spin", user="alice")["processes"]
        assert [process["unit"] for process in processes] == ["burner.service"], selection
    assert vm.dump("--cgroup /system.slice --comm burner")["processes"] == []


@pytest.mark.kernel("6.12")
def test_cpu_goes_offline_and_comes_back(vm):
    vm.afterwards(f"echo 1 >{CPU_1}")
    vm.check(f"echo 0 >{CPU_1}")
    vm.wait_for("cpuprof status | grep 'on 1 CPU'")
    assert_sampled_on(vm, 0)

    vm.check(f"echo 1 >{CPU_1}")
    vm.wait_for("cpuprof status | grep 'on 2 CPUs'")
    assert_sampled_on(vm, 1)


@pytest.mark.kernel("6.1")
def test_cpu_is_back_before_the_daemon_looks(vm):
    pid = vm.service("MainPID")
    vm.check(f"kill -STOP {pid}; echo 0 >{CPU_1}; echo 1 >{CPU_1}; kill -CONT {pid}")
    vm.wait_for("taskset -c 1 spin 0.2 & wait; cpuprof dump --folded --cpu 1 -p $! | grep spin_inner")
    assert_sampled_on(vm, 1)


@pytest.mark.kernel("6.12")
def test_an_idle_cpu_that_the_kernel_throttles_has_lost_nothing(vm):
    """At this limit, two of the daemon's ticks without one of the scheduler's are too many."""
    limit = "/proc/sys/kernel/perf_event_max_sample_rate"
    vm.afterwards(f"echo {vm.check(f'cat {limit}').strip()} >{limit}")
    work = "read -r _ user nice system _ _ irq softirq _ </proc/stat; echo $((user + nice + system + irq + softirq))"
    before, start, end, after = vm.check(f"echo 500 >{limit}; cpuprof dump --folded >/dev/null; {work}; date +%s.%N; "
                                         f"sleep 2; date +%s.%N; {work}").split()
    dump = vm.dump(f"--since @{start} --until @{end}")
    # Only ticks of work can be lost, and /proc/stat counts those at nearly the same rate.
    assert dump["losses"]["throttle"] <= int(after) - int(before) + 10 < dump["samples"]["idle"]


def test_code_that_the_kernel_loads_later_is_named(vm, programs):
    vm.put(programs("late-kernel-code.c"), "/usr/local/bin/late-kernel-code")
    assert "wp512" not in vm.check("lsmod")
    vm.afterwards("rmmod wp512")

    hottest = max(vm.profile("late-kernel-code module 1", "--dso '[wp512]'")["symbols"], key=lambda row: row["self"])
    assert hottest["symbol"].startswith("wp512_") and hottest["in_kernel"]

    # The program is unloaded by the time of the query.
    hottest = max(vm.profile("late-kernel-code bpf 1")["symbols"], key=lambda row: row["self"])
    assert hottest["symbol"].endswith("late_filter") and hottest["in_kernel"]


@pytest.mark.kernel("6.12")
def test_kernel_is_named_under_kptr_restrict_2(vm):
    vm.afterwards("sysctl kernel.kptr_restrict=0")
    vm.check("sysctl kernel.kptr_restrict=2 && systemctl restart cpuprofd")
    dump = vm.profile("dd if=/dev/urandom of=/dev/null bs=1M count=40 status=none", user="alice")
    assert samples_in(dump, "vfs_read") > dump["samples"]["total"] / 4


@pytest.mark.kernel("6.1")
@pytest.mark.parametrize("seconds", [-3600, 3600])
def test_window_survives_a_clock_step(vm, seconds):
    before = vm.run_to_end("spin 0.3")
    vm.afterwards(f"date -s @$(($(date +%s) - {seconds}))")
    vm.check(f"date -s @$(($(date +%s) + {seconds}))")
    start, after, end = int(vm.check("date +%s")), vm.run_to_end("spin 0.3"), int(vm.check("date +%s")) + 1

    dump = vm.dump(f"-p {before} -p {after}")
    assert {process["pid"] for process in dump["processes"]} == {before, after}
    assert 0 < dump["window"]["covered_seconds"] <= dump["window"]["seconds"] < 65
    times = [event["time"] for event in vm.json(f"dump --events -p {after}")]
    assert times and start <= min(times) and max(times) <= end


@pytest.mark.kernel("6.1")
def test_suspend_is_a_gap_and_sampling_resumes(vm):
    pid, start = vm.service("MainPID"), vm.check("date +%s").strip()
    vm.suspend(4)
    vm.wait_for("taskset -c 1 spin 0.2 & wait; cpuprof dump --folded --cpu 1 -p $! | grep spin_inner")
    assert_sampled_on(vm, 1)

    window = vm.dump(f"--since @{start}")["window"]
    assert window["seconds"] - window["covered_seconds"] >= 2
    assert vm.service("MainPID") == pid


@pytest.mark.kernel("6.12")
def test_units_under_cgroup_v2(vm):
    assert vm.check("stat -f -c %T /sys/fs/cgroup").strip() == "cgroup2fs"
    assert_selected_by_unit_and_cgroup(vm)


@pytest.mark.changes_boot
def test_reboot_into_older_cgroups_with_a_cpu_offline(vm, kernel):
    """Three things share one boot. One guest gets the hybrid layout, and the other version 1 alone."""
    hybrid = kernel == "6.12"
    vm.arguments = "maxcpus=1 systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"
    vm.arguments += "" if hybrid else " systemd.legacy_systemd_cgroup_controller=1"
    start = vm.check("date +%s && spin 0.5", user="alice").strip()
    vm.reboot()

    assert vm.service("ActiveState") == "active"
    assert samples_in(vm.dump(f"--since @{start} --process spin", user="alice"), "spin_inner") > 0

    assert ("cgroup2" in vm.check("cat /proc/mounts")) == hybrid
    assert_selected_by_unit_and_cgroup(vm)

    vm.wait_for("cpuprof status | grep 'on 1 CPU'")
    vm.check(f"echo 1 >{CPU_1}")
    vm.wait_for("cpuprof status | grep 'on 2 CPUs'")
    assert_sampled_on(vm, 1)
