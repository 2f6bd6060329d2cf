"""The daemon under its systemd unit."""

import re

import pytest

from guest import CONFIG, samples_in


def test_installing_is_all_that_it_takes(vm):
    assert vm.check("systemctl is-enabled cpuprofd; sysctl -n kernel.perf_event_paranoid").split() == ["enabled", "3"]
    assert vm.check(f"ps -o user=,nice= -p {vm.service('MainPID')}").split() == ["cpuprof", "-10"]

    dump = vm.profile("spin 1", user="alice")
    stacks = [stack for stack in dump["stacks"] if stack["user_syms"][:3] == ["spin_inner", "spin_outer", "main"]]
    assert sum(stack["count"] for stack in stacks if stack["complete"]) > dump["samples"]["total"] / 2
    assert vm.json("doctor --json", user="alice")["problems"] == 0


def test_users_see_their_own_work_and_the_group_sees_all(vm):
    pid = vm.run_to_end("spin 0.5 alices-secret", user="alice")
    assert samples_in(vm.dump(f"-p {pid}"), "spin_inner") > 0

    bobs = vm.dump(user="bob")
    assert bobs["samples"]["hidden"] > 0
    assert "alices-secret" not in str(bobs)
    assert vm.run("ls /var/lib/cpuprof", user="bob").returncode != 0

    vm.afterwards("gpasswd --delete bob cpuprof")
    (advice,) = [check["fix"] for check in vm.json("doctor --json", user="bob")["checks"] if check["check"] == "group"]
    vm.check(f"USER=bob; {advice.removeprefix('sudo ')}")
    assert samples_in(vm.dump(f"-p {pid}", user="bob"), "spin_inner") > 0
    assert vm.run("ls /var/lib/cpuprof", user="bob").returncode != 0


@pytest.mark.parametrize("folder", ["/home/alice/closed", "/tmp/closed"])
def test_short_lived_programs_are_named(vm, folder):
    """The daemon is stopped while they run, so it can only find their file by its path."""
    pid = vm.service("MainPID")
    vm.afterwards(f"kill -CONT {pid}; rm -r {folder}")
    vm.check(f"mkdir -m 700 {folder} && install -m 700 /usr/local/bin/spin {folder}/brief", user="alice")
    vm.check(f"kill -STOP {pid}")
    shell = vm.run_to_end(f"for i in {{1..15}}; do {folder}/brief 0.02; done", user="alice")
    vm.check(f"kill -CONT {pid}")

    dump = vm.dump(f"--tree {shell} --process brief", user="alice")
    assert samples_in(dump, "spin_inner") > 0
    assert not [row for row in dump["symbols"] if row["symbol"].startswith("brief+") and row["self"] > 2]


@pytest.mark.kernel("6.12")
def test_unit_is_valid_and_confined(vm):
    assert vm.check("systemd-analyze verify --man=no cpuprofd.service cpuprofd.socket 2>&1") == ""
    exposure = re.search(r"exposure level for \S+ ([\d.]+)", vm.check("systemd-analyze security cpuprofd"))
    assert float(exposure[1]) <= 3.5

    resolver = vm.check(f"cat /proc/{vm.json('status --json')['resolver']['pid']}/status")
    assert re.findall(r"^Cap(?:Prm|Eff|Amb):\s+(\w+)", resolver, re.MULTILINE) == ["0" * 16] * 3


@pytest.mark.kernel("6.12")
def test_doctor_tells_how_to_enable_it(vm):
    vm.afterwards("systemctl enable --now cpuprofd")
    vm.check("systemctl disable --now cpuprofd.socket cpuprofd")
    result = vm.run("cpuprof doctor", user="alice")
    assert result.returncode == 1 and "fix: sudo systemctl enable --now cpuprofd\n" in result.stdout
    assert vm.service("ActiveState") == "inactive"

    vm.check("systemctl enable --now cpuprofd")
    assert vm.json("status --json", user="alice")["sampling"]


@pytest.mark.kernel("6.12")
def test_it_comes_back_after_kill_9(vm):
    old = vm.json("status --json")
    vm.check(f"kill -9 {old['pid']}")
    vm.wait_for(f"! test -e /proc/{old['pid']}")

    # The socket is systemd's, so this call waits for the new daemon instead of failing.
    assert vm.json("status --json", user="alice")["pid"] != old["pid"]
    assert samples_in(vm.profile("spin 0.3", user="alice"), "spin_inner") > 0
    vm.wait_for(f"! test -e /proc/{old['resolver']['pid']}")


@pytest.mark.kernel("6.12")
def test_watchdog_is_fed_and_ends_a_stuck_daemon(vm):
    drop_in = "/run/systemd/system/cpuprofd.service.d"
    vm.afterwards(f"rm -r {drop_in} && systemctl daemon-reload && systemctl restart cpuprofd")
    vm.check(f"mkdir {drop_in} && cat >{drop_in}/quick.conf && systemctl daemon-reload && systemctl restart cpuprofd",
             input="[Service]\nWatchdogSec=8\n")

    pid, fed = vm.service("MainPID"), int(vm.service("WatchdogTimestampMonotonic"))
    vm.wait_for(f"test $(systemctl show --value -p WatchdogTimestampMonotonic cpuprofd) -gt {fed + 10**6}")
    assert vm.service("MainPID") == pid

    vm.check(f"kill -STOP {pid}")
    assert vm.json("status --json")["pid"] != int(pid)
    vm.wait_for("journalctl -u cpuprofd | grep 'Watchdog timeout'")


@pytest.mark.kernel("6.1")
def test_reload_applies_good_settings_and_refuses_bad_ones(vm):
    pid = vm.service("MainPID")
    vm.configure("frequency = 49\n", apply="reload")
    vm.wait_for("cpuprof status --json | grep '\"frequency\": 49'")

    assert vm.run(f"echo 'frequency = fast' >{CONFIG} && systemctl reload cpuprofd").returncode != 0
    vm.wait_for(f"journalctl -p err -t cpuprofd | grep '{CONFIG}:1: frequency'")
    status = vm.json("status --json")
    assert (status["pid"], status["frequency"]) == (int(pid), 49)


@pytest.mark.kernel("6.1")
def test_on_demand_samples_only_while_a_client_is_attached(vm):
    vm.configure("on-demand = yes\n")
    unwatched = vm.run_to_end("spin 0.3", user="alice")

    watcher = vm.check("cpuprof dump --folded --watch -o watched >/dev/null 2>&1 & echo $!", user="alice").strip()
    vm.afterwards(f"kill {watcher}; rm -f ~alice/watched")
    vm.wait_for("test -e watched", user="alice")
    assert samples_in(vm.profile("spin 0.3", user="alice"), "spin_inner") > 0
    assert vm.dump(f"-p {unwatched}")["samples"]["total"] == 0
