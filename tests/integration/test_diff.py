"""diff: exactly on made-up profiles, and then on a real program."""

import json
import random
from collections import Counter

import msgpack
import pytest

from synthetic import END, HEADER, INFO, START, Synthetic, part


def profile_of(counts, seconds=10, **process):
    profile = Synthetic(range(seconds), detail=())
    for stack, count in counts.items():
        profile.add(1, ["main", *stack.split(";")], **process)
        sample = profile.entries["samples"][-1]
        sample.update(count=count, value=count * sample["value"])
    return profile


@pytest.fixture
def files(tmp_path):
    """Saves both sides; with `command`, as recordings of one."""
    def save(before, after, command=""):
        paths = tmp_path / "before.cpuprof", tmp_path / "after.cpuprof"
        for path, side in zip(paths, (before, after)):
            side = profile_of(side) if isinstance(side, dict) else side
            path.write_bytes(HEADER + part(INFO, msgpack.packb({"command": command})) + side.part() + part(END))
        return paths

    return save


@pytest.fixture
def diff(binaries):
    return lambda *args, **options: json.loads(binaries.run("diff", "--json", *args, **options).stdout)


def changed(found):
    return [row["symbol"] for row in found["symbols"] if row["significant"]]


def test_a_function_that_thinning_drew_on_one_side_only_has_not_changed(diff, files):
    def thinned(counts, **draws):
        profile = profile_of(counts, seconds=100)
        for name, sample in zip(counts, profile.entries["samples"]):
            sample["max_value"] = sample["value"] // draws[name] if name in draws else 0
        return profile

    before = thinned({"rare": 1600, "other": 400, "hot": 400}, rare=4, other=1, hot=1)
    after = thinned({"rare": 10, "other": 400, "hot": 9000}, other=1)
    assert changed(diff(*files(before, after))) == ["hot"]


def test_json_is_by_self_cost_with_the_largest_change_first(diff, files):
    found = diff(*files({"parse": 300, "sort": 400, "hash": 100}, {"parse": 500, "sort": 100, "hash": 104}))
    assert found["unit"] == "cores"
    assert [[row[key] for key in ("symbol", "module", "before", "after", "delta", "significant")]
            for row in found["symbols"]] == [
        ["sort", "app", 0.4, 0.1, -0.3, True], ["parse", "app", 0.3, 0.5, 0.2, True],
        ["hash", "app", 0.1, 0.104, 0.004, False], ["main", "app", 0, 0, 0, False]]
    assert found["total"]["delta"] == found["symbols"][-1]["inclusive"]["delta"] == -0.096


def test_text_sets_noise_apart(binaries, files):
    text = binaries.run("diff", *files({"parse": 300, "ha\x1bsh": 100}, {"parse": 600, "ha\x1bsh": 104})).stdout
    significant, noise = text.split("# Within noise")
    assert "0.3000 0.6000 +0.3000 +100.0% parse (app)" in " ".join(significant.split())
    assert "ha\\x1bsh" in noise and "ha\\x1bsh" not in significant
    assert "before.cpuprof" in text and "400 samples in 10.0 s" in text and "In cores" in text


def test_a_command_twice_as_slow_still_uses_one_core(diff, files):
    sides = profile_of({"work": 1000}, seconds=10), profile_of({"work": 2000}, seconds=20)
    found = diff(*files(*sides, command="./app"))
    assert (found["unit"], changed(found), found["total"]["delta"]) == ("seconds", ["work"], 10)
    for basis, amount in (("cores", 1), ("share", 100)):
        found = diff(*files(*sides, command="./app"), "--by", basis)
        assert (found["unit"], changed(found), found["total"]["after"]) == (basis, [], amount)


def test_functions_match_across_builds(diff, files):
    before = profile_of({"parse.isra.0": 300, "app-1+0x10": 200, "libc.so.6!read": 100}, process="app-1")
    after = profile_of({"parse.constprop.3": 300, "app-2+0x90": 200, "libc.so.6!read": 100}, process="app-2", pid=7)
    assert {row["symbol"]: row["delta"] for row in diff(*files(before, after))["symbols"]} == {
        "parse": 0, "[unnamed]": 0, "read": 0, "main": 0}
    found = diff(*files({"gzip!gzip+0x10": 300}, {"xz!xz+0x10": 300}))
    assert {row["module"]: row["delta"] for row in found["symbols"][:2]} == {"gzip": -0.3, "xz": 0.3}


def test_chance_is_not_reported_and_ten_percent_is(diff, files):
    chance, names = random.Random(8), [f"f{i}" for i in range(300)]
    weights = [1 / (rank + 1) for rank in range(300)]

    def draw(first_weight):
        n = round(60_000 * (sum(weights[1:]) + first_weight) / sum(weights))
        return profile_of(Counter(chance.choices(names, [first_weight, *weights[1:]], k=n)), seconds=700)

    for _ in range(5):
        assert changed(diff(*files(draw(1), draw(1)), "--fail-above", "5%")) == []
        assert changed(diff(*files(draw(1), draw(1.1)))) == ["f0"]


@pytest.mark.parametrize("before, after, limit, status", [
    ({"a": 4000, "b": 4000}, {"a": 5000, "b": 3000}, "20%", 3),  # a function, though not the total
    ({"a": 4000, "b": 4000}, {"a": 5000, "b": 3000}, "30", 0),
    ({"a;x": 4000, "b;x": 4000}, {"a;x": 5000, "b;x": 3000}, "20%", 3),  # inclusive cost alone
    ({"a": 8000}, {"a": 4000}, "0%", 0),
    ({"a": 8000, "rare": 2}, {"a": 8000, "rare": 6}, "10%", 0),  # threefold, but not significant
    ({"a": 8000}, {"a": 7700, "new": 300}, "500%", 3),
    ({"a": 9000}, {"a": 9360}, "2.5%", 3),  # below the default for noise
])
def test_fail_above(binaries, files, before, after, limit, status):
    sides = files(profile_of(before, seconds=100), profile_of(after, seconds=100))
    result = binaries.run("diff", "--json", "--fail-above", limit, *sides, status=status)
    assert json.loads(result.stdout)["regression"] == ("regression above" in result.stderr) == (status == 3)


def test_ranges_of_unequal_length_are_compared_in_cores(diff, tmp_path):
    profile = Synthetic()
    for second in range(10):
        profile.add(20, ["main", "serve"], second=second)
        profile.add(70 * (second >= 8), ["main", "backup"], second=second, pid=9)
    ranges = "-i", profile.save(tmp_path / "night.cpuprof"), f"@{START}..@{START + 8}", f"@{START + 8}.."
    found = diff(*ranges)
    assert [(row["symbol"], row["before"], row["after"]) for row in found["symbols"][:1]] == [("backup", 0, 0.7)]
    assert changed(found) == ["backup"] and found["after"]["window"]["seconds"] == 2
    assert changed(diff(*ranges, "--pid", 100)) == []


@pytest.mark.parametrize("args, status, words", [
    (["A"], 2, "two files"),
    (["A", "B", "A"], 2, "diff --help"),
    (["A", "../missing.cpuprof"], 1, "../missing.cpuprof"),
    (["A", "B", "--by", "speed"], 2, "seconds, cores and share"),
    (["A", "B", "--fail-above=-5%"], 2, "percentage"),
    (["A", "B", "--fail-above", "nan"], 2, "percentage"),
    (["A", "B", "--json", "--html"], 2, "either"),
    (["A", "B", "--pid", "9", "--strict"], 1, "no-match"),
    (["A", "noon..teatime"], 2, "teatime"),
    (["A", "-1h..now", "--last", "5s"], 2, "leave out"),
    (["-i", "A", "B", f"@{START + 5}..@{START + 1}"], 2, "holds"),
    (["-i", "A", "B", f"@{START - 50}..@{START - 40}", "--fail-above", "5"], 1, "nothing was sampled"),
])
def test_bad_input(binaries, files, args, status, words):
    paths = dict(zip("AB", files({"a": 10}, {"a": 10})))
    assert words in binaries.run("diff", *(paths.get(word, word) for word in args), status=status).stderr


def test_different_events_are_not_compared(binaries, files):
    sides = files({"a": 10}, profile_of({"a": 10}, event="malloc"))
    assert "no event in common" in binaries.run("diff", *sides, status=1).stderr


def test_a_real_function_made_a_tenth_slower(daemon, programs, diff, tmp_path):
    def record(name, seconds, *flags):
        file = tmp_path / f"{name}.cpuprof"
        daemon.run("record", "-F", 4999, "-o", file, programs("phases.c", *flags), 0.1, seconds)
        return file

    first, again, slower = record("first", 1), record("again", 1), record("slower", 1.1, "-O1")
    assert changed(diff("--user-only", first, again)) == []
    assert changed(diff("--user-only", "--fail-above", "5%", first, slower, status=3)) == ["changing"]
