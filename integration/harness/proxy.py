"""The binary under test, run as a user would run it."""

import json
import os
import re
import signal
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from harness.sanitizers import sanitizer_of
from harness.target import CLIENT_TIMEOUT_S, Target, clean_environment
from harness.topology import TOPOLOGY, Topology
from harness.waiting import PATIENCE_S, wait_until

Setting = str | int | float | bool | Path

_LISTENING = re.compile(
    r"listening on (?:\[(\S+)\]:(\d+)|([^\s:]+):(\d+)|(\S+)/\.s\.PGSQL\.(\d+)).*\n"
)
_RELOADED = re.compile(r"configuration reloaded|reload failed.*")


def binary() -> Path:
    built = Path(__file__).resolve().parents[2] / "build/release/pgtether"
    path = Path(os.environ.get("PGTETHER_TEST_BINARY", built)).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"build {path}, or name another in PGTETHER_TEST_BINARY")
    return path


def flags(settings: Mapping[str, Setting]) -> list[str]:
    """{"max_rows": 10} gives --max-rows 10, and True gives the bare flag."""
    arguments = []
    for key, value in settings.items():
        arguments.append("--" + key.replace("_", "-"))
        if value is not True:
            arguments.append(str(value))
    return arguments


def as_yaml(**keys: object) -> str:
    """The text of a configuration file. Each value is written as JSON, which YAML includes."""
    return "".join(f"{key}: {json.dumps(value, default=str)}\n" for key, value in keys.items())


def private_environment(folder: Path) -> dict[str, str]:
    variables = {"HOME": str(folder), "XDG_STATE_HOME": str(folder / "state")}
    if TOPOLOGY is Topology.POOLED_SERVER:
        variables["PGTETHER_UPSTREAM_POOLING"] = "session"
    return clean_environment() | variables


def default_settings(folder: Path, config: str | None, **wanted: Setting) -> dict[str, Setting]:
    """Writes `config` to its file. Returns the flag for that, and what it leaves unset."""
    if sanitizer_of(binary()) == "tsan":
        wanted["workers"] = 3
    given = re.findall(r"^(\w+):", (config or "").replace("profiles:", "upstream:"), re.MULTILINE)
    defaults = {key: value for key, value in wanted.items() if key not in given}
    if config is not None:
        (folder / "pgtether.yaml").write_text(config)
        defaults["config"] = folder / "pgtether.yaml"
    return defaults


def peak_memory(pid: int) -> int:
    """The most bytes that were ever resident."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def assert_memory_below(used: int, allowed: int) -> None:
    """A sanitizer's shadow and quarantine dwarf any allowance, so there this only warns."""
    if sanitizer_of(binary()):
        warnings.warn("memory is not checked under a sanitizer", stacklevel=2)
    else:
        assert used < allowed


@dataclass(frozen=True)
class Proxy(Target):
    process: subprocess.Popen[bytes]
    # Holds its log, its state, and its configuration file as pgtether.yaml if it has one.
    folder: Path

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def log_lines(self, containing: str) -> list[str]:
        return [line for line in self.log.splitlines() if containing in line]

    def wait_for_log(self, text: str) -> None:
        wait_until(lambda: text in self.log, f"the proxy logs {text!r}")

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def reload(self, config: str | None = None) -> None:
        """Replaces the configuration file, and returns once the proxy has taken it."""
        assert self.try_reload(config) == "configuration reloaded"

    def try_reload(self, config: str | None = None) -> str:
        """Returns what the log says of the outcome."""
        if config is not None:
            (self.folder / "pgtether.yaml").write_text(config)
        earlier = len(_RELOADED.findall(self.log))
        self.signal(signal.SIGHUP)
        wait_until(lambda: len(_RELOADED.findall(self.log)) > earlier, "the proxy has reloaded")
        return str(_RELOADED.findall(self.log)[-1])

    def open_descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.pid}/fd").iterdir()))

    def peak_memory(self) -> int:
        return peak_memory(self.pid)


class Serve(Protocol):
    """The `serve` fixture. Keywords are settings, passed as flags; `config` is YAML text."""

    def __call__(
        self, upstream: Target | None = None, config: str | None = None, **settings: Setting
    ) -> Proxy: ...


def start_proxy(
    upstream: Target,
    folder: Path,
    settings: Mapping[str, Setting],
    config: str | None = None,
    variables: Mapping[str, str] | None = None,
    launcher: Sequence[str] = (),
) -> Proxy:
    """Runs `pgtether serve` until the test ends. Clients log in as they would to `upstream`.

    --upstream and --listen are supplied unless `config` has them. The proxy's own URL for the
    server has no credentials, so a test of a profile's credentials gives one in `config`.
    """
    defaults = default_settings(folder, config, upstream=upstream.bare_url, listen="127.0.0.1:0")
    log = folder / "log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*launcher, str(binary()), "serve", *flags({**defaults, **settings})],
            cwd=folder,
            env=private_environment(folder) | dict(variables or {}),
            stdin=subprocess.DEVNULL,
            stderr=output,
        )
    upstream.cleanup.callback(stop_proxy, process, log)

    wait_until(
        lambda: _LISTENING.search(log.read_text()) or process.poll() is not None,
        "the proxy listens",
    )
    listening = _LISTENING.search(log.read_text())
    assert listening, f"the proxy did not start:\n{log.read_text()}"
    host, port = (group for group in listening.groups() if group)
    return Proxy(
        host,
        int(port),
        upstream.role,
        upstream.database,
        upstream.programs,
        upstream.cleanup,
        process,
        folder,
        pooler=upstream.pooler,
    )


def stop_proxy(process: subprocess.Popen[bytes], log: Path) -> None:
    # A test that ends the proxy itself has waited for it, and judges the exit status itself.
    ended_by_test = process.returncode is not None
    crashed = not ended_by_test and process.poll() is not None
    process.send_signal(signal.SIGTERM)
    try:
        process.wait(PATIENCE_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    # pytest shows this with a test that failed.
    print(log.read_text(errors="replace")[-20_000:])
    assert not crashed, f"the proxy ended by itself with status {process.returncode}"
    assert ended_by_test or process.returncode == 0, f"SIGTERM gave status {process.returncode}"


def run_pgtether(
    folder: Path, *arguments: str | Path, stdin: str = "", **variables: str
) -> subprocess.CompletedProcess[str]:
    """Runs a subcommand to its end, with `folder` as its working folder and its home."""
    return subprocess.run(
        [binary(), *arguments],
        input=stdin,
        cwd=folder,
        env=private_environment(folder) | variables,
        capture_output=True,
        text=True,
        timeout=CLIENT_TIMEOUT_S,
        check=False,
    )
