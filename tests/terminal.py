"""A real terminal for the viewer: a shell in a tmux server of its own."""

import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE_SECONDS, wait_until

SGR = re.compile(r"\x1b\[([0-9;:]*)m")


def styled_cells(capture):
    """For each line of `capture -e`, a list of (character, colour or None, the set of attribute codes)."""
    colour, attributes = None, set()
    for line in capture.splitlines():
        cells = []
        for position, part in enumerate(SGR.split(line)):
            if position % 2 == 0:
                cells += [(character, colour, frozenset(attributes)) for character in part]
                continue
            codes = [int(code or 0) for code in re.split("[;:]", part)]
            while codes:
                code = codes.pop(0)
                if code == 0:
                    colour, attributes = None, set()
                elif code == 38:
                    colour, codes = codes[1], codes[2:]
                elif 30 <= code <= 39:
                    colour = None if code == 39 else code - 30
                elif code < 10:
                    attributes.add(code)
        yield cells


class Terminal:
    """Runs `argv` at a shell's prompt. When it ends, the shell prints "status=N"."""

    def __init__(self, argv, width=120, height=40, env=None, uid=None):
        self.folder = tempfile.TemporaryDirectory(prefix="cpuprof-tmux-")
        self.log = Path(self.folder.name) / "stderr"
        settings = Path(self.folder.name) / "conf"
        settings.write_text("set -g status off\nset -g escape-time 0\nset -g default-terminal tmux-256color\n")
        env = {"LC_ALL": "C.UTF-8", "NO_COLOR": "", "CPUPROF_DICTIONARY": "/nonexistent", **(env or {})}
        user = [] if uid is None else ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        command = ["env", *(f"{name}={value}" for name, value in env.items()), *user, *map(str, argv)]
        self.tmux("-f", settings, "new-session", "-d", "-x", width, "-y", height,
                  "env", "PS1=$ ", "HISTFILE=", "bash", "--norc", "--noediting")
        self.shell = int(self.show("pane_pid"))
        self.type(f"clear; {shlex.join(command)} 2>{self.log}; echo status=$?\n")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.tmux("kill-server")
        self.folder.cleanup()

    def tmux(self, *args):
        return subprocess.run(["tmux", "-u", "-S", f"{self.folder.name}/socket", *map(str, args)], check=True,
                              env={**os.environ, "LC_ALL": "C.UTF-8"}, stdout=subprocess.PIPE, encoding="utf-8",
                              timeout=PATIENCE_SECONDS).stdout

    def show(self, variable):
        return self.tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def pid(self):
        """Of the program, while it runs."""
        return int(Path(f"/proc/{self.shell}/task/{self.shell}/children").read_text())

    def press(self, *keys):
        """By tmux's names: Enter, F5, q. Escape and a key straight after it could be read as one, so wait between."""
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def click(self, x, y, button=0):
        self.type(f"\x1b[<{button};{x + 1};{y + 1}M\x1b[<{button};{x + 1};{y + 1}m")

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def text(self):
        return self.tmux("capture-pane", "-p")

    def cells(self):
        return list(styled_cells(self.tmux("capture-pane", "-p", "-e", "-N")))

    def cursor_row(self):
        """The text of the highlighted row of a table; the titles above it are highlighted too."""
        rows = ["".join(cell[0] for cell in line) for line in self.cells()
                if line and 7 in line[0][2] and 7 in line[-1][2]]
        return rows[-1] if rows else ""

    def wait_for(self, condition, what):
        try:
            return wait_until(condition, what)
        except AssertionError as failure:
            raise AssertionError(f"{failure}:\n{self.text()}{self.log.read_text()}") from None

    def wait(self, *patterns, absent=None):
        """Returns the screen once it matches all the regular expressions, and not `absent`."""
        def matching():
            screen = self.text()
            found = all(re.search(pattern, screen, re.M) for pattern in patterns)
            return found and not (absent and re.search(absent, screen, re.M)) and screen

        return self.wait_for(matching, f"{patterns} without {absent}")

    def quit(self):
        """The program must end well, with nothing from a sanitizer."""
        self.press("F10")
        screen = self.wait(r"status=\d+$")
        assert re.search("status=0$", screen, re.M) and not self.log.read_text(), screen + self.log.read_text()
