"""The page of `dump --html`, as a reader sees and handles it."""

import json

from browser import Browser


class Page(Browser):
    def rows(self):
        """The boxes at each depth, as their names and percent of the width."""
        return [dict(row) for row in self.evaluate(
            "layout.rows.map(row => row.map(box => [box.node.name, Math.round(100 * box.width / graph.clientWidth)]))")]

    def box(self, name):
        """A point in the first box with this name, clear of its label: on the canvas, and in the window."""
        return self.evaluate(f"""{{
            const box = layout.rows.flat().find(box => box.node.name === {json.dumps(name)});
            const x = box.x + box.width / 2, y = box.node.depth * ROW_HEIGHT + 17 - graph.scrollTop;
            const bounds = canvas.getBoundingClientRect();
            [[x, y], [bounds.x + x, bounds.y + y - 8]] }}""")

    def zoom(self, name):
        self.click(*self.box(name)[1])

    def colour(self, name):
        self.evaluate("new Promise(requestAnimationFrame)")  # after a scroll, the canvas is drawn with the next frame
        x, y = self.box(name)[0]
        red, green, blue = self.evaluate(f"[...canvas.getContext('2d').getImageData({x}, {y}, 1, 1).data]")[:3]
        if max(red, green, blue) - min(red, green, blue) < 16:
            return "grey"
        if min(red, blue) > green + 40:
            return "purple"
        if min(red, green) > blue + 40:
            return "yellow"
        return max((red, "red"), (green, "green"), (blue, "blue"))[1]

    def tip(self, name):
        self.hover(*self.box(name)[1])
        return self.text("#tip")

    def is_shown(self, selector):
        return self.bounds(selector)["height"] > 0

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map(found => found.innerText)")

    def table(self, name="functions"):
        """The cells that are shown, by their row's first."""
        return {row[0]: row[1:] for row in self.evaluate(
            f"""[...document.querySelectorAll('#{name} tbody tr')].map(row =>
                [...row.cells].filter(cell => cell.offsetWidth).map(cell => cell.textContent))""")}

    def choose(self, name, table="functions"):
        self.click(*self.point(f"#{table} tbody tr:nth-child({list(self.table(table)).index(name) + 1}) td"))

    def lanes(self):
        return self.texts("#lanes button > :first-child")

    def select(self, start, end):
        """Drags over the timeline, between fractions of its width."""
        self.drag(self.point("#plot", start), self.point("#plot", end))

    def search(self, text):
        self.press("/", text[0])
        self.call("Input.insertText", text=text[1:])
        return self.text("#matched")

    def focused(self):
        return self.evaluate("document.activeElement.textContent").split(";")[0]

    def back(self):
        self.evaluate("new Promise(done => { onpopstate = () => done(); history.back() })")
