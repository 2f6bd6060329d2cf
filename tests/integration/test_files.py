"""Files are found wherever they live, and a bad one costs only its own names."""

import os
import random
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from harness import FREQUENCY, run_to_end, wait_until
from stacks import CHAIN, INLINED, assert_stacks, copy, profile_while_alive, reasons, samples, split_debug, tool


def resolver(daemon):
    return daemon.call("status")["resolver"]


def resolver_status(daemon):
    return dict(re.findall(r"^(\w+):\s+(.*)", Path(f"/proc/{resolver(daemon)['pid']}/status").read_text(), re.M))


def in_container(daemon, script):
    argv = ["unshare", "--mount", "--pid", "--fork", "sh", "-ec", script]
    return profile_while_alive(daemon, argv, "--comm", "chain")


def test_the_resolver_has_no_privileges(daemon, programs):
    daemon.profile([programs("stacks/chain.c")])
    status = resolver_status(daemon)
    assert [int(status[name], 16) for name in ("CapPrm", "CapEff", "CapAmb", "CapInh")] == [0] * 4
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")


def test_a_container_that_has_exited(daemon, programs, scratch):
    split_debug(programs("stacks/chain.c", "-g", "-static"), scratch / "chain", scratch / "debug")
    (scratch / "root").mkdir()
    dump = in_container(daemon, f"cd {scratch}; mount -t tmpfs none root; mv chain debug root; chroot root /chain 100")
    assert_stacks(dump, *INLINED)


def test_a_container_with_another_file_at_the_same_path(daemon, programs, scratch):
    outside = copy(programs("stacks/chain.c", "-DINNER=outside"), scratch / "chain")
    assert_stacks(daemon.profile([outside]), "outer", "outside")
    dump = in_container(daemon, f"mount --bind {programs('stacks/chain.c')} {outside}; {outside} 100")
    assert_stacks(dump, *CHAIN)


def test_overlayfs(daemon, programs, scratch):
    copy(programs("stacks/chain.c"), scratch / "lower/chain")
    mount = (f"cd {scratch}; mkdir top merged; mount -t tmpfs none top; mkdir top/upper top/work;"
             "mount -t overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work none merged")
    assert_stacks(in_container(daemon, f"{mount}; while :; do merged/chain 0.02; done"), *CHAIN, share=0.85)


def test_a_link_in_a_chroot_does_not_lead_outside(daemon, programs, scratch):
    program = programs("stacks/chain.c", "-g", "-static")
    (scratch / "root").mkdir()
    split_debug(program, scratch / "root/chain", scratch / "debug")
    (scratch / "root/debug").symlink_to(scratch / "debug")
    (scratch / "root/.debug").symlink_to("..")
    assert_stacks(profile_while_alive(daemon, ["chroot", scratch / "root", "/chain", 100]), *[r"chain\+0x\w+"] * 3)


def test_a_memfd(daemon, programs):
    with open(os.memfd_create("chain"), "wb") as file:
        file.write(programs("stacks/chain.c").read_bytes())
        file.flush()
        with open(f"/proc/self/fd/{file.fileno()}", "rb") as reader:
            file.close()
            dump = profile_while_alive(daemon, [f"/proc/self/fd/{reader.fileno()}", 100], pass_fds=[reader.fileno()])
    assert_stacks(dump, *CHAIN)


def test_a_program_that_is_deleted(daemon, programs, scratch):
    """It is gone before it starts, so no path can lead to it."""
    copy(programs("stacks/chain.c", "-DINNER=first"), scratch / "gone")
    script = f"exec 3<{scratch}/gone; rm {scratch}/gone; exec /proc/self/fd/3 100"
    assert_stacks(profile_while_alive(daemon, ["sh", "-c", script], "--process", "gone"), "main", "outer", "first")


def test_a_program_that_is_rewritten_in_place(daemon, programs, scratch):
    dumps = {}
    for name in "first", "again":
        copy(programs("stacks/chain.c", f"-DINNER={name}"), scratch / "program")
        dumps[name] = profile_while_alive(daemon, [scratch / "program", 100])
    for name, dump in dumps.items():
        assert_stacks(daemon.dump("--pid", dump["processes"][0]["pid"]), "main", "outer", name)


def test_brief_programs_at_one_path_never_take_each_others_names(daemon, programs, scratch):
    pids = {"first": [], "again": []}
    for name in list(pids) * 15:
        copy(programs("stacks/chain.c", f"-DINNER={name}"), scratch / "program")
        pids[name].append(run_to_end([scratch / "program", 0.01]))
    for name, other in ("first", "again"), ("again", "first"):
        dump = daemon.dump(*(f"--pid={pid}" for pid in pids[name]))
        assert samples(dump) > 0 and samples(dump, other) == 0


def test_hundreds_of_libraries_and_a_bounded_number_of_open_files(daemon, programs, scratch):
    library = programs("stacks/chain.c", "-shared", "-fPIC", "-DLIBRARY", name="library.so")
    paths = [copy(library, scratch / f"{i}.so") for i in range(600)]
    for path in paths:
        os.utime(path, (0, 0))  # or the resolver would hold copies, and not descriptors
    dump = daemon.profile([programs("stacks/host.c"), 0.001, "keep", *paths])
    assert_stacks(dump, *CHAIN, share=0.65)
    assert len({row["module"] for row in dump["symbols"] if row["symbol"] == "inner"}) > 50

    def is_ours(link):
        try:
            return link.readlink().parent == scratch
        except FileNotFoundError:
            return False

    wait_until(lambda: daemon.dump("--pid", 1) and
               sum(map(is_ours, Path(f"/proc/{resolver(daemon)['pid']}/fd").iterdir())) <= 384, "files to be closed")
    assert_stacks(daemon.dump("--pid", dump["processes"][0]["pid"]), *CHAIN, share=0.65)


def sections(path):
    """The offset and size of each."""
    found = re.findall(r"\] (\.\S+) +\S+ +\w+ (\w+) (\w+)", tool("readelf", "--sections", "--wide", path))
    return {name: (int(offset, 16), int(size, 16)) for name, offset, size in found}


@pytest.mark.parametrize("damaged", [".symtab .strtab", ".eh_frame .eh_frame_hdr", ".debug_info .debug_abbrev",
                                     ".debug_aranges .debug_line .debug_rnglists .shstrtab"])
def test_damage_costs_only_that_files_names(daemon, programs, scratch, damaged):
    program, chance = programs("stacks/chain.c", "-g"), random.Random(damaged)
    for i in range(6):
        data = bytearray(program.read_bytes())
        for offset, size in map(sections(program).get, damaged.split()):
            for _ in range(1 + size // 10):
                data[offset + chance.randrange(size)] = chance.randrange(256)
        copy(program, scratch / str(i)).write_bytes(data)

    pid = run_to_end(["sh", "-ec", f"for each in {scratch}/*; do $each 0.02; done; {program}"])
    dump = daemon.dump("--tree", pid, "--lines")
    assert {stack["comm"] for stack in dump["stacks"]} >= set("012345") and dump["losses"]["resolver"] == 0
    assert_stacks(daemon.dump("--tree", pid, "--comm", "chain"), *INLINED)


def test_a_section_that_claims_to_inflate_to_a_terabyte(daemon, programs, scratch):
    bomb = copy(programs("stacks/chain.c", "-g", "-gz"), scratch / "bomb")
    with open(bomb, "r+b") as file:
        file.seek(sections(bomb)[".debug_info"][0] + 8)
        file.write(struct.pack("<Q", 1 << 40))
    restarts = resolver(daemon)["restarts"]
    assert_stacks(daemon.profile([bomb]), *CHAIN)
    assert resolver(daemon)["restarts"] == restarts


def test_a_gigabyte_of_dwarf_is_not_read(start_daemon, programs, scratch):
    """The program's own unit comes after a thousand of a megabyte each, which are holes in the file."""
    program = copy(programs("stacks/chain.c", "-g"), scratch / "large")
    data, found = program.read_bytes(), sections(program)
    (offset, size), index = found[".debug_info"], list(found).index(".debug_info") + 1
    with open(program, "r+b") as file:
        start = file.seek(0, os.SEEK_END)
        for _ in range(1024):
            file.write(struct.pack("<IHIB", (1 << 20) - 4, 4, 0, 8))
            file.seek((1 << 20) - 11, os.SEEK_CUR)
        file.write(data[offset:offset + size])
        file.seek(struct.unpack_from("<Q", data, 40)[0] + 64 * index + 24)
        file.write(struct.pack("<QQ", start, (1 << 30) + size))
        file.seek(found[".debug_aranges"][0] + 6)
        file.write(struct.pack("<I", 1 << 30))

    daemon = start_daemon("--frequency", FREQUENCY)
    assert_stacks(daemon.profile([program]), *INLINED)
    assert int(resolver_status(daemon)["VmHWM"].split()[0]) < 512 * 1024 and resolver(daemon)["restarts"] == 0


def test_a_debug_file_that_is_cut_short_while_it_is_in_use(daemon, programs, scratch):
    stripped = split_debug(programs("stacks/chain.c", "-g"), scratch / "stripped", scratch / "debug")
    pid = run_to_end([stripped])
    assert_stacks(daemon.dump("--pid", pid), *INLINED)
    os.truncate(scratch / "debug", 100)
    assert_stacks(daemon.dump("--pid", pid, "--lines"), r"main\b.*", r"outer\b.*", r"inner\b.*")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "stalled"])
def test_a_new_resolver_takes_over_the_stacks_that_were_waiting(start_daemon, programs, number):
    daemon = start_daemon("--frequency", FREQUENCY)
    earlier = run_to_end([programs("stacks/chain.c", "-g")])
    assert_stacks(daemon.dump("--pid", earlier), *INLINED)
    old = resolver(daemon)["pid"]
    os.kill(old, number)

    dump = daemon.profile([programs("stacks/chain.c", "-g")])
    assert_stacks(dump, *INLINED)
    assert dump["losses"]["resolver"] == dump["losses"]["buffer"] == 0 and resolver(daemon)["restarts"] == 1
    assert_stacks(daemon.dump("--pid", earlier, "--lines"), r"inner\b.*", r"middle\b.*")
    wait_until(lambda: not Path(f"/proc/{old}").exists(), "the old one to be reaped")


def test_a_file_that_went_before_it_was_opened_says_so(start_daemon, programs, scratch):
    daemon = start_daemon("--frequency", FREQUENCY)
    with daemon.paused():
        pid = run_to_end([copy(programs("stacks/chain.c"), scratch / "gone"), 0.1], stdin=subprocess.DEVNULL)
        (scratch / "gone").unlink()
    dump = daemon.dump("--pid", pid, "--user-only")
    assert_stacks(dump, r"gone\+0x\w+", complete=False)
    assert reasons(dump, scratch / "gone") == {"file-gone"}
