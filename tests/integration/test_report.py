"""report and script, on profiles whose every number is known."""

import json
import os
import re

import pytest

from synthetic import START, Synthetic, shop


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return shop().save(tmp_path_factory.mktemp("report") / "shop.cpuprof")


@pytest.fixture
def text(binaries, saved):
    return lambda *args, file=saved: binaries.run("report", "-i", file, *args, env={**os.environ, "TZ": "UTC"}).stdout


@pytest.fixture
def rows(text):
    return lambda *args, **options: json.loads(text("--json", *args, **options))["rows"]


def pairs(rows, key, figure="samples"):
    return [(row[key], row[figure]) for row in rows]


@pytest.mark.parametrize("key, expected", [
    ("comm", [("app", 600), ("postgres", 300), ("loader", 100)]),
    ("process", [("app", 700), ("postgres", 300)]),
    ("pid", [(100, 700), (200, 300)]),
    ("tid", [(100, 600), (200, 300), (101, 100)]),
    ("user", [("root", 700), ("61001", 300)]),
    ("unit", [("", 700), ("postgresql.service", 300)]),
    ("cgroup", [("/", 700), ("/system.slice/postgresql.service", 300)]),
    ("dso", [("app", 650), ("postgres", 300), ("[kernel]", 50)]),
    ("sym", [("parse", 500), ("sort", 200), ("walk", 150), ("postgres+0x7a0", 100), ("vfs_read", 50)]),
    ("category", [("user", 950), ("filesystem", 50)]),
    ("cpu", [(0, 700), (1, 300)]),
    ("srcline", [("app.c:10", 850), ("postgres+0x7a0", 100), ("vfs_read", 50)]),
])
def test_each_sort_key(rows, key, expected):
    assert pairs(rows("--sort", key), key) == expected


def test_rows_are_flat_with_cores_and_percent(rows):
    assert rows("--sort", "unit,pid")[1] == {
        "unit": "postgresql.service", "pid": 200, "samples": 300, "cores": 0.3, "percent": 30, "event": "cpu-clock"}
    assert pairs(rows("--sort", "process", "--last", "2s"), "cores", "percent") == [(1.5, 100)]


def test_recursion_counts_once_in_a_total(rows):
    found = {row["sym"]: row for row in rows("--sort", "sym", "--children")}
    assert list(found)[:3] == ["main", "parse", "serve"]
    assert (found["main"]["samples"], found["main"]["self_samples"]) == (900, 0)
    assert (found["walk"]["children_samples"], found["walk"]["self_samples"]) == (150, 150)


def test_text_names_its_source_range_and_columns(text, saved):
    report = text("--stdio", "--process", "app")
    assert f"# Source: {saved}" in report and "2026-03-01 10:00:00 to 2026-03-01 10:00:10" in report
    assert "process=app" in report
    assert re.search(r"Self +Children.*\n +Share +Share +CPU% +Samples +Thread +Module +Symbol\n"
                     r" +57\.14% +57\.14% +40\.0 +400 +app +app +parse\n", report)
    assert re.search(r" 0\.00% +85\.71% .* main\n", report)
    assert "Children" not in text("--no-children") and "main" not in text("--no-children")


def test_lines_split_a_function(rows):
    assert [row["srcline"] for row in rows("--sym", "walk", "--children", "--lines") if row["sym"] == "walk"] == [
        "app.c:10", "app.c:11", "app.c:12"]


def test_limits(rows, text):
    assert len(rows("--sort", "sym", "--limit", "2")) == 2
    assert [row["sym"] for row in rows("--sort", "sym", "--percent-limit", "15")] == ["parse", "sort", "walk"]
    assert "# 3 more rows" in text("--sort", "sym", "--no-children", "--limit", "2")


def test_callers_and_callees(rows, text):
    assert pairs(rows("--callers", "parse"), "sym") == [("serve", 400), ("load", 100)]
    assert pairs(rows("--callers", "walk"), "sym") == [("main", 150)]
    assert pairs(rows("--callers", "do_syscall_*"), "sym") == [("read", 50)]
    assert pairs(rows("--callees", "serve"), "sym", "percent") == [("parse", 40), ("read", 5)]
    graph = text("--callees", "serve")
    assert "  |- 40.00% parse\n  `- 5.00% read\n     do_syscall_64 [k]\n     vfs_read [k]\n" in graph


def test_callers_of_an_unknown_function(binaries, saved):
    assert "no selected stack has a function 'pars'" in binaries.run(
        "report", "-i", saved, "--callers", "pars", status=1).stderr


def test_call_graphs(text):
    def squeezed(*args):
        return re.sub(r"\n {10}", "\n", text(*args))

    assert "parse\n|- 40.00% serve\n|  main\n`- 10.00% load\n   main\n" in squeezed("-s", "sym", "-g")
    assert "main\n|- 45.00% serve\n|  |- 40.00% parse\n" in squeezed("-s", "sym", "-g", "--children")
    assert "loader\nmain\nload\nparse\n" in squeezed("-s", "comm", "--call-graph", "graph,0.5,caller")
    assert text("-g", "none") == text()


def test_every_finds_the_spike(rows, text):
    series = rows("--every", "2s")
    assert [(row["time"] - START, row["cores"], row["hottest"]) for row in series] == [
        (0, 2, "app"), (2, 1.25, "app"), (4, 0, None), (6, 0.25, "app"), (8, 1.5, "postgres")]
    assert pairs(rows("--every", "5s", "--sort", "process"), "process") == [
        ("app", 650), ("postgres", 300), ("app", 50)]
    assert re.search(r"10:00:00 +200\.0 +400 +0% +\*{20} +app\n", text("--every", "2s"))


def test_every_shows_a_gap_as_no_idle_time(rows, text, tmp_path):
    file = Synthetic([0, 1, 8, 9]).add(50, ["main"], second=9).save(tmp_path / "gap.cpuprof")
    assert pairs(rows("--every", "2s", file=file), "covered_seconds", "cores") == [(2, 0), (0, None), (2, 0.25)]
    assert "gap: nothing was sampled for 6 s" in text("--every", "2s", file=file)


def test_each_event_has_a_table_in_its_own_unit(rows, text, tmp_path):
    file = shop().add(512, ["main", "grow"], event="page-faults").save(tmp_path / "two.cpuprof")
    assert re.search(r"cpu-clock.*CPU%.*page-faults.*Bytes.*2\.0 MiB +512 .*grow", text(file=file), re.DOTALL)
    assert rows("-e", "page-faults", "-s", "sym", "--no-children", file=file) == [
        {"sym": "grow", "samples": 512, "cores": None, "percent": 100, "bytes": 2 << 20, "event": "page-faults"}]


def test_a_recording_in_this_folder_is_mentioned(binaries, tmp_path):
    (tmp_path / "profile.cpuprof").touch()
    assert "-i profile.cpuprof" in binaries.run("--socket", tmp_path / "none", "report", cwd=tmp_path, status=1).stderr


def test_script_has_the_layout_of_perf(binaries, saved):
    samples = binaries.run("script", "-i", saved).stdout.split("\n\n")[:-1]
    assert len(samples) == 1000
    assert samples[650] == (f"app     100 [000] {START + 7}.000650:   10000000 cpu-clock: \n"
                            "\t              10 vfs_read+0x10 ([kernel.kallsyms])\n"
                            "\t              10 do_syscall_64+0x10 ([kernel.kallsyms])\n"
                            "\t          401010 read+0x10 (/bin/libc.so.6)\n"
                            "\t          401010 serve+0x10 (/bin/app)\n"
                            "\t          401010 main+0x10 (/bin/app)")
    with_pid = binaries.run("script", "-i", saved, "-F", "+pid", "--tid", "101", "--lines").stdout
    assert re.match(r"loader +100/101 +\[000\].*\n\t.* parse\+0x10 .*\n  app.c:10\n", with_pid)
