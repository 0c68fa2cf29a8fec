"""A headless Chromium, driven through the DevTools protocol on its standard streams."""

import contextlib
import itertools
import json
import subprocess
from pathlib import Path
from typing import Any

from harness.proxy import private_environment
from harness.waiting import PATIENCE_S, wait_until

_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    # Its sandbox needs privileges that containers lack. It opens only the proxy's own page.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--hide-scrollbars",
    # It must reach nothing but the proxy.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_NO_DESKTOP = {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}


class Chromium:
    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        # The protocol runs on descriptors 3 and 4.
        launcher = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        self._process = cleanup.enter_context(
            subprocess.Popen(
                [*launcher, *_FLAGS, f"--user-data-dir={folder}", "about:blank"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=private_environment(folder) | _NO_DESKTOP,
            )
        )
        cleanup.callback(self._process.wait, PATIENCE_S)
        cleanup.callback(self._process.terminate)
        self._ids = itertools.count(1)
        self._input = b""
        self._session: dict[str, str] = {}
        self.events: list[dict[str, Any]] = []

        page = self.command("Target.createTarget", url="about:blank")
        self._session = self.command("Target.attachToTarget", flatten=True, **page)
        for domain in ("Log", "Network", "Runtime"):
            self.command(f"{domain}.enable")

    def command(self, method: str, **params: object) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while True:
            while b"\0" not in self._input:
                more = self._process.stdout.read(1 << 16)
                assert more, "Chromium has ended"
                self._input += more
            text, _, self._input = self._input.partition(b"\0")
            message = json.loads(text)
            if message.get("id") == request["id"]:
                assert "error" not in message, message
                return dict(message["result"])
            self.events.append(message)

    def heard(self, method: str) -> list[dict[str, Any]]:
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, script: str) -> Any:
        outcome = self.command("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    def wait_for_text(self, text: str) -> None:
        wait_until(
            lambda: text in (self.evaluate("document.body?.innerText") or ""),
            f"the page shows {text!r}",
        )

    def enter(self, selector: str, text: str) -> None:
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")
        self.command("Input.insertText", text=text)

    def click(self, label: str) -> None:
        """The first button that has it."""
        self.evaluate(
            "[...document.querySelectorAll('button')]"
            f".find((button) => button.textContent === {json.dumps(label)}).click()"
        )

    def prefer(self, scheme: str) -> None:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.command("Emulation.setEmulatedMedia", features=features)
