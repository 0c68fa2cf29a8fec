"""What a process has used, as the kernel counts it."""

from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """schedstat counts nanoseconds on a processor, where stat only samples clock ticks."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def _status_bytes(pid: int, name: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{name}:")[2].split()[0]) * 1024


def resident_memory(pid: int) -> int:
    return _status_bytes(pid, "VmRSS")


def peak_memory(pid: int) -> int:
    """The most bytes that were resident since `reset_peak_memory`."""
    return _status_bytes(pid, "VmHWM")


def reset_peak_memory(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")
