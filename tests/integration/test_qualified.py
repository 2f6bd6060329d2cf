"""Functions of one name are told apart for people, and keep their bare names for scripts."""

import json
import subprocess

import pytest

from synthetic import Synthetic

CART, INVOICE = "total=Cart.total", "total=Invoice.total"


def shop(cart=600, invoice=400):
    return Synthetic().add(cart, ["main", CART, "add"]).add(invoice, ["?main", INVOICE])


@pytest.fixture
def run(binaries, tmp_path):
    saved = shop().save(tmp_path / "shop.cpuprof")
    return lambda command, *options: binaries.run(command, "-i", saved, *options).stdout


def test_json_has_both_names_and_marks_inferred_frames(run):
    dump = json.loads(run("dump", "--json"))
    assert {row["qualified"]: (row["symbol"], row["total"]) for row in dump["symbols"]} == {
        "main": ("main", 1000), "add": ("add", 600), "Cart.total": ("total", 600), "Invoice.total": ("total", 400)}
    assert [(stack["user_syms"], stack["user_qualified"], stack.get("user_inferred")) for stack in dump["stacks"]] == [
        (["add", "total", "main"], ["add", "Cart.total", "main"], None),
        (["total", "main"], ["Invoice.total", "main"], [False, True])]


@pytest.mark.parametrize("command", ["report", "report -g", "dump --html", "dump --speedscope", "top --view symbols"])
def test_people_see_qualified_names(run, command):
    assert "Invoice.total" in run(*command.split())


def test_text_marks_inferred_frames(run):
    assert "400 of the samples have frames that were inferred" in run("report")
    assert run("top", "--view", "stacks").count("? main") == 1


@pytest.mark.parametrize("command", ["dump --folded", "report --json", "script"])
def test_scripts_get_qualified_names_on_request(run, command):
    assert "total" in (bare := run(*command.split())) and "Invoice" not in bare
    assert "Invoice.total" in run(*command.split(), "--qualified")


def test_pprof_has_start_lines_and_either_name(run, tmp_path):
    for options, name in ((), "total"), (["--qualified"], "Invoice.total"):
        run("dump", "-o", tmp_path / "default.pgo", *options)
        raw = subprocess.check_output(["go", "tool", "pprof", "-raw", tmp_path / "default.pgo"], text=True)
        assert any(f" {name} app.c:10" in line and " s=7" in line for line in raw.splitlines())


@pytest.mark.parametrize("name, count", [("total", 1000), ("Cart.total", 600), ("Inv*", 400)])
def test_either_name_selects(run, name, count):
    assert json.loads(run("dump", "--sym", name))["samples"]["total"] == count
    assert [(row["sym"], row["samples"]) for row in json.loads(run("report", "--json", "--callers", name))["rows"]] == [
        ("main", count)]


def test_annotate_takes_either_name(run):
    for name in "total", "Invoice.total":
        found = json.loads(run("annotate", "--json", name))
        assert (found["symbol"], found["qualified"]) == ("total", "Invoice.total")


@pytest.mark.parametrize("before, after, changes", [
    (shop(), shop(400, 600), {"Cart.total": -2, "Invoice.total": 2}),
    (Synthetic().add(900, ["main", "total"]), shop(), {"total": 1}),
    (Synthetic().add(900, ["total"]), Synthetic().add(600, ["total"]).add(400, ["total=total (b.c)"]), {"total": 1}),
    (Synthetic().add(900, ["total=total (a.c:3) #0badf00d"]), Synthetic().add(1000, ["total=total (a.c:5) #5c0ffee5"]),
     {"total (a.c)": 1}),
], ids=["both qualified", "an older release", "an older release and a static", "moved"])
def test_diff_tells_them_apart_as_far_as_both_sides_do(binaries, tmp_path, before, after, changes):
    files = before.save(tmp_path / "before.cpuprof"), after.save(tmp_path / "after.cpuprof")
    for sign in 1, -1:
        rows = json.loads(binaries.run("diff", "--json", "--by", "seconds", *files[::sign]).stdout)["symbols"]
        assert {row["qualified"]: round(sign * row["inclusive"]["delta"], 6)
                for row in rows if row["symbol"] == "total"} == changes
