"""Debian 11's Linux 5.10, which has BTF, but not all that the sampler needs."""

import re

import pytest

import image
from guest import Guest, built_package

MISSING = r"lacks .*bpf_task_pt_regs"


@pytest.fixture(scope="module")
def vm(root, tmp_path_factory):
    package = built_package()
    with Guest(image.build(package, ["5.10"]), tmp_path_factory.mktemp("vm"), "5.10") as guest:
        guest.put(package, "/root/cpuprof.deb")
        guest.check("dpkg -i cpuprof.deb")
        yield guest


@pytest.mark.parametrize("options", ["", "--allow-unsafe-kernel"])
def test_the_daemon_refuses_and_names_what_is_missing(vm, options):
    result = vm.run(f"cpuprofd --socket /tmp/socket --history no {options}", timeout=100)
    assert result.returncode == 1 and re.search(MISSING, result.stderr), result.stderr
    assert "allow-unsafe-kernel" not in result.stderr


def test_the_journal_says_why_the_service_has_failed(vm):
    assert re.search(MISSING, vm.wait_for("journalctl -p err -t cpuprofd | grep cpuprofd"))


def test_doctor_names_it_too(vm):
    vm.check("systemctl stop cpuprofd.socket cpuprofd")
    result = vm.run("cpuprof doctor")
    assert result.returncode == 1 and re.search(rf"^problem .*{MISSING}", result.stdout, re.MULTILINE), result.stdout
