"""Text and top fold start-up code, interpreters and unnamed leaves; JSON and exports stay whole."""

import json
import re

from harness import run_to_end
from synthetic import Synthetic

START_UP = ["app+0x1", "libc.so.6!__libc_start_main", "libc.so.6!libc.so.6+0x2", "main"]
LEAF = "libz.so.1!libz.so.1+0x30"


def functions(binaries, *args):
    """Each function's own share, in a text report."""
    text = binaries.run("report", "--sort", "sym", *args).stdout
    return {line.split()[-1]: float(line.split("%")[0]) for line in text.splitlines() if re.match(r" +[\d.]+%", line)}


def test_start_up_code_and_unnamed_leaves_are_folded(binaries, tmp_path):
    profile = Synthetic().add(60, [*START_UP, "pack", "libz.so.1!deflate", LEAF, LEAF])
    profile.add(20, ["libc.so.6!clone3", "libc.so.6!start_thread", "worker"])
    profile.add(10, [*START_UP[:3], "app+0x40", "app+0x50"])
    profile.add(10, [*START_UP[:3], "app+0x40", "libc.so.6!qsort", "app+0x60"])
    source = "-i", profile.save(tmp_path / "p")

    assert functions(binaries, *source) == {"deflate": 60, "worker": 20, "app+0x50": 10, "app+0x60": 10, "main": 0,
                                            "pack": 0, "app+0x40": 0, "qsort": 0}
    whole = functions(binaries, *source, "--unfold")
    assert (whole["libz.so.1+0x30"], whole["deflate"], whole["__libc_start_main"]) == (60, 0, 0)
    assert functions(binaries, *source, "--dso", "libz.so.1")["libz.so.1+0x30"] == 100
    assert "worker" in binaries.run("report", *source, "--callees", "start_thread").stdout
    assert json.loads(binaries.run("report", "--json", *source).stdout)["rows"][0]["sym"] == "libz.so.1+0x30"
    assert "__libc_start_main" in binaries.run("dump", "--folded", *source).stdout

    top = "top", "--once", "--view", "symbols", *source
    assert "+0x30" not in binaries.run(*top).stdout and "+0x30" in binaries.run(*top, "--unfold").stdout


def test_an_interpreter_s_own_functions_are_folded(daemon):
    script = "import time\ndef churn():\n    while time.process_time() < 0.5: sum(range(9999))\nchurn()"
    selection = "-p", run_to_end(["/usr/bin/python3", "-c", script]), "--sym", "churn"
    daemon.dump(*selection)
    source = "--socket", daemon.socket, *selection
    folded = functions(daemon.binaries, *source)
    assert max(folded, key=folded.get) == "churn" and not any(name.startswith(("_Py", "Py")) for name in folded)
    assert "_PyEval_EvalFrameDefault" in functions(daemon.binaries, *source, "--unfold")


def test_diff_leads_with_the_deepest_named_function_that_explains_the_change(binaries, tmp_path):
    def save(name, packing):
        profile = Synthetic(detail=()).add(300, [*START_UP, "serve", "parse"])
        profile.add(100, [*START_UP, "log", "libz.so.1!deflate", LEAF])
        return profile.add(packing, [*START_UP, "serve", "app+0x9", "pack", "libz.so.1!deflate", LEAF]).save(
            tmp_path / name)

    sides = save("before", 100), save("after", 500)
    path = "main > serve > pack > deflate"
    result = binaries.run("diff", "--fail-above", "10%", *sides, status=3)
    assert [line for line in result.stdout.splitlines() if line and line[0] != "#"][:2] == [
        "Dearer: deflate, from 0.2 to 0.6 cores (+200.0%)", f"    {path}"]
    assert "libz.so.1+0x" not in result.stdout and "__libc_start_main" not in result.stdout
    failed = [line for line in result.stderr.splitlines() if "regression" in line]
    assert failed[0].endswith(f"above 10%: deflate, from 0.2 to 0.6 cores (+200.0%), in {path}") and len(failed) == 2
    assert "Cheaper: deflate" in binaries.run("diff", *reversed(sides)).stdout
    assert "Dearer" not in binaries.run("diff", sides[0], sides[0]).stdout

    found = json.loads(binaries.run("diff", "--json", *sides).stdout)
    assert found["culprit"]["path"] == ["main", "serve", "app+0x9", "pack", "deflate"]
    assert found["symbols"][0]["module"] == "libz.so.1"
    assert found["symbols"][0]["symbol"] != "deflate"
