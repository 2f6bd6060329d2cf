"""Makes the pictures in docs/screenshots again: sudo /usr/bin/python3 docs/screenshots.py build [viewer | page]

The viewer runs in tmux, narrowed to a load that this script starts, and each screen is saved as SVG. The page of
`dump --html` is saved as PNG.
"""

import html
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Optional

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from harness import Binaries, Daemon  # noqa: E402
from page_reader import Page  # noqa: E402
from terminal import Terminal  # noqa: E402

Cell = tuple[str, Optional[int], frozenset[int]]

WIDTH, HEIGHT, SECONDS = 120, 34, 30
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8, 17, 8
BACKGROUND, FOREGROUND = "#16181d", "#d8dadf"
BOLD, UNDERLINE, REVERSE = 1, 4, 7
BLOCKS = " ▁▂▃▄▅▆▇█"
SHADES = {"▓": 0.8, "░": 0.3}

LOAD = """
sql='with recursive n(i) as (select 1 union all select i + 1 from n limit 300000)
     select count(distinct hex(randomblob(4))) from n'
while :; do sqlite3 :memory: "$sql"; sleep 0.5; done &
while :; do printf '#include <map>\nstd::map<int, int> m{{1, 2}};' | g++ -O2 -x c++ -S -o - -; sleep 2; done &
while :; do find /usr -size +1k; sleep 2; done &
while :; do dd if=/dev/urandom bs=4k count=20k | cat; sleep 2; done &
wait
"""

# A steady service, a database, and a job that comes and goes.
PAGE_LOAD = """
cat >shop.py <<'END'
import hashlib, json, re, time, zlib
def parse_order(text): return json.loads(text)
def check_address(order): return [re.fullmatch(r"(\\w+ )+\\d+", item["to"]) for item in order]
def price(item):
    cents = item["cents"]
    for rate in range(30): cents += cents * rate // 1000
    return cents
def total_price(order): return sum(map(price, order))
def render_receipt(order): return "".join(f"<li>{item}</li>" for item in order).encode()
def sign(receipt): return hashlib.pbkdf2_hmac("sha256", receipt, b"salt", 400)
def checkout(order): return check_address(order), total_price(order)
def respond(receipt): return sign(receipt), zlib.compress(receipt)
def handle_request(text): return checkout(order := parse_order(text)), respond(render_receipt(order))
def serve(text):
    while True:
        for _ in range(20): handle_request(text)
        time.sleep(0.04)
serve(json.dumps([{"to": f"Long Lane {i}", "cents": i * i} for i in range(400)]))
END
/usr/bin/python3 shop.py &
sql='with recursive n(i) as (select 1 union all select i + 1 from n limit 200000)
     select count(distinct hex(randomblob(4))) from n'
while :; do sqlite3 :memory: "$sql"; sleep 1; done &
sleep 12; timeout 4 dd if=/dev/urandom of=/dev/null
wait
"""
PAGE_SECONDS = 20


def colour_code(colour: Optional[int]) -> str:
    if colour is None:
        return FOREGROUND
    if colour < 8:
        return ("#000000", "#cd3131", "#0dbc79", "#e5e510", "#2472c8", "#bc3fbc", "#11a8cd", "#e5e5e5")[colour]
    if colour >= 232:
        return "#" + f"{8 + 10 * (colour - 232):02x}" * 3
    levels = ((colour - 16) // 36, (colour - 16) // 6 % 6, (colour - 16) % 6)
    return "#" + "".join(f"{level and 55 + 40 * level:02x}" for level in levels)


def draw_run(x: int, y: int, text: str, colour: Optional[int], attributes: frozenset[int]) -> str:
    """Blocks become rectangles, as fonts leave gaps between them."""
    ink, width = colour_code(colour), len(text) * CELL_WIDTH

    def rectangle(top: float, height: float, more: str = "") -> str:
        return f'<rect x="{x}" y="{y + top:g}" width="{width}" height="{height:g}" fill="{ink}"{more}/>'

    shapes = rectangle(CELL_HEIGHT - 1, 1) if UNDERLINE in attributes else ""
    if REVERSE in attributes:
        shapes, ink = rectangle(0, CELL_HEIGHT - 1), BACKGROUND
    if text[0] in SHADES:
        return shapes + rectangle(1, CELL_HEIGHT - 2, f' opacity="{SHADES[text[0]]}"')
    if text[0] in BLOCKS[1:]:
        height = (CELL_HEIGHT - 2) * BLOCKS.index(text[0]) / 8
        return shapes + rectangle(CELL_HEIGHT - 1 - height, height)
    if not (words := text.strip()):
        return shapes
    x += (len(text) - len(text.lstrip())) * CELL_WIDTH
    weight = ' font-weight="bold"' if BOLD in attributes else ""
    return (f'{shapes}<text x="{x}" y="{y + CELL_HEIGHT - 5}" textLength="{len(words) * CELL_WIDTH}" fill="{ink}"'
            f'{weight}>{html.escape(words).replace(" ", chr(0xa0))}</text>')


def to_svg(lines: list[list[Cell]], columns: int) -> str:
    width, height = columns * CELL_WIDTH + 2 * MARGIN, len(lines) * CELL_HEIGHT + 2 * MARGIN
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
             ' font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="13">',
             f'<rect width="100%" height="100%" rx="6" fill="{BACKGROUND}"/>']
    for row, cells in enumerate(lines):
        column, shapes = 0, ""
        for style, run in itertools.groupby(cells, lambda c: (c[1], c[2], c[0] in [*BLOCKS[1:], *SHADES] and c[0])):
            text = "".join(cell[0] for cell in run)
            shapes += draw_run(MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT, text, *style[:2])
            column += len(text)
        parts.append(shapes)
    return "\n".join([*parts, "</svg>\n"])


def photograph(daemon: Daemon, pid: int, folder: Path) -> None:
    argv = [daemon.binaries.client, "--socket", daemon.socket, "top", "--tree", pid]
    views = {"threads": (["1", "g", "g"], "Program"), "symbols": (["2"], "Self%"), "kernel": (["3"], "What it does"),
             "stacks": (["4"], "its callers"), "flame": (["5", "Down"], "▏all")}
    with Terminal(argv, WIDTH, HEIGHT) as terminal:
        terminal.wait("sqlite3")
        for name, (keys, sign) in views.items():
            terminal.press(*keys)
            terminal.wait(sign)
            time.sleep(0.2)
            (folder / f"{name}.svg").write_text(to_svg(terminal.cells(), WIDTH))


def photograph_page(daemon: Daemon, pid: int, folder: Path) -> None:
    path = daemon.folder / "page.html"

    daemon.run("dump", "--tree", pid, "--last", f"{PAGE_SECONDS}s", "-o", path)
    with Page(daemon.folder / "chromium") as page:
        page.emulate(1200, 760, scale=1.5)
        page.call("Emulation.setScrollbarsHidden", hidden=True)
        page.open(path)
        page.screenshot(folder / "page.png")


def main() -> None:
    build, folder = Path(sys.argv[1]).resolve(), Path(__file__).parent / "screenshots"
    binaries = Binaries(daemon=build / "daemon/cpuprofd", client=build / "client/cpuprof")
    renamed = ["unshare", "--uts", "sh", "-c", 'hostname demo && exec "$@"', "sh"]
    scenes = {"viewer": (LOAD, SECONDS, photograph), "page": (PAGE_LOAD, PAGE_SECONDS, photograph_page)}

    folder.mkdir(exist_ok=True)
    for script, seconds, take in (scenes[name] for name in sys.argv[2:] or scenes):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, \
                Daemon(binaries, scratch, "--history", "no", "--window", SECONDS, prefix=renamed) as daemon:
            load = subprocess.Popen(["bash", "-s"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                                    stderr=subprocess.DEVNULL, cwd=scratch, start_new_session=True)
            try:
                load.stdin.write(script.encode())
                load.stdin.close()
                time.sleep(seconds)
                take(daemon, load.pid, folder)
            finally:
                os.killpg(load.pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
