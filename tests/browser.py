"""Headless Chromium, driven through its DevTools pipe with real mouse and key events. It can reach no network."""

import base64
import json
import os
import select
import subprocess

from harness import PATIENCE_SECONDS, wait_until

FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1280,900", "--remote-debugging-pipe"]
# Of the keys that the browser itself acts on.
KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13}


class Browser:
    def __init__(self, folder):
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", *FLAGS,
             f"--user-data-dir={folder}"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0)
        self.unread, self.events, self.last_id, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.process:
            self.process.terminate()

    def call(self, method, **params):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self.last_id:
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], "Chromium does not answer"
            data = os.read(self.process.stdout.fileno(), 1 << 20)
            assert data, "Chromium has ended"
            self.unread += data
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def seen(self, method):
        """The parameters of these events, since the page was opened."""
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, fragment=""):
        """Loads the page afresh, even if only the fragment differs."""
        for url in ("about:blank", path.as_uri() + fragment):
            self.events.clear()
            self.call("Page.navigate", url=url)
            wait_until(lambda: self.call("Browser.getVersion") and self.seen("Page.loadEventFired")
                       and self.evaluate("location.href") == url, "the page to load")

    def emulate(self, width=1280, height=900, scheme="light", scale=1):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale,
                  mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).innerText")

    def hover(self, x, y):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    def drag(self, start, end):
        for kind, (x, y) in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1,
                      buttons=int(kind != "mouseReleased"))

    def click(self, x, y):
        self.drag((x, y), (x, y))

    def bounds(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def point(self, selector, across=0.5):
        """In the element, which is first scrolled into view."""
        self.evaluate(f"document.querySelector({selector!r}).scrollIntoView({{ block: 'nearest' }})")
        box = self.bounds(selector)
        return box["x"] + box["width"] * across, box["y"] + box["height"] / 2

    def press(self, *keys, shift=False):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=KEY_CODES.get(key, 0),
                      text="\r" if key == "Enter" else key if len(key) == 1 else "", modifiers=8 * shift)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
