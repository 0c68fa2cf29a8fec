"""Runs clang-tidy, and clang-query for g++ 12's coroutine traps, on the sources that need it.

A pass is an empty file in the cache, named by a hash of the tool's version, its rules, the
compiler's flags, the source and the project's headers that it includes. The hash holds no absolute
path of the checkout, so a fresh clone finds the passes of every other.

Nearly all of a check's time goes on the libraries' headers, so the sources of a folder are checked
together, as one unit.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TRAPS = Path("scripts/lib/coroutine-traps.query")
CLANG_TIDY = ("clang-tidy-19", "--quiet", "--extra-arg=-Wno-unknown-warning-option")
CLANG_QUERY = ("clang-query-19", "--extra-arg=-w", "-f", str(TRAPS))
# clang-query exits with 0 after a match, and after a source that does not compile.
QUERY_FINDING = re.compile(r"^Match #|error: ", re.MULTILINE)
INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
BLAMED_FILE = re.compile(r"^(/[^:]+):\d+:\d+: (?:error|note: .* binds here)", re.MULTILINE)
NOT_COMPILED = {
    CLANG_TIDY: re.compile("clang-diagnostic-error"),
    CLANG_QUERY: re.compile("error: "),
}
BATCH_SIZE = 40
KEEP_UNUSED_PASS_S = 30 * 24 * 3600


@cache
def direct_includes(file: Path) -> list[Path]:
    names = [name.decode() for name in INCLUDE.findall(file.read_bytes())]
    candidates = [folder / name for name in names for folder in (file.parent, ROOT)]
    return [path.resolve() for path in candidates if path.is_file()]


def with_includes(source: Path) -> set[Path]:
    found: set[Path] = set()
    pending = [source]
    while pending:
        file = pending.pop()
        if file not in found:
            found.add(file)
            pending += direct_includes(file)
    return found


def configurations(files: set[Path]) -> set[Path]:
    candidates = {folder / ".clang-tidy" for file in files for folder in file.parents}
    return {path for path in candidates if path.is_relative_to(ROOT) and path.is_file()}


@cache
def tool_version(program: str) -> str:
    text = subprocess.check_output([program, "--version"], text=True)
    # The later lines name this machine's processor.
    return text.splitlines()[0]


@dataclass(frozen=True)
class Check:
    tool: tuple[str, ...]
    source: Path

    def fingerprint(self, command: str) -> str:
        files = with_includes(self.source)
        rules = configurations(files) if self.tool == CLANG_TIDY else {ROOT / TRAPS}
        contents = {
            str(file.relative_to(ROOT)): hashlib.sha256(file.read_bytes()).hexdigest()
            for file in files | rules
        }
        inputs = [tool_version(self.tool[0]), self.tool, command.replace(str(ROOT), "."), contents]
        return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Runner:
    build: Path
    records: dict[Check, Path]

    def passes(self, batch: list[Check]) -> bool:
        first, *others = batch
        includes = [f"--extra-arg=-include{check.source}" for check in others]
        command = [*first.tool, *includes, "-p", str(self.build), str(first.source)]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        output = result.stdout + result.stderr
        passed = result.returncode == 0 and not QUERY_FINDING.search(output)
        compiled = passed or not NOT_COMPILED[first.tool].search(output)
        if others and not compiled:
            # Two sources may just have private names in common.
            half = len(batch) // 2
            return all([self.passes(batch[:half]), self.passes(batch[half:])])

        blamed = {Path(name).resolve() for name in BLAMED_FILE.findall(output)}
        for check in batch:
            if passed or (compiled and blamed and blamed.isdisjoint(with_includes(check.source))):
                self.records[check].touch()
        if not passed:
            print(output, end="", flush=True)
        return passed


def in_batches(checks: list[Check]) -> list[list[Check]]:
    groups: dict[tuple[tuple[str, ...], Path], list[Check]] = {}
    for check in checks:
        # Each fuzzer is a program of its own.
        unit = check.source if check.source.parent.name == "fuzz" else check.source.parent
        groups.setdefault((check.tool, unit), []).append(check)
    return [
        group[start : start + BATCH_SIZE]
        for group in groups.values()
        for start in range(0, len(group), BATCH_SIZE)
    ]


def checks_of(source: Path) -> list[Check]:
    tools = [CLANG_TIDY, CLANG_QUERY] if b"co_await" in source.read_bytes() else [CLANG_TIDY]
    return [Check(tool, source) for tool in tools]


def compile_commands(build: Path) -> dict[Path, str]:
    entries = json.loads((build / "compile_commands.json").read_text())
    return {Path(entry["file"]).resolve(): entry["command"] for entry in entries}


def source_for(file: Path, sources: list[Path]) -> Path:
    """Returns the file itself or, for a header, a source that includes it."""
    for source in (file, file.with_suffix(".cc"), *sources):
        if source in sources and file in with_includes(source):
            return source
    sys.exit(f"{file.relative_to(ROOT)}: no target compiles or includes this file")


def drop_unused_passes(passes: Path) -> None:
    for record in passes.iterdir():
        if record.stat().st_mtime < time.time() - KEEP_UNUSED_PASS_S:
            record.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="holds compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="holds the passes")
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)

    commands = compile_commands(options.build)
    sources = {source_for(file.resolve(), sorted(commands)) for file in options.files}
    records = {
        check: options.cache / check.fingerprint(commands[source])
        for source in sorted(sources)
        for check in checks_of(source)
    }
    due = []
    for check, record in records.items():
        if record.exists():
            record.touch()
        else:
            due.append(check)
    drop_unused_passes(options.cache)

    print(f"{len(due)} of {len(records)} checks to run", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(Runner(options.build.resolve(), records).passes, in_batches(due)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
