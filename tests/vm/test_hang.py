"""A file system that hangs costs only the names of its own files."""

import pytest

from guest import samples_in

pytestmark = pytest.mark.kernel("6.12")


@pytest.mark.parametrize("operation", ["open", "read"])
def test_a_hung_file_system(vm, programs, operation):
    folder = f"/mnt/{operation}"
    vm.put(programs("hanging-fs.c"), "/usr/local/bin/hanging-fs")
    vm.afterwards(f"systemctl stop hanging-{operation}; umount --lazy {folder}; "
                  "systemctl reset-failed cpuprofd; systemctl restart cpuprofd")
    vm.check(f"modprobe fuse && mkdir -p {folder} && "
             f"systemd-run --unit hanging-{operation} hanging-fs {operation} {folder} /usr/local/bin/spin")
    vm.wait_for(f"mountpoint {folder}")
    before, start = vm.service("MainPID"), vm.check("date +%s").strip()

    # A page that the resolver is reading holds up the program too. So it gets a start of 0.3 s of CPU time, and is
    # not waited for.
    vm.afterwards(f"kill -CONT {before}")
    pid = int(vm.check(f"kill -STOP {before}; {folder}/spin 2 running </dev/null >/dev/null 2>&1 & "
                       "until grep -q running /proc/$!/comm; do :; done; "
                       "used() { read -ra stat </proc/$!/stat; ticks=${stat[13]}; }; used; goal=$((ticks + 30)); "
                       f"while used; ((ticks < goal)); do :; done; kill -CONT {before}; echo $!"))
    vm.wait_for(f"cpuprof --timeout 100 dump --json --pid {pid} 2>/dev/null | grep file-stalled")

    dump = vm.profile("spin 0.5", f"--since @{start}")
    # An emulated CPU skips ticks whenever its host is busy.
    assert samples_in(dump, "spin_inner") > 0 and dump["samples"]["lost"] == dump["losses"]["throttle"], dump["losses"]
    assert vm.service("MainPID") == before


def test_hung_memory_stops_no_sampling(vm, programs):
    """The daemon starts, and reads /proc, after the process. Each trace would start one more scan of its stack."""
    folder = "/mnt/memory"
    for name in ("hanging-fs", "hung-memory"):
        vm.put(programs(f"{name}.c"), f"/usr/local/bin/{name}")
    vm.afterwards(f"systemctl stop hanging-memory hung-memory; umount --lazy {folder}; "
                  "systemctl reset-failed cpuprofd; systemctl restart cpuprofd")
    vm.check(f"modprobe fuse && mkdir -p {folder} && "
             f"systemd-run --unit hanging-memory hanging-fs read {folder} /usr/local/bin/spin")
    vm.wait_for(f"mountpoint {folder}")
    vm.check("systemctl stop cpuprofd.socket cpuprofd && "
             f"systemd-run --unit hung-memory --uid alice hung-memory {folder}/f")
    pid = vm.check("systemctl show --value -p MainPID hung-memory").strip()
    vm.wait_for(f"grep 'State:.D' /proc/{pid}/status")
    vm.check("systemctl reset-failed cpuprofd; systemctl start cpuprofd.socket cpuprofd")
    vm.wait_for("journalctl --boot --unit cpuprofd | grep 'does not let its mappings be read'")

    for _ in range(2):
        assert "partial" in [warning["code"] for warning in vm.json("offcpu --json --duration 0.1")["warnings"]]
    assert vm.check(f"grep -l 'State:.D' /proc/{vm.service('MainPID')}/task/*/status").count("\n") <= 2
    dump = vm.profile("spin 0.5", "--last 1m")
    assert samples_in(dump, "spin_inner") > 0
