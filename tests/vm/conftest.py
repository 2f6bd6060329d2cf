"""Fixtures for the tests that need systemd, or a machine that may be broken. `./dev vm` builds the package first.

A test that takes `vm` runs once on each kernel, or on one with @pytest.mark.kernel("6.12"). A boot is slow, so all the
tests of a kernel share one guest, and the two guests run side by side.
"""

import contextlib
import functools
import inspect
import os
import warnings

import pytest

import image
from guest import PackagedGuest
from harness import ROOT

CACHE = os.environ.get("CPUPROF_VM_CACHE", "/var/tmp/cpuprof-vm")
TRIES = 3


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("kernel")
        versions = marker.args if marker else image.KERNELS
        metafunc.parametrize("kernel", [pytest.param(v, marks=pytest.mark.xdist_group(v)) for v in versions])


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("changes_boot") is not None)


def outlast_emulator(guest, step):
    """Runs a step again, on a new installation, if the emulator has killed the kernel; and for no other failure."""
    for _ in range(TRIES - 1):
        try:
            return step()
        except Exception:
            if not guest.died_of_stale_code():
                raise
        warnings.warn("QEMU ran stale code and the guest's kernel died; a new guest took over")
        guest.erase()
    return step()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not (guest := pyfuncitem.funcargs.get("vm")):
        return None

    def test():
        guest.prepare()
        pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters})

    outlast_emulator(guest, test)
    return True


@pytest.fixture(scope="session")
def package():
    packages = list(ROOT.glob("build-deb/cpuprof_*.deb"))
    assert len(packages) == 1, "build the package first: ./dev deb"
    return packages[0]


@pytest.fixture(scope="session")
def guests(root, package, programs, tmp_path_factory):
    """guests(kernel) is that kernel's guest."""
    with contextlib.ExitStack() as stack:
        @functools.cache
        def guest(kernel):
            folder = tmp_path_factory.mktemp(f"vm-{kernel}")
            return stack.push(PackagedGuest(package, programs("spin.c"), image.build(CACHE), folder, kernel))

        yield guest


@pytest.fixture
def vm(guests, kernel):
    """A Guest that has the package installed and the service running by the time that the test is called."""
    guest = guests(kernel)
    yield guest
    outlast_emulator(guest, guest.tidy)
