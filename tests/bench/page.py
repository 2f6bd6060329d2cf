"""How long the page of `dump --html` takes in Chromium, with 100,000 distinct stacks."""

import statistics
import time

from measure import Bench
from page_reader import Page
from synthetic import SECOND, START, many_stacks

STACKS, DEPTH, RUNS = 100_000, 20, 5

# From each of the reader's actions until the frame that shows it has been drawn.
TIMER = """for (const kind of ["click", "keydown", "input"]) addEventListener(kind, (event) => {
  window.drawn = new Promise((done) =>
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - event.timeStamp))));
}, true)"""
OPENED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"

ACTIONS = {
    "zoom to a tenth": lambda page: page.zoom("function_3"),
    "zoom out to all": lambda page: page.zoom("app"),
    "drag over half the time": lambda page: page.select(0.25, 0.75),
    "show all": lambda page: page.press("Escape"),
    "invert": lambda page: page.press("i"),
    "search": lambda page: page.search("function_12"),
}


def main():
    bench, profile = Bench(), many_stacks(STACKS, DEPTH)
    profile.header["detail"] = ["time"]
    for i, sample in enumerate(profile.entries["samples"]):
        sample["time_ns"] = START * SECOND + i * (10 * SECOND // STACKS)
    saved, path = profile.save(bench.folder / "saved"), bench.folder / "page.html"

    start = time.perf_counter()
    bench.binaries.run("dump", "-i", saved, "-o", path)
    print(f"written in {time.perf_counter() - start:.2f} s, {path.stat().st_size / 2**20:.1f} MiB")

    times = {name: [] for name in ["open", *ACTIONS]}
    with Page(bench.folder / "chromium") as page:
        page.emulate()
        for _ in range(RUNS):
            page.open(path)
            times["open"].append(page.evaluate(OPENED))
            page.evaluate(TIMER)
            for name, act in ACTIONS.items():
                act(page)
                times[name].append(page.evaluate("drawn"))
    for name, milliseconds in times.items():
        print(f"{name:24} median {statistics.median(milliseconds):5.0f} ms, worst {max(milliseconds):5.0f} ms")


if __name__ == "__main__":
    main()
