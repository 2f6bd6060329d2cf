"""pprof and speedscope files, as their own tools read them."""

import csv
import gzip
import json
import re
import subprocess
from xml.etree import ElementTree

import jsonschema
import pytest

from harness import ROOT, run_to_end
from synthetic import Synthetic, shop

SPEEDSCOPE_SCHEMA = ROOT / "build/speedscope-schema.json"


@pytest.fixture
def export(binaries, tmp_path):
    def write(profile, name, *options):
        binaries.run("dump", "-i", profile.save(tmp_path / "saved.cpuprof"), "-o", tmp_path / name, *options)
        return tmp_path / name

    return write


def pprof(file, *options):
    result = subprocess.run(["go", "tool", "pprof", *options, file], capture_output=True, text=True, check=True)
    return result.stdout


def top(file, *options):
    """Function → flat and cumulative samples."""
    text = pprof(file, "-top", "-sample_index=samples", "-nodefraction=0", *options)
    rows = [line.split(maxsplit=5) for line in text.split("cum%\n")[1].splitlines()]
    return {row[5]: (int(row[0]), int(row[3])) for row in rows}


def test_pprof_costs_and_labels(export):
    file = export(shop(), "shop.pb.gz")
    found = top(file)
    assert [found[name] for name in ("parse", "walk", "main", "read")] == [(500, 500), (150, 150), (0, 900), (0, 50)]
    assert re.search(r"Type: cpu\n.*\nDuration: 10s, Total samples = 10000ms", pprof(file, "-top"))

    assert top(file, "-tagfocus=unit=postgresql.service", "-tagignore=incomplete=.") == {
        "sort": (200, 200), "main": (0, 200)}
    assert top(file, "-tagfocus=thread=loader")["parse"] == (100, 100)
    assert top(file, "-tagfocus=process=app", "-tagignore=tid=^101$")["parse"] == (400, 400)

    raw = pprof(file, "-raw")
    assert "PeriodType: cpu nanoseconds\nPeriod: 10000000\n" in raw and "samples/count cpu/nanoseconds" in raw
    assert re.search(r"Mappings\n1: \S+ /bin/app ", raw)


def test_pprof_of_another_event_and_of_nothing(export):
    raw = pprof(export(Synthetic().add(3, ["main"], event="malloc"), "a.pprof"), "-raw")
    assert "samples/count malloc/bytes" in raw and re.search(r" 3 +12288: ", raw)
    assert "Comment: no sample matches" in pprof(export(shop(), "b.pprof", "--pid", "9"), "-raw")


def test_pprof_of_a_real_program(daemon, programs, tmp_path):
    program, file = programs("spin.c", "-g", "-Wl,--build-id=0x0123456789abcdef"), tmp_path / "spin"
    # Until its exec the child is Python, which has a main() too.
    selection = "--pid", run_to_end([program, 0.15]), "--process", "spin"
    file.write_bytes(daemon.run("dump", "--pprof", *selection, text=False).stdout)

    expected = {row["symbol"]: (row["self"], row["total"]) for row in daemon.dump(*selection)["symbols"]}
    found = top(file)
    assert (found["spin_inner"], found["main"]) == (expected["spin_inner"], expected["main"])
    raw = pprof(file, "-raw")
    assert re.search(rf"Mappings\n1: \S+ {program} 0123456789abcdef \[FN\]\[FL\]\[LN\]", raw)
    line = (ROOT / "tests/programs/spin.c").read_text().splitlines().index("        spin_inner(seconds);") + 1
    assert re.search(rf"spin_outer \S*spin.c:{line}(:\d+)? ", raw)


def speedscope(file):
    if not SPEEDSCOPE_SCHEMA.exists():
        pytest.skip("./dev test fetches speedscope's schema")
    found = json.loads(file.read_text())
    jsonschema.validate(found, json.loads(SPEEDSCOPE_SCHEMA.read_text()))
    (profile,) = found["profiles"]
    assert sum(profile["weights"]) == profile["endValue"]
    stacks = [";".join(found["shared"]["frames"][i]["name"] for i in stack) for stack in profile["samples"]]
    return profile["unit"], dict(zip(stacks, profile["weights"], strict=True))


def test_speedscope(export):
    assert speedscope(export(shop(), "shop.speedscope.json")) == ("nanoseconds", {
        "app;main;serve;parse": 4e9, "app;main;load;parse": 1e9, "app;main;walk;walk;walk": 1.5e9,
        "app;main;serve;read;do_syscall_64;vfs_read": 0.5e9, "postgres;main;sort": 2e9,
        "postgres;[incomplete];postgres+0x7a0": 1e9})
    odd = Synthetic().add(1, [b'"\xff\n'], event="malloc").add(2, event="malloc")
    assert speedscope(export(odd, "odd", "--speedscope")) == ("bytes", {'app;"\ufffd\n': 4096, "app;[unknown]": 8192})
    assert speedscope(export(Synthetic(), "empty.speedscope")) == ("nanoseconds", {})


def test_the_extension_picks_the_format_unless_an_option_does(export):
    assert export(shop(), "a.HTML").read_text().startswith("<!DOCTYPE html>")
    assert b"parse" in gzip.decompress(export(shop(), "a.pprof").read_bytes())
    assert "stacks" in json.loads(export(shop(), "a.html", "--json").read_text())


HOSTILE = ["=1+1", "+1", "-1", "@SUM(1)", " =1", 'a,"b";=1', "\t=1", "a\n=1", "<script>&\uffff]]>"]


def hostile():
    profile = Synthetic()
    for i, name in enumerate(HOSTILE):
        profile.add(10 + i, ["main", name], comm=name)
    return profile


def test_svg_is_a_flame_graph_whose_names_stay_text(export):
    def boxes(profile):
        root = ElementTree.parse(export(profile, "a.svg")).getroot()
        assert {element.tag.partition("}")[2] for element in root.iter()} == {"svg", "g", "title", "rect", "text"}
        return {group[0].text: group[1].attrib for group in root.findall("{*}g")}

    found = boxes(shop())
    serve, parse = found["serve (4.50 s, 45.00%)"], found["parse (4.00 s, 40.00%)"]
    assert (float(serve["width"]), float(parse["width"])) == (0.45 * 1180, 0.4 * 1180)
    assert int(parse["y"]) == int(serve["y"]) - 16 and 0 <= float(parse["x"]) - float(serve["x"]) <= 0.05 * 1180 + 0.1
    assert any(title.startswith("<script>&?]]> (") for title in boxes(hostile()))


def test_csv_has_the_rows_of_json_and_no_formula(binaries, tmp_path):
    def table(profile, *command):
        binaries.run(*command, "-i", profile.save(tmp_path / "saved.cpuprof"), "-o", tmp_path / "a.csv")
        return (tmp_path / "a.csv").read_text().splitlines()

    found = list(csv.DictReader(table(shop(), "report")))
    expected = json.loads(binaries.run("report", "--json", "-i", tmp_path / "saved.cpuprof").stdout)["rows"]
    assert [(row["sym"], float(row["percent"])) for row in found] == [(row["sym"], row["percent"]) for row in expected]
    for command in "report", "dump":
        lines = table(hostile(), command)
        assert len(lines) > len(HOSTILE) and len({len(row) for row in csv.reader(lines)}) == 1
        cells = [cell for delimiter in ",;" for row in csv.reader(lines, delimiter=delimiter) for cell in row]
        assert "'=1+1" in cells and not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]
        [header] = table(shop(), command, "--process", "none")
        assert "," in header and set(header.split(",")) <= set(lines[0].split(","))


def test_an_extension_that_picks_no_format_gets_a_note(binaries, tmp_path):
    saved = shop().save(tmp_path / "saved.cpuprof")
    for command in ["dump", "-i", saved], ["report", "-i", saved], ["script", "-i", saved], ["diff", saved, saved]:
        assert "extension .xlsx" in binaries.run(*command, "-o", tmp_path / "a.xlsx").stderr
        assert "picks no format" not in binaries.run(*command, "-o", tmp_path / "plain").stderr
    assert "picks no format" not in binaries.run("dump", "--folded", "-i", saved, "-o", tmp_path / "a.xlsx").stderr
    assert "picks no format" not in binaries.run("report", "-i", saved, "-o", tmp_path / "a.svg").stderr
    assert "<svg" in (tmp_path / "a.svg").read_text()
    assert "--every" in binaries.run("report", "-i", saved, "--every", "1s", "-o", tmp_path / "a.svg", status=2).stderr


def test_unnamed_frames_are_mentioned_only_where_they_are_in_the_answer(binaries, tmp_path):
    saved = shop().save(tmp_path / "saved.cpuprof")
    assert "no-symbols" in binaries.run("report", "-i", saved).stderr
    assert binaries.run("report", "-i", saved, "--callers", "parse").stderr == ""

    profile = Synthetic().add(50, ["app+0x1", "libc.so.6!__libc_start_main", "main", "libz.so.1!libz.so.1+0x30"])
    report = "report", "-i", profile.save(tmp_path / "saved.cpuprof")
    assert re.findall(r"unnamed frames in \S*?(\w+)[.:]", binaries.run(*report).stderr) == ["libz"]
    assert binaries.run(*report, "--unfold").stderr.count("unnamed frames") == 2
