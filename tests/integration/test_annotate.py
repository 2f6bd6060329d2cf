"""`annotate`, and events and annotation in the viewer."""

import json
import re
import shutil
import subprocess

import pytest

from harness import ALICE, ROOT, as_user, run_to_end
from shares import assert_share
from terminal import Terminal

SOURCE = ROOT / "tests/programs/loops.c"
HOT_LINE = next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if "the hot loop" in line)


@pytest.fixture(scope="module")
def recording(daemon, programs, public):
    daemon.run("record", "-F", 4999, "-o", public / "loops.cpuprof", programs("loops.c", "-g"), 0.4)
    return public / "loops.cpuprof"


def annotate(binaries, path, *args, **options):
    return json.loads(binaries.run("annotate", "--json", "-i", path, *args, **options).stdout)


def test_instructions_are_objdumps_and_each_has_its_line(binaries, recording, programs):
    result = annotate(binaries, recording, "two_loops")
    listing = subprocess.check_output(["objdump", "--disassemble=two_loops", "--no-show-raw-insn",
                                       programs("loops.c", "-g")], text=True)
    instructions = result["instructions"]
    assert [row["address"] for row in instructions] == [int(a, 16) for a in re.findall(r"^ +(\w+):\t", listing, re.M)]
    assert all(row["text"] and row["file"] == str(SOURCE) and row["line"] for row in instructions)
    assert sum(row["samples"] for row in instructions) == result["samples"] > 500
    assert result["lines"][0]["line"] == HOT_LINE
    hot = sum(row["samples"] for row in instructions if row["line"] == HOT_LINE)
    assert result["lines"][0]["percent"] == pytest.approx(100 * hot / result["samples"], abs=0.01)
    assert_share(hot, result["samples"], (0.79, 0.81), within=0.07)
    assert annotate(binaries, recording, "--symbol", "two_loops") == result == annotate(binaries, recording)


def test_text_has_the_source_and_the_hottest_lines_on_request(binaries, recording):
    def text(*args):
        return binaries.run("annotate", "-i", recording, "--stdio", "two_loops", *args).stdout

    assert text().index("the cool loop") < text().index("the hot loop")
    assert re.search(rf"Hottest lines\n +\d+\.\d+% +\d+  loops.c:{HOT_LINE} .*the hot loop", text("--hottest"))
    assert "loops.c:" not in text("--no-source") and "mul" in text("--no-source")


def test_live_window_and_an_inlined_function(daemon, programs):
    pid = run_to_end([programs("grow.c", "-g"), 300], **as_user(ALICE))
    result = daemon.run("annotate", "-p", pid, "--user-only", "touch", uid=ALICE)
    assert "touch is inlined, and has the most samples in grow_" in result.stderr and "grow.c:" in result.stdout


def test_call_shows_what_was_sampled_below_it(daemon, binaries, programs, scratch):
    daemon.run("record", "-e", "page-faults", "-c", 1, "-o", scratch / "out", programs("grow.c"), 4)
    result = annotate(binaries, scratch / "out", "main")
    calls = {row["callee"]: row for row in result["instructions"] if "callee" in row}
    assert calls["grow_much"]["called_samples"] >= 3 * calls["grow_little"]["called_samples"] - 9 > 100
    assert re.match("call|bl", calls["grow_much"]["text"])


def test_code_and_source_are_read_as_the_user(daemon, binaries, scratch):
    source = shutil.copy(SOURCE, scratch)
    subprocess.run(["gcc", "-O2", "-g", "-I", SOURCE.parent, "-o", scratch / "loops", source], check=True)
    daemon.run("record", "-F", 4999, "-o", scratch / "out", scratch / "loops", 0.1)
    (scratch / "loops.c").chmod(0o600)
    assert "the hot loop" in annotate(binaries, scratch / "out", "two_loops")["lines"][0]["source"]
    assert annotate(binaries, scratch / "out", "two_loops", uid=ALICE)["lines"][0]["source"] is None

    def reason(**options):
        result = binaries.run("annotate", "-i", scratch / "out", "two_loops", **options)
        assert re.search(r"% +\d+ +offset 0x", result.stdout) and "mul" not in result.stdout
        return result.stderr

    (scratch / "loops").chmod(0o700)
    assert "Permission denied" in reason(uid=ALICE)
    shutil.copy("/bin/true", scratch / "loops")
    assert "has changed since it was sampled" in reason()
    (scratch / "loops").unlink()
    assert "No such file" in reason()


def test_kernel_function_has_offsets(daemon):
    pid = run_to_end(["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=30", "status=none"])
    result = daemon.json("annotate", "--json", "-p", pid, "--kernel-only")
    assert "kernel" in result["unreadable"]
    assert all(row["address"] < 1 << 20 and row["samples"] for row in result["instructions"]) and result["samples"]


def test_function_without_samples(binaries, recording):
    assert "no sample was taken in nothing" in binaries.run("annotate", "-i", recording, "nothing", status=1).stderr


def test_viewer_annotates_and_toggles_the_source(binaries, recording):
    with Terminal([binaries.client, "top", "-i", recording, "--view", "symbols"]) as terminal:
        terminal.wait("two_loops")
        terminal.press("a")
        terminal.wait("Annotate", "the hot loop", r"\d\.\d +\d+ .*: +\w+")
        terminal.press("s")
        terminal.wait("mul", absent="the hot loop")
        terminal.press("Escape")
        terminal.wait("one_loop")
        terminal.quit()


def test_viewer_has_a_column_for_each_event_and_a_panel(daemon, programs):
    client = [daemon.binaries.client, "--socket", daemon.socket, "--timeout", 60]
    events = ["-e", "cpu-clock,0.5", "-e", "page-faults,=1", "-e", "cs"]
    top = [*client, "top", *events, "-d", 0.2, "--process", "grow", "--filter", "grow_"]
    with Terminal(top, width=140, uid=ALICE) as terminal:
        terminal.wait("500 Hz", r"all CPUs +CPU0", r"^page-faults +\d+ +\+", r"^cs +\d+ +\+", r"page-faults +cs ")
        run_to_end([programs("grow.c"), 4], **as_user(ALICE))
        terminal.wait(r" 3\.0 MiB .* grow_much", r" 1\.0 MiB .* grow_little")
        terminal.quit()


def test_viewer_weighs_page_faults(daemon, binaries, programs, scratch):
    daemon.run("record", "-e", "page-faults", "-o", scratch / "out", programs("grow.c"), 48)
    text = binaries.run("top", "-i", scratch / "out", "--view", "symbols").stdout
    share, size = re.search(r"([\d.]+) +[\d.]+ +([\d.]+) MiB .* grow_little", text).groups()
    assert "Bytes" in text and float(share) == pytest.approx(25, abs=2) and float(size) == pytest.approx(12, abs=1)


def test_viewer_refuses_an_unknown_event(daemon):
    assert "did you mean 'cycles'" in daemon.run("top", "-g", "-e", "cycle", status=1).stderr
