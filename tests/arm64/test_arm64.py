"""What depends on the architecture, with the programs and the right answers of the integration tests."""

import os

import pytest

from harness import ROOT
from integration.test_python import SCENES
from integration.test_runtimes import GO_KINDS
from integration.test_unwinding import NO_TABLES, SHAPES, SIGNAL_SHAPES
from stacks import CHAIN, SOURCES, assert_stacks, samples, tool

SIGNED = "-mbranch-protection=standard"
BUILDS = {
    "plain": (),
    "static": ("-static",),
    "no-frame-pointers": ("-fomit-frame-pointer",),
    "no-tables": NO_TABLES,
    "signed": (SIGNED,),
    "signed-leaves": ("-mbranch-protection=pac-ret+leaf",),
    "signed-with-key-b": ("-mbranch-protection=pac-ret+b-key",),
    "signed-no-frame-pointers": (SIGNED, "-fomit-frame-pointer"),
    "signed-no-tables": (SIGNED, *NO_TABLES),
}


def installed(vm, program):
    path = f"/usr/local/bin/{program.name}-{program.parent.name}"
    if vm.run(f"test -e {path}").returncode != 0:
        vm.put(program, path)
    return path


def profile_shape(vm, programs, shape, *flags):
    """Emulation makes a program's start slow, so its work has to be longer."""
    path = installed(vm, programs("stacks/shapes.c", "-DSECONDS=1.5", *flags))
    return vm.profile(f"{path} {shape}", f"--comm {os.path.basename(path)}")


def assert_reached_through(dump, *patterns, adjacent=True):
    """Under emulation a program's start can outweigh its work, so only the samples in the last function are judged."""
    in_last = [stack for stack in dump["stacks"] if samples({"stacks": [stack]}, patterns[-1])]
    assert_stacks({"stacks": in_last}, *patterns, share=0.9, adjacent=adjacent)


def test_the_processor_signs_return_addresses(vm):
    assert "paca" in vm.check("cat /proc/cpuinfo").split()


@pytest.mark.parametrize("build", BUILDS)
def test_a_leaf_keeps_its_caller(vm, programs, build):
    assert_reached_through(profile_shape(vm, programs, "in_leaf", *BUILDS[build]), "main", "in_leaf", "count")


@pytest.mark.parametrize("shape", SHAPES)
def test_shape(vm, programs, shape):
    assert_reached_through(profile_shape(vm, programs, shape, SIGNED), *SHAPES[shape])


@pytest.mark.parametrize("shape", SIGNAL_SHAPES)
def test_signal_handlers(vm, programs, shape):
    assert_reached_through(profile_shape(vm, programs, shape, SIGNED), *SIGNAL_SHAPES[shape], adjacent=False)


def test_the_vdso(vm, programs):
    dump = profile_shape(vm, programs, "in_vdso")
    assert_stacks(dump, "main", "in_vdso", ".*clock_gettime", "__kernel_clock_gettime", share=0.3, adjacent=False)


def test_a_system_call(vm, programs):
    dump = profile_shape(vm, programs, "in_kernel")
    assert_stacks(dump, "main", "in_kernel", share=0.8, adjacent=False)
    assert any("el0_svc" in stack["kernel_syms"] for stack in dump["stacks"])


def test_a_stock_program(vm):
    dump = vm.profile("sh -c 'head -c 500000 /bin/bash | xz -T1'", "--comm xz")
    assert_stacks(dump, "__libc_start_main.*", "lzma_code", share=0.8, adjacent=False)


@pytest.mark.parametrize("kind", GO_KINDS)
def test_stripped_go(vm, public, kind):
    program = public / "go"
    if not program.exists():
        tool("go", "build", "-o", program, "-ldflags=-s -w -X main.cpuTime=3s", "work.go", cwd=SOURCES,
             env={"GOCACHE": str(public / "go-cache"), **os.environ, "GOARCH": "arm64"})
    frames = [name.replace("__vdso_", "__kernel_") for name in GO_KINDS[kind]]
    assert_stacks(vm.profile(f"{installed(vm, program)} {kind}"), *frames, share=0.3, adjacent=False)


def test_python(vm):
    vm.put(ROOT / "tests/programs/python/scenes.py", "scenes.py")
    dump = vm.profile("python3 scenes.py 0.4 plain generator callback threads fork")
    for scene in ("plain", "generator", "callback", "with_gil", "without_gil", "child"):
        assert samples(dump, *SCENES[scene], complete=True, adjacent=False) >= 10, scene
    assert samples(dump, r"\[python\]") <= 0.05 * samples(dump)


def test_cycles_are_counted(vm, programs):
    chain = installed(vm, programs("stacks/chain.c"))
    (counter,) = vm.json(f"stat --json -e cycles -- {chain} 0.5")["counters"]
    assert counter["supported"] and counter["value"] > 10**8


def test_cycles_are_sampled(vm, programs):
    chain = installed(vm, programs("stacks/chain.c"))
    vm.check(f"cpuprof --timeout 100 record -e cycles -F 199 -o cycles.cpuprof -- {chain} 4")
    dump = vm.dump("-i cycles.cpuprof")
    assert dump["event"] == "cycles"
    assert_reached_through(dump, *CHAIN)


def test_a_wait(vm):
    code = "import threading; lock = threading.Lock(); lock.acquire(); lock.acquire(timeout=1)"
    folded = vm.check(f"cpuprof --timeout 300 offcpu --folded -- python3 -c '{code}'", timeout=400)
    assert any("<module>" in line and "PyThread_acquire_lock_timed" in line for line in folded.splitlines())
