"""Fixtures for the tests that need systemd, or a machine that may be broken. `./dev vm` builds the package first.

A test that takes `vm` runs once on each kernel, or on one with @pytest.mark.kernel("6.12"). A boot is slow, so all the
tests of a kernel share one guest, and the two guests run side by side.
"""

import contextlib
import inspect
import os
import warnings

import pytest

import image
from guest import Guest
from harness import ROOT
from machine import MachineError

CACHE = os.environ.get("CPUPROF_VM_CACHE", "/var/tmp/cpuprof-vm")


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("kernel")
        versions = marker.args if marker else image.KERNELS
        metafunc.parametrize("kernel", [pytest.param(v, marks=pytest.mark.xdist_group(v)) for v in versions])


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("changes_boot") is not None)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """A test gets a second guest if the emulator has killed its first, and for no other failure."""
    if not (guest := pyfuncitem.funcargs.get("vm")):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    try:
        pyfuncitem.obj(**arguments)
    except MachineError:
        if not guest.died_of_stale_code():
            raise
        warnings.warn("QEMU ran stale code and the guest's kernel died; the test was run again")
        guest.boot()
        guest.tidy()
        pyfuncitem.obj(**arguments)
    return True


@pytest.fixture(scope="session")
def package():
    packages = list(ROOT.glob("build-deb/cpuprof_*.deb"))
    assert len(packages) == 1, "build the package first: ./dev deb"
    return packages[0]


@pytest.fixture(scope="session")
def guests(root, package, programs, tmp_path_factory):
    """guests(kernel) is that kernel's guest, which boots when it is first asked for."""
    booted = {}

    with contextlib.ExitStack() as stack:
        def guest(kernel):
            if kernel not in booted:
                new = stack.enter_context(Guest(image.build(CACHE), tmp_path_factory.mktemp(f"vm-{kernel}"), kernel))
                new.install(package, programs("spin.c"))
                booted[kernel] = new
            return booted[kernel]

        yield guest


@pytest.fixture
def vm(guests, kernel):
    """A Guest with the package installed and the service running."""
    guest = guests(kernel)
    if guest.arguments:
        guest.arguments = ""
        guest.cut_power()
    if not guest.running:
        guest.boot()
    yield guest
    guest.tidy()
