"""Fixtures for arm64 under QEMU. `./dev vm-arm64` builds the programs first."""

import os

import pytest

import system
from harness import ROOT, Programs


@pytest.fixture(scope="session")
def debian(root):
    return system.build()


@pytest.fixture(scope="session")
def programs(debian, public):
    return Programs(public / "arm64", gcc=debian.compiler)


@pytest.fixture(scope="session")
def vm(debian, tmp_path_factory):
    """A guest with the daemon running."""
    with system.Arm64Guest(debian, tmp_path_factory.mktemp("arm64")) as guest:
        for path in ("daemon/cpuprofd", "daemon/cpuprof-resolver", "client/cpuprof"):
            guest.put(ROOT / "build-arm64" / path, f"/usr/local/bin/{os.path.basename(path)}")
        guest.check("mkdir -p /run/cpuprof; CPUPROF_BPF_LOG=1 nice -n -10 cpuprofd --frequency 299 --history no &>log &"
                    "until cpuprof status; do kill -0 $! || { tail -n 50 log >&2; exit 1; }; sleep 1; done",
                    timeout=600)
        yield guest
