"""The saved profile: what it keeps, and every way in which a file can be bad."""

import gzip
import json
import struct

import msgpack
import pytest

from harness import ALICE, ROOT
from synthetic import END, HEADER, INFO, PROFILE, Synthetic, part, shop

WHOLE = HEADER + shop().part() + part(END)


def dump(binaries, path, *args, **options):
    return json.loads(binaries.run("dump", "-i", path, *args, **options).stdout)


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1:]


def test_format_version_1_stays_readable(binaries):
    found = dump(binaries, ROOT / "tests/data/version-1.cpuprof", "--lines")
    assert found["host"] == "db1" and found["samples"]["total"] == 2000
    assert found["stacks"][0]["user_syms"] == ["parse", "serve", "main"]
    assert found["stacks"][0]["user_lines"] == ["app.c:10", "app.c:11", "app.c:12"]


def test_saving_again_loses_nothing(binaries, tmp_path):
    first, second = shop().save(tmp_path / "first"), tmp_path / "second.cpuprof"
    binaries.run("dump", "-i", first, "-o", second)
    for command in (["dump"], ["dump", "--events", "--cpu", "1"], ["dump", "--last", "3s"], ["script", "--lines"]):
        assert binaries.run(*command, "-i", first).stdout == binaries.run(*command, "-i", second).stdout


@pytest.mark.parametrize("ends", [("10:00:02", "10:00:05"), ("10:00:02", None), (None, "10:00:05"), ("09:00", "11:00")])
def test_a_time_of_day_is_on_the_day_of_the_file(binaries, tmp_path, ends):
    def window(day):
        options = [word for name, end in zip(("--since", "--until"), ends) if end for word in (name, day + end)]
        return dump(binaries, shop().save(tmp_path / "shop"), *options, env={"TZ": "UTC"})["window"]

    assert window("") == window("2026-03-01 ")
    assert window("")["covered_seconds"] > 0


def test_needs_no_privileges_and_reads_a_pipe(binaries, root):
    result = binaries.run("dump", "--folded", "-i", "-", input=WHOLE, text=False, uid=ALICE)
    assert result.stdout.startswith(b"app;main;serve;parse 400\n")


def test_parts_add_up_and_unknown_ones_are_skipped(binaries, tmp_path):
    parts = [Synthetic([second]).add(10, ["main"], second=second).part() for second in range(3)]
    (tmp_path / "f").write_bytes(HEADER + part(INFO, msgpack.packb({"new": 1})) + part(77, b"later") + b"".join(parts)
                                 + part(END))
    found = dump(binaries, tmp_path / "f", "--strict")
    assert (found["window"]["covered_seconds"], [stack["count"] for stack in found["stacks"]]) == (3, [30])


@pytest.mark.parametrize("tail", [0, 7, 40, "zeroes"])
def test_a_partial_file_opens_to_its_last_whole_part(binaries, tmp_path, tail):
    first, second = (Synthetic([s]).add(10, ["main"], second=s).part() for s in (0, 1))
    (tmp_path / "f").write_bytes(HEADER + first + (bytes(4096) if tail == "zeroes" else second[:tail]))
    found = dump(binaries, tmp_path / "f")
    assert found["samples"]["user"] == 10 and [warning["code"] for warning in found["warnings"]] == ["partial"]
    assert "partial" in binaries.run("report", "-i", tmp_path / "f").stderr
    binaries.run("report", "-i", tmp_path / "f", "--strict", status=1)


BAD_FILES = {
    "empty": (b"", "is empty"),
    "text": (b"hello, world, and more\n", "not a cpuprof profile"),
    "perf": (b"PERFILE2" + bytes(100), "is a perf.data file"),
    "gzip": (gzip.compress(WHOLE), "compressed with gzip"),
    "export": (b'{"version": 1}', "is JSON"),
    "short header": (HEADER[:10], "truncated"),
    "no whole part": (WHOLE[:200], "truncated"),
    "later version": (WHOLE[:8] + struct.pack("<I", 2) + WHOLE[12:], "version 2, from a later cpuprof"),
    "damaged size": (flipped(WHOLE, 18), "corrupt at byte 12"),
    "damaged payload": (flipped(WHOLE, 300), "checksum is wrong"),
    "damaged end": (flipped(WHOLE, len(WHOLE) - 9), "corrupt"),
    "trailing bytes": (WHOLE + b"x", "more after the end"),
    "not msgpack": (HEADER + part(PROFILE, b"\xc1") + part(END), "does not unpack"),
    "dangling id": (HEADER + part(PROFILE, msgpack.packb({**shop().message(), "stacks": [[], [999]]})), "stacks"),
    "understated size": (HEADER + part(PROFILE, bytes(1 << 20), claimed_size=100), "does not unpack"),
    "large part": (HEADER + part(PROFILE, b"x", claimed_size=(64 << 20) + 1), "limit of 1024 MiB"),
    "many parts": (HEADER + part(PROFILE, b"x", claimed_size=64 << 20) * 17, "limit of 1024 MiB"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_line_with_the_cause(binaries, tmp_path, name):
    content, cause = BAD_FILES[name]
    (tmp_path / "f").write_bytes(content)
    result = binaries.run("report", "-i", "f", cwd=tmp_path, status=1)
    assert result.stdout == "" and result.stderr.startswith("cpuprof: f ") and result.stderr.count("\n") == 1
    assert cause in result.stderr


@pytest.mark.parametrize("path, cause", [("none", "No such file"), (".", "Is a directory"),
                                         ("/dev/zero", "not a cpuprof")])
def test_what_is_no_file(binaries, tmp_path, path, cause):
    assert cause in binaries.run("dump", "-i", path, cwd=tmp_path, status=1).stderr


def test_missing_detail_is_an_error_and_not_an_empty_answer(binaries, tmp_path):
    file = Synthetic(detail=()).add(5, ["main"]).save(tmp_path / "totals")
    for command in (["script"], ["dump", "--events"], ["dump", "--cpu", "0"], ["report", "--sort", "cpu"]):
        assert "holds totals" in binaries.run(*command, "-i", file, status=1).stderr


def test_an_impossible_count_is_not_printed_for_ever(binaries, tmp_path):
    profile = Synthetic().add(1, ["main"])
    profile.entries["samples"][0]["count"] = 1 << 60
    assert "damaged" in binaries.run("script", "-i", profile.save(tmp_path / "f"), status=1).stderr
