"""cpuprof top in a real terminal, against a real daemon. What each view computes is in tests/unit/test-viewer.c."""

import itertools
import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest

from harness import ALICE, FREQUENCY, Daemon, run_to_end, wait_until
from synthetic import Synthetic, shop
from terminal import Terminal

VIEWS = {"threads": r"Off%", "symbols": r"Self% +Total%", "kernel": r"What it does", "stacks": r"its callers",
         "flame": r"(▏|\|)all"}
RED, GREEN = 167, 71


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    """Its window outlasts the tests, so the same work serves them all."""
    with Daemon(binaries, public, "--frequency", FREQUENCY, "--history", "no", "--window", "10m") as running:
        yield running


@pytest.fixture(scope="module")
def work(daemon, programs):
    """Options that select twice as much user time in `spin` as kernel time in `zeroes`."""
    pids = [run_to_end([programs("spin.c"), 0.4, "spinner"]), run_to_end([programs("zeroes.c"), 0.2])]
    return ["--pid", ",".join(map(str, pids))]


@pytest.fixture
def terminal():
    with ExitStack() as stack:
        yield lambda *argv, **settings: stack.enter_context(Terminal(argv, **settings))


@pytest.fixture
def top(terminal, daemon):
    def start(*options, daemon=daemon, **settings):
        return terminal(daemon.binaries.client, "--socket", daemon.socket, "--timeout", 60, "top",
                        *(() if "--delay" in options else ("--delay", 0.2)), *options, **settings)

    return start


def colours_of(screen, character):
    return {cell[1] for line in screen.cells() for cell in line if cell[0] == character}


def await_cursor(screen, word):
    screen.wait_for(lambda: word in screen.cursor_row(), f"the cursor to be on {word}")


def test_every_view(top, work):
    screen = top(*work, width=150)
    screen.wait(r"CPU 0 .*% kernel .*% user", r"spinner .*\n.*zeroes", f"{FREQUENCY} Hz",
                r"samples \d+ \(\+0\) +lost \d",
                r"incomplete \d", r"^load .*iowait .*steal .*PSI .*throttled")
    screen.press("2")
    screen.wait(r"\[u\] spin +spin_inner$", r"\[k\] \[kernel\] +vfs_read|more symbols")
    screen.press("c")
    screen.wait(r"CPU0", r"Kernel total\n.*User total")
    screen.press("Tab")
    screen.wait(r"What it does", r"■ [a-z]+ \d", r"^ *[\d.]+ +[\d.]+ [a-z]+ +\w+ +[A-Z]\w* \w+ ")
    screen.press("Tab")
    screen.wait(r"█+ spin +spin_inner ← spin_outer ← main", r"▓+·* zeroes .*←", r"read_zeroes")
    assert RED in colours_of(screen, "▓") and GREEN in colours_of(screen, "█")
    screen.press("K")
    screen.wait(r"kernel only", r"vfs_read", absent=r"spin_inner|read_zeroes")
    screen.press("K", "5")
    screen.wait(r"▏spin +▏zeroes", r"▏spin_inner", r"▏vfs_read")
    screen.press("F5", "F5")
    screen.wait(r"spin_inner\n.*spin_outer\n.*main")
    screen.quit()


def test_from_the_machine_to_a_call_path(top, work):
    screen = top(*work)
    screen.wait("zeroes")
    screen.press("Down")
    await_cursor(screen, "zeroes")
    screen.press("Enter", "4")
    screen.wait(r"^Selection: .* › thread zeroes \(\d+\)", r"read_zeroes", absent="spin_inner")
    screen.press("Escape")
    screen.wait("spin_inner", absent="thread zeroes")
    screen.press("d")
    screen.wait("› module spin$", absent="read_zeroes")
    screen.quit()


def test_search_filter_sort_and_help(top, work):
    screen = top(*work, "--view", "symbols")
    screen.wait("spin_inner")
    screen.type("/spin_ou")
    await_cursor(screen, "spin_outer")
    screen.press("Enter", "F4")
    screen.type("spin_\n")
    screen.wait(r"spin_inner\n(.*\n)*.*spin_outer$", r'filter "spin_"', absent=r" main$")
    screen.press("I")
    screen.wait(r"spin_outer\n(.*\n)*.*spin_inner$")
    screen.press("F1")
    screen.wait(r"F10 q +Quit")
    screen.press("Escape")
    screen.wait("spin_inner")
    screen.press("q")
    screen.wait("status=0")


@pytest.mark.parametrize("term", ["xterm-256color", "tmux-256color"])
def test_mouse(top, work, term):
    screen = top(*work, env={"TERM": term})

    def click_on(word, button=0):
        y, line = next((y, line) for y, line in enumerate(screen.wait(word).splitlines()) if word in line)
        screen.click(line.index(word), y, button)

    # The pause keeps a notice from coming between the look and the click, and moving the lines.
    screen.wait("spinner")
    screen.press("Z")
    screen.wait("PAUSED")
    click_on("zeroes")
    await_cursor(screen, "zeroes")
    click_on("zeroes", button=64)
    await_cursor(screen, "spinner")
    click_on("spinner")
    screen.wait("› thread spinner")
    click_on("Flame")
    screen.wait("▏spin_inner")
    screen.quit()


def test_unknown_sequences_are_no_keys(top, work):
    screen = top(*work)
    screen.wait("zeroes")
    screen.type("\x1b[3;9~\x1b[?1;4q\x1b[B")
    await_cursor(screen, "zeroes")
    screen.wait(VIEWS["threads"], absent="PAUSED")
    screen.quit()


def test_the_cursor_stays_on_its_thread(top, programs, spawn):
    spin = programs("spin.c", name="overtaken")
    run_to_end([spin, 0.1, "alpha"])
    screen = top("--process", "overtaken", "--comm", "alpha", "--comm", "omega")
    screen.wait("root +alpha")
    screen.press("Down")
    spawn([spin, 0.4, "omega"])
    screen.wait(r"omega .*\n.*alpha")
    await_cursor(screen, "alpha")
    screen.quit()


def test_spans_pause_and_the_strip(top, programs):
    run_to_end([programs("spin.c", name="spike"), 0.2])
    screen = top("--process", "spike", "--span", "interval", "--view", "symbols")
    screen.wait(r"interval 0\.\d+s", "No sample in this span")
    screen.press("w")
    screen.wait(r"window \d", "spin_inner")
    screen.press("w")
    screen.wait(r"total \d", "No sample in this span")

    # Each step changes the view too, which shows that it has been taken.
    views = itertools.cycle([("4", VIEWS["stacks"]), ("2", VIEWS["symbols"])])

    def steps_onto_the_spike():
        key, sign = next(views)
        screen.press("Left", key)
        return "spin_inner" in screen.wait("PAUSED +moment", sign)

    wait_until(steps_onto_the_spike, "the strip to reach the spike")
    screen.press("Z")
    screen.wait(r"total \d", absent="PAUSED")
    screen.quit()


def test_resize(top, work):
    screen = top(*work, "--view", "symbols", "--delay", 3600)
    screen.wait("Collecting the first samples", r"Module")
    screen.resize(40, 10)
    small = screen.wait(r"spin_inner$", r"^\d+ more symbols", absent="Module")
    screen.resize(160, 60)
    large = screen.wait("Module", r"spin_outer", r"\? help\n\Z")
    assert large.count("[k]") > small.count("[k]")
    screen.quit()


@pytest.mark.parametrize("env", [{"LC_ALL": "C", "NO_COLOR": "1"}, {"LC_ALL": "C", "TERM": "vt100"}])
def test_plain_terminals(top, work, env):
    screen = top(*work, env=env)
    for digit, sign in enumerate(VIEWS.values(), 1):
        screen.press(digit) if digit > 1 else screen.wait("spinner")
        assert screen.wait(sign).isascii()
        assert {cell[1] for line in screen.cells() for cell in line} == {None}
    screen.press("1")
    await_cursor(screen, "spinner")
    screen.press("q")
    screen.wait("status=0")


def test_names_stay_text(top, daemon, programs):
    spin = programs("spin.c", name="named")
    for name in ("\x1b[2J\x1b]0;x\x07\n", "日本語の名", os.fsdecode(b"a\xff\xc2\x9b")):
        run_to_end([spin, 0.05, name], env={"LC_ALL": "C"})
    screen = top("--process", "named")
    text = screen.wait(r"\\x1b\[2J\\x1b\]0", "日本語の名", r"a\ufffd\\u009b", "^cpuprof")
    starts = {line.replace("日本語の名", "x" * 10, 1).index(" /tmp") for line in text.splitlines() if " root " in line}
    assert len(starts) == 1 and screen.show("pane_title") != "x"
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", daemon.run("top", "--process", "named").stdout)
    screen.quit()


def terminal_state(screen):
    modes = subprocess.run(["stty", "-a", "-F", screen.show("pane_tty")], capture_output=True, text=True).stdout
    return ({"icanon", "echo"} <= set(modes.split()), screen.show("alternate_on"), screen.show("cursor_flag"),
            screen.show("mouse_any_flag"))


RESTORED, TAKEN = (True, "0", "1", "0"), (False, "1", "0", "1")


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129)])
def test_signals_restore_the_terminal(top, work, number, status):
    screen = top(*work)
    screen.wait("spinner")
    assert terminal_state(screen) == TAKEN
    os.kill(screen.pid(), number)
    screen.wait(f"status={status}$")
    assert terminal_state(screen) == RESTORED


def test_suspend_and_resume(top, work):
    screen = top(*work)
    screen.wait("spinner")
    screen.press("C-z")
    screen.wait("Stopped")
    assert terminal_state(screen) == RESTORED
    screen.resize(70, 20)
    screen.type("clear; fg; echo status=$?\n")
    screen.wait("spinner", r"\? help\n\Z")
    assert terminal_state(screen) == TAKEN
    screen.quit()
    assert terminal_state(screen) == RESTORED


def test_reconnects_and_scrolls_back_through_history(top, start_daemon, programs):
    daemon = start_daemon("--frequency", FREQUENCY, "--window", "1s")
    spin = programs("spin.c", name="lasting")
    screen = top("--process", "lasting", "--span", "total", daemon=daemon)
    screen.wait(r"total \d", absent="Collecting")
    run_to_end([spin, 0.1, "alpha"])
    screen.wait("root +alpha")
    with daemon.paused():
        screen.wait("The daemon has sent nothing")
    daemon.stop()
    screen.wait("Reconnecting", "alpha")
    daemon.start()
    run_to_end([spin, 0.1, "omega"])
    screen.wait("alpha", "omega", absent="Reconnecting")

    screen.press("-")
    screen.wait(r"history \d", "alpha", "omega")
    screen.press("Left")
    screen.wait("moment")
    screen.press("Escape")
    screen.wait(r"total \d")
    screen.quit()


def test_a_user_is_told_of_hidden_work(top, work, programs):
    run_to_end([programs("spin.c"), 0.1, "alices"], user=ALICE)
    screen = top(uid=ALICE, width=160)
    screen.wait("alices", r"hidden \d+", r"not yours is hidden.*group", absent="spinner")
    screen.quit()


def test_a_broken_dictionary_is_reported(top, work, scratch):
    (scratch / "mine.json").write_text('{\n"a": "b"\n"c": "d"}')
    screen = top(*work, "--view", "kernel", env={"CPUPROF_DICTIONARY": scratch / "mine.json"})
    screen.wait(r"syntax error.*line 3", r"^ *[\d.]+ +[\d.]+ [a-z]+ +\w+ +[A-Z]\w* \w+ ")
    screen.quit()


@pytest.mark.parametrize("view, row", [("threads", "spinner"), ("symbols", "spin_outer$"), ("kernel", r"\w\.$"),
                                       ("stacks", "spin_inner .. ?spin_outer"), ("flame", " spin_inner$")])
def test_no_terminal_gets_text(daemon, work, view, row):
    text = daemon.run("top", "--view", view, "-g", "--call-graph", "dwarf", *work).stdout
    assert re.search(row, text, re.M) and "\x1b" not in text and "Selection: process" in text


def test_once_agrees_with_dump(top, daemon, work):
    # Until its exec a child is Python, and a module such as "<frozen runpy>" would not parse as one word.
    work = [*work, "--process", "spin", "--process", "zeroes"]
    text = daemon.run("top", "--once", "--view", "symbols", "--unfold", *work).stdout
    shown = [(name, int(count)) for count, name in re.findall(r"(\d+) \[[ku]\] \S+ +(.*)", text)]
    assert sorted(shown) == sorted((row["symbol"], row["self"]) for row in daemon.dump(*work)["symbols"])
    screen = top("--once", *work)
    screen.wait("spinner", "status=0")
    assert "hidden" not in text and daemon.run("top", "--strict", "--process", "no-such-program", status=1).stderr


def test_without_a_daemon_root_gets_a_private_one(root, binaries):
    """In a mount namespace with an empty /run, so that no real service is found."""
    script = 'mount -t tmpfs none /run && "$0" --timeout 60 top --delay 0.3 && ls /run'
    result = subprocess.run(["unshare", "--mount", "sh", "-c", script, binaries.client], capture_output=True, text=True,
                            env={"PATH": os.environ["PATH"]})
    assert result.returncode == 0 and re.search(r"^CPU +0 ", result.stdout, re.M), result.stderr
    assert "cpuprof-private" not in result.stdout.splitlines()[-1]


def test_a_saved_profile(terminal, binaries, scratch):
    screen = terminal(binaries.client, "top", "-i", shop().save(scratch / "shop.cpuprof"), env={"TZ": "UTC"})
    screen.wait(r"2026-03-01 10:00:10 +range 10s +100 Hz", r"samples 1000 ", r"^ +60\.0 .* app", r"load 3\.0")
    screen.press("2", "Left", "Left")
    screen.wait(r"10:00:09 +moment 1s", r"^ *100\.0 .* sort$")
    screen.press("b", "Left")
    screen.wait(r"-200\.0 .*shrank .* sort$", r"\+50\.0 .*grew .* vfs_read$")
    screen.quit()


def test_text_has_every_row_and_whole_names(binaries, scratch):
    profile, long_name = Synthetic(), "n" * 500
    for number in range(3000):
        profile.add(1, ["main", f"function_{number}"])
    path = profile.add(2, [long_name]).save(scratch / "wide.cpuprof")
    for view in ("symbols", "stacks", "flame"):
        text = binaries.run("top", "-i", path, "--view", view).stdout
        assert text.count("function_") == 3000 and long_name in text


def test_since_and_until(daemon, work):
    now = time.time()
    assert "spinner" in daemon.run("top", "--since", "-10m", "--until", f"@{now + 1:.0f}", *work).stdout
    assert "spinner" not in daemon.run("top", "--since", "-2h", "--until", "-1h", *work).stdout


@pytest.mark.parametrize("options", [["--view", "fire"], ["--delay", "0"], ["--delay", "soon"], ["--span", "day"],
                                     ["--group", ""], ["--sort", "self"], ["extra"]])
def test_wrong_usage(binaries, options):
    assert len(binaries.run("top", "-i", "/nonexistent", *options, status=2).stderr.splitlines()) == 1


def test_a_process_is_marked_when_it_exits_long_after_its_last_sample(top, spawn):
    child = spawn(["sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; echo; read x"],
                  stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdout.readline()
    screen = top("-p", child.pid, width=150)
    screen.wait(rf" 0\.0 +{child.pid} ", absent="exited")
    child.kill()
    screen.wait(rf"exited +{child.pid} ")
    screen.quit()


def test_hidden_work_is_not_mentioned_to_one_who_asks_for_their_own(daemon, work, programs):
    pid = run_to_end([programs("spin.c"), 0.05], user=ALICE)
    for command in "top", "report":
        result = daemon.run(command, "-p", pid, uid=ALICE)
        assert "not yours" not in result.stdout + result.stderr
    assert "not yours" in daemon.run("report", "-p", pid, *work, uid=ALICE).stderr
