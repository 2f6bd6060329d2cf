"""What needs a memory limit, swap, or a machine that may run out of memory."""

import re

import pytest

from touched import MIB, assert_parts_add_up, assert_touched, touched


class Pages:
    """Drives tests/programs/memory/pages.c, as a unit of alice's."""

    def __init__(self, vm, unit):
        self.vm, self.path, self.n_actions = vm, f"/tmp/{unit}", 0
        vm.afterwards(f"systemctl stop {unit}; rm {self.path}.*")
        # A copy, as all processes of a program share its allowance of stacks.
        vm.check(f"cp /usr/local/bin/pages {self.path}.bin && mkfifo -m 666 {self.path}.in && "
                 f"systemd-run --quiet --unit {unit} --uid alice "
                 f"sh -c 'exec {self.path}.bin <>{self.path}.in >{self.path}.out'")

    def do(self, *actions):
        """Returns the last answer."""
        self.n_actions += len(actions)
        self.vm.check(f"cat >{self.path}.in", input="".join(f"{action}\n" for action in actions), user="alice")
        return int(self.vm.wait_for(f"sed -n {self.n_actions}p {self.path}.out | grep ."))

    def look(self, pid):
        return assert_parts_add_up(self.vm.json(f"memory --json --pid {pid}", user="alice"))


@pytest.fixture(autouse=True)
def install_pages(vm, programs):
    vm.put(programs("memory/pages.c"), "/usr/local/bin/pages")


def kernel_count(vm, name):
    return int(vm.check(f"grep -w {name} /proc/vmstat").split()[1])


def leak_until_killed(vm, unit, properties="-p MemoryMax=96M", actions="'first 16' 'leak 999'"):
    """Returns when the daemon has a kill on disk."""
    saved = "find /var/lib/cpuprof -path '*/kills/*.slice' | wc -l"
    n_before = int(vm.check(saved))
    vm.afterwards("systemctl reset-failed")
    vm.check(f"! systemd-run --quiet --wait --unit {unit} --uid alice {properties} pages {actions}")
    assert vm.check(f"systemctl show --value --property Result {unit}").strip() == "oom-kill"
    vm.wait_for(f"test $({saved}) -gt {n_before}", timeout=100)


def assert_owner_finds_the_leak(vm, unit):
    (kill,) = [kill for kill in vm.json("memory --json", user="alice")["kills"] if kill["unit"] == f"{unit}.service"]
    assert (kill["process"], kill["full"], kill["limit_bytes"]) == ("pages", "cgroup", 96 * MIB)
    assert 80 * MIB < kill["anon_bytes"] <= 96 * MIB
    assert kill["growth_bytes"] > 80 * MIB and kill["growth_since"] < kill["time"]
    assert sum(stack["bytes"] for stack in kill["stacks"]) == kill["anon_bytes"]
    assert kill["stacks"][0]["user_syms"][0] == "leak_pages"
    assert_touched(kill, "leak_pages", kill["anon_bytes"] / MIB - 16)

    text = vm.check("cpuprof --timeout 100 memory", user="alice")
    assert re.search(rf"OOM killer .* {unit}.service\n.* limit of 96.0 MiB.*\n.*first touched\n +leak_pages\n", text)
    assert vm.json("memory --json", user="bob")["kills"] == []


def test_a_unit_that_leaks_up_to_its_limit(vm):
    leak_until_killed(vm, "leaky")
    assert_owner_finds_the_leak(vm, "leaky")

    findings = vm.json("why --json --no-trace --unit leaky", user="alice")["findings"]
    assert [findings[0][key] for key in ("code", "unit", "function")] == ["oom-kill", "leaky.service", "leak_pages"]
    assert "leak_pages" in vm.check(findings[0]["next"], user="alice")
    metrics = vm.check("cpuprof --timeout 100 dump --metrics --since -1h")
    assert re.search(r'^cpuprof_\w*oom_kills{.*unit="leaky.service".*} 1$', metrics, re.M)


def test_kills_in_a_cgroup_and_in_the_machine_outlast_a_power_cut(vm):
    leak_until_killed(vm, "nightly")
    # The kernel may kill again before its victim has freed anything, and is then to take these.
    vm.check("systemd-run --quiet --unit spares -p OOMScoreAdjust=999 -p OOMPolicy=continue "
             "bash -c 'for i in {1..16}; do sleep 999 & done; wait'")
    leak_until_killed(vm, "greedy", "-p MemoryMax=4G -p OOMScoreAdjust=1000", "'huge 600' 'huge 600'")
    vm.cut_power()
    vm.boot()

    assert_owner_finds_the_leak(vm, "nightly")
    (kill,) = vm.json("memory --json --unit greedy", user="alice")["kills"]
    assert (kill["full"], kill["limit_bytes"]) == ("machine", None)
    assert kill["anon_bytes"] > 500 * MIB
    assert touched(kill, "touch_huge") > kill["anon_bytes"] / 2


def test_huge_pages_a_fork_and_a_split(vm):
    n_before = kernel_count(vm, "thp_fault_alloc")
    program = Pages(vm, "huge")
    pid = program.do("huge 64")
    assert kernel_count(vm, "thp_fault_alloc") >= n_before + 16
    assert_touched(program.look(pid), "touch_huge", 64)

    program.do("halve")
    assert_touched(program.look(pid), "touch_huge", 32)

    program.do("huge 64")
    assert touched(program.look(program.do("fork")), "touch_") == 0
    assert_touched(program.look(pid), "touch_huge", 96)


def test_swapped_pages_leave_and_return_unattributed(vm):
    vm.afterwards("swapoff /swap && rm /swap")
    vm.check("fallocate -l 128M /swap && chmod 600 /swap && mkswap -q /swap && swapon /swap")
    program = Pages(vm, "swapped")
    pid = program.do("first 32", "second 48", "pageout")
    found = program.look(pid)
    assert found["processes"][0]["swap_bytes"] >= 46 * MIB
    assert_touched(found, "touch_first", 32)
    assert_touched(found, "touch_second", 0)

    program.do("again")
    found = program.look(pid)
    assert found["processes"][0]["anon_bytes"] >= 78 * MIB
    assert_touched(found, "touch_again", 0)


def test_compaction_blames_nobody_else(vm):
    program = Pages(vm, "compacted")
    pid = program.do("first 96", "comb")
    before, n_moved = program.look(pid), kernel_count(vm, "pgmigrate_success")
    vm.check("echo 1 >/proc/sys/vm/compact_memory")
    assert kernel_count(vm, "pgmigrate_success") > n_moved

    after = program.look(pid)
    assert_touched(before, "touch_first", 48)
    assert touched(after) <= touched(before)
    assert not [stack for stack in vm.json("memory --json")["stacks"] if stack["process"].startswith("kcompactd")]
