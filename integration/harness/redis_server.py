"""A throwaway Redis server that can be stopped and started again."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness.waiting import free_port, wait_until

PASSWORD = "redis-s3cret"


class RedisServer:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder = folder
        self.port = free_port()
        self.start()
        cleanup.callback(self.stop)

    @property
    def url(self) -> str:
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}"

    def start(self) -> None:
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        self.process = subprocess.Popen(
            ["redis-server", *address, "--requirepass", PASSWORD, "--save", ""],
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
        )
        wait_until(lambda: self.call("ping") == ["PONG"], "Redis starts")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def call(self, *command: str) -> list[str]:
        client = ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), "-a", PASSWORD]
        done = subprocess.run([*client, *command], capture_output=True, text=True, check=False)
        return done.stdout.splitlines()
