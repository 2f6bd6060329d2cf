"""`push` under its systemd unit. The guest has no ClickHouse, so a script on loopback notes the requests."""

import base64
import re

import pytest

CONFIG, PASSWORD = "/etc/cpuprof/push.conf", "/etc/cpuprof/push.password"
# It says that the tables exist, and that they have nothing of this host.
SERVER = r"""
while read -r line && [ "$line" != $'\r' ]; do
    echo "$line" >>/run/requests
    [[ $line =~ ^Content-Length:\ ([0-9]+) ]] && size=${BASH_REMATCH[1]}
done
head -c "$size" | tee -a /run/requests | grep -ac system.tables >/run/asks-for-tables
printf 'HTTP/1.0 200 OK\r\n\r\n'
[ "$(</run/asks-for-tables)" = 0 ] || printf '\1\0\0\1\0\0\0\0'
"""


@pytest.mark.kernel("6.12")
def test_the_unit_is_off_and_confined_and_sends_everyone_s_work(vm):
    def run_unit():
        vm.check("systemctl start cpuprof-push; while systemctl -q is-active cpuprof-push; do sleep 0.2; done")
        assert vm.run("systemctl -q is-failed cpuprof-push").returncode, vm.check("journalctl -u cpuprof-push")

    assert vm.run("systemctl is-enabled cpuprof-push; systemctl is-active cpuprof-push").stdout.split() == [
        "disabled", "inactive"]
    exposure = re.search(r"exposure level for \S+ ([\d.]+)", vm.check("systemd-analyze security cpuprof-push"))
    assert float(exposure[1]) <= 1.5

    vm.afterwards(f"systemctl stop store; mv push.conf {CONFIG}; rm -f {PASSWORD} /run/requests")
    vm.check(f"cp {CONFIG} . && cat >store.sh", input=SERVER)
    vm.check("systemd-run --unit store systemd-socket-activate -l 127.0.0.1:8123 --accept --inetd bash /root/store.sh")
    vm.check(f"cat >{CONFIG}", input="PUSH_OPTIONS=--clickhouse http://writer@localhost:8123 --once --timeout 100\n")
    vm.check(f"install -m 600 /dev/stdin {PASSWORD}", input="open sesame\n")
    vm.check("spin 0.3", user="alice")
    vm.wait_for("grep -q '0100007F:1FBB 00000000:0000 0A' /proc/net/tcp")

    run_unit()
    vm.check(f"grep -aq spin_inner /run/requests && grep -aq {base64.b64encode(b'writer:open sesame').decode()} "
             "/run/requests")
    vm.check(f"rm {PASSWORD}")
    run_unit()
