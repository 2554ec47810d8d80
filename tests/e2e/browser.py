"""Headless Chromium, driven as a user would drive it: by real clicks and key presses.

It speaks the DevTools protocol over --remote-debugging-pipe: JSON messages, each ended by a NUL,
read from descriptor 3 and written to descriptor 4. No port is opened, and no name resolves.
"""
import base64
import fcntl
import json
import os
import pathlib
import select
import shutil
import signal
import tempfile
import time
import unittest

PROGRAM = shutil.which("chromium")
PATIENCE = 120  # seconds

FLAGS = """--headless --remote-debugging-pipe --no-sandbox --no-zygote --disable-gpu --no-first-run
    --disable-background-networking --disable-component-update --disable-sync --disable-extensions
    --disable-default-apps --disable-domain-reliability --disable-breakpad --no-pings
    --disable-dev-shm-usage --disable-smooth-scrolling --hide-scrollbars --no-proxy-server
    --password-store=basic --lang=en-US --force-color-profile=srgb
    --disable-features=Translate,OptimizationHints,MediaRouter,NetworkTimeServiceQuerying
    """.split() + ["--host-resolver-rules=MAP * ~NOTFOUND", "about:blank"]

KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "PageUp": 33,
             "PageDown": 34, "End": 35, "Home": 36, "ArrowLeft": 37, "ArrowUp": 38,
             "ArrowRight": 39, "ArrowDown": 40}
MODIFIERS = {"Alt": 1, "Control": 2, "Shift": 8}

# The first visible element that matches a selector and holds a text.
FIND = """(selector, text) => [...document.querySelectorAll(selector)].find(
    (e) => e.getClientRects().length && e.textContent.includes(text))"""

needs_browser = unittest.skipUnless(PROGRAM, "needs chromium")


class Browser:
    """One window. Errors, warnings and requests of the page gather in self.complaints."""

    def __init__(self, flags=()):
        self.complaints = []
        self._home = tempfile.mkdtemp(prefix="opscope-browser-")
        self._buffer, self._serial, self._session, self._url = b"", 0, None, None
        self._spawn(flags)
        target = self.send("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.send("Target.attachToTarget", targetId=target,
                                  flatten=True)["sessionId"]
        for domain in "Page", "Runtime", "Log", "Network":
            self.send(f"{domain}.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1280, 800)

    def _spawn(self, flags):
        (commands, self._to), (self._from, replies) = os.pipe(), os.pipe()
        # Above 4, so that moving one into place cannot overwrite the other.
        theirs = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 5) for fd in (commands, replies)]
        self._pid = os.posix_spawn(
            PROGRAM, [PROGRAM, f"--user-data-dir={self._home}", *flags, *FLAGS],
            {"PATH": os.environ["PATH"], "HOME": self._home, "TMPDIR": self._home, "TZ": "UTC"},
            setpgroup=0, file_actions=[
                (os.POSIX_SPAWN_DUP2, theirs[0], 3), (os.POSIX_SPAWN_DUP2, theirs[1], 4),
                (os.POSIX_SPAWN_OPEN, 1, f"{self._home}/log", os.O_WRONLY | os.O_CREAT, 0o600),
                (os.POSIX_SPAWN_DUP2, 1, 2)])
        for fd in commands, replies, *theirs:
            os.close(fd)

    def close(self):
        os.killpg(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        os.close(self._to)
        os.close(self._from)
        shutil.rmtree(self._home, ignore_errors=True)

    def _receive(self):
        while b"\0" not in self._buffer:
            ready = select.select([self._from], [], [], PATIENCE)[0]
            if not (more := ready and os.read(self._from, 1 << 20)):
                log = pathlib.Path(self._home, "log").read_text(errors="replace")
                raise AssertionError(f"Chromium does not answer\n{log[-2000:]}")
            self._buffer += more
        message, _, self._buffer = self._buffer.partition(b"\0")
        return json.loads(message)

    def _notice(self, method, event):
        if method == "Network.requestWillBeSent":
            url = event["request"]["url"]
            if url != self._url and not url.startswith("data:"):
                self.complaints.append(f"request for {url}")
        elif method == "Log.entryAdded":
            if event["entry"]["level"] in ("warning", "error"):
                self.complaints.append(event["entry"]["text"])
        elif method in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled",
                        "Page.javascriptDialogOpening"):
            self.complaints.append(json.dumps(event)[:1000])

    def send(self, method, **params):
        self._serial += 1
        message = {"id": self._serial, "method": method, "params": params}
        if self._session and not method.startswith("SystemInfo."):
            message["sessionId"] = self._session
        os.write(self._to, json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._serial:
            self._notice(reply.get("method"), reply.get("params"))
        assert "error" not in reply, f"{method}: {reply['error']}"
        return reply["result"]

    def eval(self, expression):
        """The value of a JavaScript expression, or of the promise that it gives."""
        reply = self.send("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, f"{expression}: {reply['result']}"
        return reply["result"].get("value")

    def wait(self, expression):
        """Waits until an expression is true, and gives its value."""
        deadline = time.monotonic() + PATIENCE
        while not (value := self.eval(expression)):
            assert not self.complaints, self.complaints
            assert time.monotonic() < deadline, f"gave up waiting for {expression}"
            time.sleep(0.01)
        return value

    def open(self, path, fragment=""):
        """Loads a page afresh, and waits until it is drawn."""
        url = pathlib.Path(path).resolve().as_uri()
        if url == self._url:  # or else only the fragment would change
            self.send("Page.navigate", url="about:blank")
        self._url = url
        self.send("Page.navigate", url=url + (fragment and "#" + fragment))
        self.wait(f"location.href.startsWith({json.dumps(url)}) && "
                  "document.readyState == 'complete' && !document.querySelector('[aria-busy]')")

    def back(self):
        self.eval("new Promise((done) => { addEventListener('popstate', () => done(), "
                  "{once: true}); history.back(); })")

    def settle(self):
        """Waits for what the page has put off until its next frame."""
        self.eval("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def resize(self, width, height, scale=1):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=scale, mobile=False)

    def prefer(self, scheme):
        """Sets the system's colour scheme: "light" or "dark"."""
        self.send("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def texts(self, selector):
        """The text of each visible element that matches, as it is shown."""
        return self.eval(f"[...document.querySelectorAll({json.dumps(selector)})]"
                         ".filter((e) => e.getClientRects().length).map((e) => e.innerText)")

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def box(self, selector, text=""):
        """Scrolls an element into view. Gives its left, top, width and height."""
        box = self.eval(f"""(() => {{
            const e = ({FIND})({json.dumps(selector)}, {json.dumps(text)});
            e?.scrollIntoView({{block: "nearest", inline: "nearest"}});
            const r = e?.getClientRects()[0];
            return r && [r.left, r.top, r.width, r.height]; }})()""")
        assert box, f"the page shows no {selector} with {text!r}"
        return box

    def mouse(self, kind, x, y, **more):
        self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, **more)

    def hover(self, x, y):
        self.mouse("mouseMoved", x, y)

    def click_at(self, x, y):
        for kind in "mousePressed", "mouseReleased":
            self.mouse(kind, x, y, button="left", clickCount=1)

    def click(self, selector, text=""):
        left, top, width, height = self.box(selector, text)
        self.click_at(left + width / 2, top + height / 2)

    def drag(self, start, end):
        self.mouse("mousePressed", *start, button="left", clickCount=1)
        self.mouse("mouseMoved", *end, button="left", buttons=1)
        self.mouse("mouseReleased", *end, button="left", clickCount=1)

    def press(self, *keys):
        """Presses keys such as "a", "Enter" and "Shift+Tab"."""
        for chord in keys:
            *held, key = chord.split("+") if len(chord) > 1 else [chord]
            event = {"key": key, "modifiers": sum(MODIFIERS[name] for name in held),
                     "windowsVirtualKeyCode": KEY_CODES.get(key, ord(key[0].upper())
                                                            if key.isalnum() else 0)}
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            self.send("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.send("Input.dispatchKeyEvent", type="keyUp", **event)

    def type(self, text):
        self.send("Input.insertText", text=text)

    def cpu_time(self):
        """The seconds that all of the browser's processes have used."""
        return sum(each["cpuTime"] for each in self.send("SystemInfo.getProcessInfo")["processInfo"])

    def screenshot(self, path):
        self.settle()
        pathlib.Path(path).write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))


@needs_browser
class InBrowser(unittest.TestCase):
    """Gives self.page, which the tests of a file share. A complaint fails the test."""

    page = None

    def setUp(self):
        super().setUp()
        if not InBrowser.page:
            InBrowser.page = Browser()
            unittest.addModuleCleanup(self._close)
        self.page.complaints.clear()
        self.page.resize(1280, 800)
        self.page.prefer("light")

    def tearDown(self):
        self.page.eval("0")  # takes in the events that are under way
        self.assertEqual(self.page.complaints, [])
        super().tearDown()

    @staticmethod
    def _close():
        InBrowser.page.close()
        InBrowser.page = None
