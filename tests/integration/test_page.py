"""The flame graph page, in a real browser."""

import json

import pytest

from browser import Browser
from synthetic import Synthetic, many_stacks, shop

HOSTILE = ["</script><img src=x onerror=\"document.title='taken'\">", "<!--<script>", "{{script}}", "a&amp;b",
           "__proto__", "operator<<(std::map<int, T*>&)"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("chromium")) as running:
        yield running


@pytest.fixture
def show(binaries, browser, tmp_path):
    """Opens the page of one profile, or the diff of two. It must load nothing else, and raise no error."""
    page = tmp_path / "page.html"

    def open_page(*profiles):
        files = [profile.save(tmp_path / f"{i}.cpuprof") for i, profile in enumerate(profiles)]
        binaries.run(*(["diff"] if len(files) > 1 else ["dump", "-i"]), *files, "-o", page)
        browser.open(page)

    yield open_page
    assert browser.seen("Runtime.exceptionThrown") == []
    requests = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]


def rows(browser):
    """The boxes at each depth, as their names and percent of the width."""
    return [dict(row) for row in browser.evaluate(
        "view.rows.map(row => row.map(box => [nameOf(box.node), Math.round(100 * box.width / graph.clientWidth)]))")]


def box(browser, name):
    """A point in the first box with this name, clear of its label: on the canvas, and in the window."""
    return browser.evaluate(f"""{{
        const box = view.rows.flat().find(box => nameOf(box.node) === {json.dumps(name)});
        const x = box.x + box.width / 2, y = box.node.depth * ROW_HEIGHT + 1, bounds = canvas.getBoundingClientRect();
        [[x, y], [bounds.x + x, bounds.y + y + 8]] }}""")


def colour(browser, name):
    x, y = box(browser, name)[0]
    red, green, blue = browser.evaluate(f"[...canvas.getContext('2d').getImageData({x}, {y}, 1, 1).data]")[:3]
    if max(red, green, blue) - min(red, green, blue) < 25:
        return "grey"
    return "purple" if min(red, blue) > green + 40 else max((red, "red"), (green, "green"), (blue, "blue"))[1]


def tip(browser, name):
    browser.hover(*box(browser, name)[1])
    return browser.text("#tip")


def table(browser):
    return browser.evaluate("[...document.querySelectorAll('tbody tr')].map(r => [...r.cells].map(c => c.textContent))")


def test_widths_colours_and_descriptions(show, browser, binaries):
    show(shop())
    assert rows(browser)[:2] == [{"all": 100}, {"app": 70, "postgres": 30}]
    assert rows(browser)[2]["[incomplete]"] == 10
    assert (colour(browser, "serve"), colour(browser, "vfs_read")) == ("green", "red")
    assert "4.50 seconds, share 45.00%" in tip(browser, "serve")

    description = tip(browser, "vfs_read").splitlines()[-1]
    assert " ".join(description.split()[:4]) in binaries.run("dict", "show", "vfs_read").stdout
    assert len(description) > 20
    assert "db1" in browser.text("h1") and "1000 samples in 10.0 s" in browser.text("#about")


def test_zoom_and_invert(show, browser):
    show(shop())
    browser.click(*box(browser, "serve")[1])
    assert rows(browser)[3:5] == [{"serve": 100}, {"parse": 89, "read": 11}]
    browser.click(*browser.point("#reset"))
    assert rows(browser)[1] == {"app": 70, "postgres": 30}

    browser.click(*browser.point("#invert"))
    assert rows(browser)[1] == {"parse": 50, "sort": 20, "walk": 15, "postgres+0x7a0": 10, "vfs_read": 5}
    browser.click(*box(browser, "parse")[1])
    assert rows(browser)[2] == {"serve": 80, "load": 20}


def test_search_and_table(show, browser):
    show(shop())
    assert table(browser)[0][:5] == ["50.00%", "50.00%", "5.00", "parse", "app"]
    browser.click(*browser.point("th:nth-child(2)"))
    assert table(browser)[0][:4] == ["0.00%", "70.00%", "0.00", "main"]

    browser.press("/", *"WALK")
    assert browser.text("#matched") == "Matched: 15.00%"
    assert colour(browser, "walk") == "purple"
    assert [row[:4] for row in table(browser)] == [["15.00%", "15.00%", "1.50", "walk"]]
    browser.press(*"|^sort")
    assert browser.text("#matched") == "Matched: 35.00%"
    browser.press("(")
    assert browser.text("#matched") == "Matched: 0.00%"
    browser.press("Escape")
    assert colour(browser, "walk") == "green"


def test_names_stay_text(show, browser):
    profile = Synthetic()
    profile.header["host"] = HOSTILE[0]
    for name in [*HOSTILE, b"\x1b\xff\xe2\x80\xae"]:
        profile.add(1, [name.encode() if isinstance(name, str) else name], process=HOSTILE[0])
    show(profile)

    assert {row[3] for row in table(browser)} == {*HOSTILE, "\\x1b\ufffd\\u202e"}
    for name in HOSTILE:
        assert tip(browser, name).splitlines()[0] == name
    assert browser.evaluate("[document.images.length, document.scripts.length, document.title]") == [
        0, 2, f"CPU time on {HOSTILE[0]}"]


def test_no_samples(show, browser):
    show(Synthetic())
    assert "No samples" in browser.text("main") and "no sample matches" in browser.text("#warnings")


def test_a_stack_deeper_than_a_canvas(show, browser):
    show(Synthetic().add(1, ["main", *["recurse"] * 12000]))
    assert len(rows(browser)) == 12003
    assert colour(browser, "main") == "green"


def test_the_work_of_a_view_goes_with_the_screen(show, browser):
    show(many_stacks(100_000, depth=6))
    assert browser.evaluate("profile.stacks.length") == 100_000
    assert browser.evaluate("view.rows.flat().length") < 5000
    assert len(table(browser)) == 100


def test_diff_is_red_and_blue(show, browser):
    def version(**counts):
        profile = Synthetic()
        for name, count in counts.items():
            profile.add(count, ["main", name])
        return profile

    show(version(slower=200, faster=400, same=300, removed=100), version(slower=500, faster=190, same=310))
    assert [colour(browser, name) for name in ("slower", "faster", "same")] == ["red", "blue", "grey"]
    assert "0.200 \u2192 0.500 cores (+150.00%)" in tip(browser, "slower")
    assert "within noise" in tip(browser, "same")
    assert table(browser)[0][:5] == ["+0.300", "0.200", "0.500", "+0.300", "slower"]

    assert "removed" not in rows(browser)[2]
    browser.click(*browser.point("#before"))
    assert rows(browser)[2]["removed"] == 10 and colour(browser, "removed") == "blue"
