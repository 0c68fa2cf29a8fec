"""What changes when the binary under test was built with a sanitizer."""

import functools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=1:detect_stack_use_after_return=1:strict_init_order=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": f"second_deadlock_stack=1:suppressions={Path(__file__).with_name('tsan.supp')}",
}


@functools.cache
def sanitizer_of(program: Path) -> str | None:
    """Its preset's name."""
    image = program.read_bytes()
    return next((name for name in ("asan", "tsan") if f"__{name}_init".encode() in image), None)


@contextmanager
def no_sanitizer_reports() -> Iterator[None]:
    """Fails if a process started within reports, whatever becomes of its output and status."""
    with tempfile.TemporaryDirectory(prefix="pgtether-") as name:
        folder = Path(name)
        # Some tests run the binary as another user.
        folder.chmod(0o1777)
        variables = {
            variable: f"{options}:{os.environ.get(variable, '')}:log_path={folder}/report"
            for variable, options in _OPTIONS.items()
        }
        with patch.dict(os.environ, variables):
            yield
        reports = "\n".join(file.read_text(errors="replace") for file in folder.iterdir())
    # Of several failures in teardown pytest shows only the first, but it shows all that is printed.
    print(reports, end="")
    assert not reports, "a sanitizer reported"
