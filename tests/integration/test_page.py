"""The page, in a real browser."""

import os
import re
import time

import msgpack
import pytest

from harness import Daemon, wait_until
from page_reader import Page
from synthetic import END, HEADER, MEMORY, SECOND, START, Synthetic, many_stacks, part, shop
from test_history import write_slice

HOSTILE = ["</script><img src=x onerror=\"document.title='taken'\">", "<!--<script>", "{{script}}", "a&amp;b",
           "__proto__", "operator<<(std::map<int, T*>&)"]
START_UP = ["_start", "libc.so.6!__libc_start_main", "main"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Page(tmp_path_factory.mktemp("chromium")) as running:
        yield running


@pytest.fixture
def path(tmp_path):
    return tmp_path / "page.html"


@pytest.fixture
def page(browser, path):
    """It must load nothing else, and raise no error."""
    browser.emulate()
    yield browser
    assert browser.seen("Runtime.exceptionThrown") == []
    requests = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


@pytest.fixture
def show(binaries, page, path):
    """Opens the page of one profile, or the diff of two."""
    def open_page(*profiles, options=(), zone="UTC"):
        files = [profile.save(path.with_name(f"{i}.cpuprof")) for i, profile in enumerate(profiles)]
        binaries.run(*(["diff"] if len(files) > 1 else ["dump", "-i"]), *files, *options, "-o", path,
                     env={**os.environ, "TZ": zone})
        page.open(path)

    return open_page


def test_the_first_screen(show, page, binaries):
    show(shop(), zone="CET-1")
    assert page.text("h1") == "CPU time on db1"
    assert page.text("#summary") == ("10.0 s of CPU time, 1.00 cores on average. app has 70.00% of it. "
                                     "The top function is parse (50.00%).")
    facts = dict(zip(page.texts("#about dt"), page.texts("#about dd")))
    assert (facts["Top command"], facts["Time zone"], facts["Samples"]) == ("app -x", "CET (UTC+0100)", "1,000")
    assert "2026-03-01 11:00:00" in facts["Range"] and page.texts("#axis span")[0] == "11:00:00"

    assert page.rows()[:2] == [{"all": 100}, {"app": 70, "postgres": 30}] and page.rows()[2]["[incomplete]"] == 10
    assert "4.50 s of CPU time: 45.00% of all" in page.tip("serve")
    description = page.tip("vfs_read").splitlines()[-1]
    assert len(description) > 20
    assert " ".join(description.split()[:4]) in binaries.run("dict", "show", "vfs_read").stdout

    assert page.texts("#functions th")[:5] == ["Function", "Self share", "Self", "Total", "Total share"]
    assert page.table()["serve"][:5] == ["0.00%", "0 s", "4.50 s", "45.00%", "app"]
    assert page.table()["walk"][:4] == ["15.00%", "1.50 s", "1.50 s", "15.00%"]
    page.click(*page.point("#functions th:nth-child(4) button"))
    assert list(page.table())[:2] == ["main", "parse"]


def test_zoom_and_invert(show, page):
    show(shop())
    page.zoom("serve")
    assert page.rows()[3:5] == [{"serve": 100}, {"parse": 89, "read": 11}]
    page.click(*page.point("#reset"))
    assert page.rows()[1] == {"app": 70, "postgres": 30}

    page.click(*page.point("#invert"))
    assert page.rows()[1] == {"parse": 50, "sort": 20, "walk": 15, "postgres+0x7a0": 10, "vfs_read": 5}
    page.zoom("parse")
    assert page.rows()[2] == {"serve": 80, "load": 20}


def test_a_link_keeps_the_view_and_back_undoes_a_step(show, page, path):
    def view():
        return page.rows(), page.table(), page.text("#matched"), page.text("#scope")

    show(shop())
    views = [view()]
    for step in (lambda: page.select(0.05, 0.85), lambda: page.zoom("serve"), lambda: page.search("vfs")):
        step()
        assert view() not in views
        views.append(view())
    fragment = page.evaluate("location.hash")
    for earlier in reversed(views[:-1]):
        page.back()
        assert view() == earlier

    page.open(path, fragment)
    assert view() == views[-1]
    page.open(path, "#zoom=0.9999&range=7.2&program=x&thread=-1&chosen=1e9&sort=none")
    assert view() == views[0]


def test_the_keyboard_alone(show, page):
    show(shop())
    for _ in range(30):
        if page.focused() != "all":
            page.press("Tab")
    names = []
    for key in ("ArrowDown", "ArrowRight", "ArrowLeft", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowUp", "ArrowDown"):
        page.press(key)
        names.append(page.focused())
    assert names == ["app", "postgres", "app", "main", "serve", "walk", "main", "serve"]

    cursor, (x, y) = page.bounds("#cursor"), page.box("serve")[1]
    assert cursor["left"] < x < cursor["right"] and cursor["top"] < y < cursor["bottom"]
    assert page.evaluate("getComputedStyle(document.activeElement).outline").endswith("solid 2px")
    page.press("Enter")
    assert page.rows()[3] == {"serve": 100}
    page.press("Backspace")
    assert page.rows()[2:4] == [{"main": 100}, {"serve": 64, "walk": 21, "load": 14}]

    page.press("Escape")
    page.evaluate("plot.focus()")
    page.press("ArrowRight")
    page.press(*["ArrowRight"] * 30, shift=True)
    assert page.rows()[1:4] == [{"app": 100}, {"main": 100}, {"serve": 100}]


def test_a_narrow_window_keeps_the_names(show, page):
    page.emulate(width=400)
    for profiles in ([shop()], [shop(), shop().add(900, ["main", "sort"], second=3)]):
        show(*profiles)
        page.choose("sort")
        for table in ("functions", "callers"):
            name = page.bounds(f"#{table} td")
            assert name["left"] < 20 and name["width"] > 170
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_figures_are_those_of_the_zoomed_part(show, page):
    show(shop())
    page.zoom("serve")
    assert page.table()["parse"][:2] == ["88.89%", "4.00 s"] and "sort" not in page.table()
    assert "Figures only for: zoomed to serve" in page.text("#table-scope")
    assert page.search("parse") == "Matched: 88.89% of the zoomed part, 4.00 s"


def test_search_finds_functions_modules_and_files(show, page):
    show(shop().add(250, ["main", "cart.py!checkout", "cart.py!total"], second=3), options=["--lines"])
    assert page.search("WALK") == "Matched: 12.00% of all, 1.50 s"
    assert page.colour("walk") == "purple" and list(page.table()) == ["walk"]
    for text, share in [("[kernel]", 4), ("[ext4]", 0), ("cart.py", 20), ("/bin/cart.py", 20), ("libc", 4),
                        ("walk|^sort", 28), ("walk(", 0), ("app.c", 92)]:
        page.press("Escape")
        assert page.search(text).startswith(f"Matched: {share}.00% of all"), text
    page.press("Escape")
    assert page.colour("walk") == "green"


def test_a_row_brings_its_frames_into_view_and_escape_returns(show, page):
    page.emulate(height=600)
    show(shop().add(1, ["main", *[f"level_{i}" for i in range(40)], "needle"], second=3))
    page.choose("needle")
    x, y = page.box("needle")[1]
    assert page.evaluate(f"document.elementFromPoint({x}, {y}).id") == "canvas"
    assert page.colour("needle") == "purple" and page.focused() == "needle" and page.rows()[-1] == {"needle": 100}
    assert page.evaluate("[scrollY > 0, graph.scrollTop > 0]") == [True, True]
    page.press("Escape")
    assert page.evaluate("[scrollY, graph.scrollTop, location.hash]") == [0, 0, ""]


CONTRASTS = """{
  const probe = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colour) => {
    probe.fillStyle = colour;
    probe.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...probe.getImageData(0, 0, 1, 1).data].map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const contrast = (a, b) => Math.max(luminance(a) / luminance(b), luminance(b) / luminance(a));
  const paper = getComputedStyle(document.body).backgroundColor;
  const hues = [GREY, MARK_HUE, GROWN_HUE, SHRUNK_HUE, ...MODULE_HUES,
                ...Object.values(PALETTES).flatMap(Object.values).flat()];
  [...hues.flatMap((hue) => [0, 1].map((strength) => contrast(ink(), shade(hue, strength)))),
   ...[...document.querySelectorAll("h1, dd, td, th, .faint, .link, #legend span")].map((found) =>
     contrast(getComputedStyle(found).color, paper))] }"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_readable_and_no_tip_is_stale(show, page, scheme):
    page.emulate(scheme=scheme)
    show(shop())
    assert (page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)") == (
        scheme == "light")
    assert min(page.evaluate(CONTRASTS)) >= 4.5  # level AA of WCAG

    page.hover(*page.box("walk")[1])
    assert page.is_shown("#tip")
    page.zoom("walk")
    assert not page.is_shown("#tip")


def test_colours_have_a_legend_in_words(show, page):
    show(shop().add(250, ["main", "cart.py!total"], second=3), options=["--unfold"])
    assert [page.colour(name) for name in ("serve", "read", "vfs_read", "total")] == ["green", "blue", "red", "yellow"]
    assert page.texts("#legend span") == ["Program 76.00%", ".py files 20.00%", "Kernel 4.00%", "Libraries"]
    page.press("c")
    assert page.texts("#legend span")[:3] == ["app 52.00%", "postgres 24.00%", "cart.py 20.00%"]
    assert page.colour("serve") != page.colour("sort")


def test_callers_callees_and_lines(show, page):
    show(shop(), options=["--lines"])
    page.choose("parse")
    assert page.table("callers") == {"serve": ["4.00 s", "80.00%"], "load": ["1.00 s", "20.00%"]}
    assert page.bounds("#callers")["top"] == page.bounds("#callees")["top"]
    page.choose("serve", "callers")
    assert page.table("callees") == {"parse": ["4.00 s", "88.89%"], "read": ["0.50 s", "11.11%"]}

    page.press("Escape")
    page.choose("walk")
    assert page.table("callees") == {"walk": ["1.50 s", "100.00%"], "(its own code)": ["1.50 s", "100.00%"]}
    assert page.table("lines") == {"app.c:10": ["1.50 s", "1.50 s"], "app.c:11": ["0 s", "1.50 s"],
                                   "app.c:12": ["0 s", "1.50 s"]}


def test_it_folds_as_text_does(show, page, binaries, path):
    profile = Synthetic().add(60, [*START_UP, "pack", "libz.so.1!deflate", "libz.so.1!libz.so.1+0x30"])
    profile.add(40, [*START_UP, "evaluate", "job.py!run", "evaluate", "job.py!step", "add"], process="python3", pid=7)
    show(profile)
    for options in ([], ["--unfold"]):
        text = binaries.run("report", "-i", path.with_name("0.cpuprof"), "--children", "--sort", "sym", *options).stdout
        assert set(page.table()) == {line.split()[-1] for line in text.splitlines() if re.match(r" *\d", line)}
        assert ("_start" in page.table()) == bool(options)
        page.press("u")
    assert {name: row[0] for name, row in page.table().items() if row[0] != "0.00%"} == {
        "deflate": "60.00%", "step": "40.00%"}

    show(profile, profile, options=["--unfold"])
    assert "_start" in page.table()
    show(profile, options=["--sym", "evaluate"])
    assert set(page.table()) == {"evaluate", "run", "step"}
    assert "needs --html" in binaries.run("dump", "--unfold", status=2).stderr


def test_dragging_narrows_to_a_spike_and_a_lane_to_its_thread(show, page):
    show(shop())
    assert page.lanes() == ["app", "app 100", "loader 101", "postgres"]
    page.select(0.75, 0.85)
    assert page.rows()[1:4] == [{"postgres": 100}, {"main": 100}, {"sort": 100}]
    assert list(page.table()) == ["sort", "main"] and "only for: 10:00:07.5" in page.text("#table-scope")

    page.press("Escape")
    page.click(*page.point("#lanes :nth-child(3)"))
    assert page.rows()[3] == {"load": 100} and "thread loader 101" in page.text("#scope")
    page.press("t")
    assert page.lanes() == ["app", "postgres"]


def test_kills_and_throttling_are_marked(page, binaries, path):
    profile, memory = shop(), Synthetic(detail=())
    for pid in (100, 101):
        profile.total(3, pid=pid, cgroup="/system.slice/api.service", limit_millicores=500, throttled_ns=SECOND // 5)
    for second, name in ((6, "hoarder"), (60, "later")):
        memory.add(2, ["main"], process=name, pid=second, event="oom-kill")
        for sample in memory.entries["samples"][-2:]:
            sample["kill"] = memory.row("kills", time_ns=(START + second) * SECOND, anon_bytes=3 << 30)
    saved = path.with_name("saved")
    saved.write_bytes(HEADER + profile.part() + part(MEMORY, msgpack.packb(memory.message())) + part(END))
    binaries.run("dump", "-i", saved, "-o", path, env={**os.environ, "TZ": "UTC"})
    page.open(path)

    assert page.texts("#marks-legend span") == ["10:00:06 hoarder (6) was killed for lack of memory",
                                                "api.service was throttled"]
    plot = page.bounds("#plot")
    for kind, across, words in [("kill", 0.6, "holding 3.0 GiB"),
                                ("throttled", 0.35, "for 40% of the time, by its CPU limit of 0.5 cores")]:
        mark = page.bounds(f"#marks .{kind}")
        assert mark["x"] + mark["width"] / 2 == pytest.approx(plot["x"] + across * plot["width"], abs=2)
        page.hover(*page.point("#plot", across))
        assert words in page.text("#tip")


def test_a_week_of_history(root, binaries, public, page, path):
    hour, daemon = 3600, Daemon(binaries, public, config="history-age = 30d\n")
    start = int(time.time()) // hour * hour - 169 * hour
    for i in {*range(168)} - {*range(20, 30)}:
        write_slice(daemon, i + 1, start + i * hour, {"steady": 2, **({"backup": 40} if i == 100 else {})},
                    level="1h", seconds=hour)
    with daemon:
        wait_until(lambda: daemon.call("status")["history"]["slices"], "history to be opened")
        daemon.run("dump", "--since", f"@{start}", "--until", f"@{start + 168 * hour}", "-o", path)
    page.open(path)
    assert page.lanes() == ["steady", "backup"] and "Steps of 1 h" in page.text("#timeline-hint")
    assert page.texts("#marks-legend span") == ["Not sampled"]
    page.select(99.5 / 168, 101.5 / 168)
    assert page.rows()[1] == {"backup": 87, "steady": 13}


def test_steps_grow_until_the_page_is_small(show, page, path):
    profile = many_stacks(500, depth=3)
    profile.header["detail"] = ["time"]
    profile.entries["samples"] = [{**sample, "time_ns": (START + second) * SECOND}
                                  for second in range(320) for sample in profile.entries["samples"]]
    profile.entries["spans"] = Synthetic(range(320)).entries["spans"]
    profile.header["end_ns"] = (START + 320) * SECOND
    show(profile)
    assert "Steps of 2 s" in page.text("#timeline-hint") and page.text("#summary").startswith("1,600 s of CPU time")
    assert path.stat().st_size < 3 << 20


@pytest.mark.parametrize("event, title, amount", [
    ("memory", "Resident memory", "1.00 MiB resident at 10:00:10"),
    ("heap-live", "Heap not freed", "1.00 MiB allocated and not freed at 10:00:10"),
    ("heap-allocated", "Heap allocated", "1.25 MiB allocated, 128 KiB/s on average")])
def test_memory_has_its_words_and_a_size_is_not_summed(page, binaries, path, event, title, amount):
    profile = Synthetic(detail=()).add(64, ["main", "early"], second=2, event=event)
    profile.add(256, ["main", "late"], second=9, event=event)
    for sample in profile.entries["samples"]:
        sample["time_ns"] -= sample["time_ns"] % SECOND
    saved = path.with_name("saved")
    saved.write_bytes(HEADER + part(MEMORY, msgpack.packb(profile.message())) * (event == "memory") + profile.part()
                      + part(END))
    binaries.run("dump", "-i", saved, "-e", event, "-o", path, env={**os.environ, "TZ": "UTC"})
    page.open(path)
    assert page.text("h1") == f"{title} on db1" and page.text("#summary").startswith(amount)
    page.select(0.05, 0.25)
    assert page.table()["early"][:2] == ["100.00%", "256 KiB"]
    page.select(0.05, 0.45)
    assert ("early" in page.table()) == (event == "heap-allocated"), "it was freed by then"


def test_a_second_of_record(daemon, programs, page, path):
    saved = path.with_name("saved")
    daemon.run("record", "-o", saved, programs("spin.c"), 0.5)
    daemon.binaries.run("dump", "-i", saved, "-o", path)
    page.open(path)
    assert "spin" in page.lanes() and re.search(r"Steps of \d+ ms", page.text("#timeline-hint"))
    assert "main" in page.table() and "spin 0.5" in page.text("#about")


def test_waits_have_their_words_and_rest_is_set_apart(daemon, programs, spawn, page, path):
    waiter = programs("waiter.c")
    spawn(["sh", "-c", "while sleep 0.1; do :; done"])
    daemon.run("offcpu", "-o", path, waiter, "convoy", 1)
    page.open(path)
    assert page.text("h1").startswith("Time asleep on ") and "CPU time" not in page.text("body")
    assert re.search(r"asleep, .* threads on average.* Left out are .* at rest", page.text("#summary"))
    assert not re.search("dash|bin/sleep", page.evaluate("document.querySelector('header').textContent"))
    assert page.colour("hog") == "blue" and page.table()["hog"][0] != "0.00%"
    assert page.table()["schedule"][0] == "0.00%" and "[at rest]" not in page.rows()[2]
    page.press("r")
    assert "[at rest]" in page.rows()[2]

    daemon.run("locks", "-o", path, waiter, "relay")
    page.open(path)
    assert page.text("h1").startswith("Time waiting for locks on ") and "waiting for locks," in page.text("#summary")
    assert any(name.startswith("[mutex") for name in page.rows()[2]) and page.table()["polite"][0] != "0.00%"


def test_names_stay_text(show, page):
    profile = Synthetic()
    profile.header["host"] = HOSTILE[0]
    for name in [*HOSTILE, b"\x1b\xff\xe2\x80\xae"]:
        profile.add(1, [name.encode() if isinstance(name, str) else name], process=HOSTILE[0])
    show(profile.total(1, cgroup=HOSTILE[1], throttled_ns=SECOND))

    assert set(page.table()) == {*HOSTILE, "\\x1b\ufffd\\u202e"}
    for name in HOSTILE:
        assert page.tip(name).splitlines()[0] == name
    page.zoom(HOSTILE[0])
    page.choose(HOSTILE[0])
    assert page.text("#chosen") == page.lanes()[0] == HOSTILE[0] and HOSTILE[1] in page.text("#marks-legend")
    assert page.evaluate("[document.images.length, document.scripts.length, document.title]") == [
        0, 2, f"CPU time on {HOSTILE[0]}"]


def test_no_samples(show, page):
    show(Synthetic())
    assert page.text("main") == "No samples." and "no sample matches" in page.text("#warnings")


def test_a_stack_deeper_than_a_canvas(show, page):
    show(Synthetic().add(1, ["main", *["recurse"] * 12000]))
    assert len(page.rows()) == 12003 and page.colour("main") == "green"


def test_the_work_of_a_view_goes_with_the_screen(show, page):
    show(many_stacks(100_000, depth=6))
    assert page.evaluate("stackCount") == 100_000
    assert page.evaluate("layout.rows.flat().length") < 5000 and len(page.table()) == 50


def version(**counts):
    profile = Synthetic().add(200, ["main", "index"], process="postgres", pid=200)
    for name, count in counts.items():
        profile.add(count, ["main", "serve", "handle", name])
    return profile


def test_a_diff_colours_only_what_is_significant(show, page):
    show(version(slower=200, faster=400, same=300, removed=100), version(slower=700, faster=190, same=280))
    for _ in ("upright", "inverted"):
        assert [page.colour(name) for name in ("slower", "faster", "same")] == ["red", "blue", "grey"]
        assert "0.200 cores \u2192 0.700 cores (+250.00%)" in page.tip("slower") and "within noise" in page.tip("same")
        page.press("i")

    assert "removed" not in page.rows()[4]
    page.click(*page.point("#before"))
    assert page.rows()[4]["removed"] == 8 and page.colour("removed") == "blue"


def test_a_diff_leads_with_its_culprit_and_has_a_row_for_each_program(show, page):
    show(version(slower=200, same=300), version(slower=700, same=310))
    assert list(page.table())[0] == "slower" and "slower explains +0.500 cores" in page.text("#summary")
    assert page.table()["handle"][:3] == ["", "", "+0.510 cores"], "a caller explains nothing"
    assert page.table("programs") == {"app": ["+0.510 cores", "0.500 cores", "1.01 cores"],
                                      "postgres": ["~ 0.000 cores", "0.200 cores", "0.200 cores"]}
    page.choose("postgres", "programs")
    assert set(page.table()) == {"main", "index"}
