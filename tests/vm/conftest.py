"""Fixtures for the tests that need systemd, or a machine that may be broken. `./dev vm` builds the package first.

A test that takes `vm` runs once on each kernel, or on one with @pytest.mark.kernel("6.12"). A boot is slow, so all the
tests of a kernel share one guest, and the two guests run side by side.
"""

import contextlib
import functools

import pytest

import image
from guest import PackagedGuest, built_package

KERNELS = ("6.1", "6.12")


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("kernel")
        versions = marker.args if marker else KERNELS
        metafunc.parametrize("kernel", [pytest.param(v, marks=pytest.mark.xdist_group(v)) for v in versions])


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("changes_boot") is not None)


@pytest.fixture(scope="session")
def package():
    return built_package()


@pytest.fixture(scope="session")
def guests(root, package, programs, tmp_path_factory):
    """guests(kernel) is that kernel's guest."""
    with contextlib.ExitStack() as stack:
        @functools.cache
        def guest(kernel):
            folder = tmp_path_factory.mktemp(f"vm-{kernel}")
            return stack.push(PackagedGuest(package, programs("spin.c"), image.build(package, KERNELS), folder, kernel))

        yield guest


@pytest.fixture
def vm(guests, kernel):
    """A Guest that has the package installed and the service running."""
    guest = guests(kernel)
    guest.prepare()
    yield guest
    guest.tidy()
