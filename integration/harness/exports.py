"""What exports are checked with: a throwaway MinIO to write to, and DuckDB to read Parquet."""

import hashlib
import http.client
import json
import os
import re
import subprocess
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness.target import clean_environment
from harness.waiting import free_port, wait_until

ACCESS_KEY_ID = "minio-key-id"
SECRET_ACCESS_KEY = "minio/s3cret+key"


def _program(name: str) -> Path:
    """From the folder that scripts/lib/tools.sh installs into."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    usual = Path("/var/tmp/pgtether-tools") if os.geteuid() == 0 else cache / "pgtether"
    path = Path(os.environ.get("PGTETHER_TEST_TOOLS", usual)) / name / "bin" / name
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing; scripts/test installs it, with micromamba")
    return path


def duckdb(sql: str) -> list[dict[str, Any]]:
    offline = "set autoinstall_known_extensions = false;"
    done = subprocess.run(
        [_program("duckdb"), "-init", os.devnull, "-json", "-c", offline + sql],
        env=clean_environment() | {"TZ": "UTC"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return list(json.loads(done.stdout or "[]"))


class Minio:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._port = free_port()
        self.endpoint = f"http://127.0.0.1:{self._port}"
        settings = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": ACCESS_KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET_ACCESS_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        self.process = subprocess.Popen(
            [_program("minio"), "server", "--address", f"127.0.0.1:{self._port}", folder / "data"],
            env=clean_environment() | settings,
            stdout=subprocess.DEVNULL,
        )
        cleanup.callback(self.process.wait)
        cleanup.callback(self.process.kill)
        wait_until(self._is_ready, "MinIO starts", timeout_s=60)

    def _is_ready(self) -> bool:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            try:
                connection.request("GET", "/minio/health/cluster")
                return connection.getresponse().status == http.HTTPStatus.OK
            except OSError:
                return False

    def temporary_credentials(self) -> dict[str, str]:
        """As the keys of a link."""
        command = ["curl", "--silent", "--show-error", "--fail"]
        command += ["--aws-sigv4", "aws:amz:us-east-1:sts"]
        command += ["--user", f"{ACCESS_KEY_ID}:{SECRET_ACCESS_KEY}"]
        command += ["--data", "Action=AssumeRole&Version=2011-06-15", f"{self.endpoint}/"]
        answer = subprocess.check_output(command, env=clean_environment(), text=True)
        keys = {
            "access_key_id": "AccessKeyId",
            "secret_access_key": "SecretAccessKey",
            "session_token": "SessionToken",
        }
        return {key: re.findall(f"<{name}>(.*?)<", answer)[0] for key, name in keys.items()}

    def request(self, method: str, path: str, query: str = "") -> bytes:
        """With an empty body."""
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3"]
        signed += ["--user", f"{ACCESS_KEY_ID}:{SECRET_ACCESS_KEY}"]
        signed += ["--header", f"x-amz-content-sha256: {hashlib.sha256().hexdigest()}"]
        body = ["--data", ""] if method == "PUT" else []
        url = f"{self.endpoint}/{quote(path)}{query}"
        command = ["curl", "--silent", "--show-error", "--fail", "-X", method, *signed, *body, url]
        return subprocess.check_output(command, env=clean_environment())

    def objects(self, bucket: str) -> list[str]:
        return re.findall("<Key>(.*?)</Key>", self.request("GET", bucket).decode())

    def unfinished_uploads(self, bucket: str, key: str) -> list[str]:
        """Their ids. MinIO lists them only for a whole key."""
        listing = self.request("GET", bucket, f"?prefix={quote(key, safe='')}&uploads=")
        return re.findall("<UploadId>(.*?)</UploadId>", listing.decode())


@dataclass
class Mishap:
    """One reply that Amazon S3 may give, and MinIO cannot be made to."""

    # Matches the request line.
    request: str
    status: int
    code: str = ""
    # The request has reached the bucket all the same.
    takes_effect: bool = False
    headers: dict[str, str] = field(default_factory=dict)


class Gateway:
    """Passes requests on to MinIO, unless the first of `mishaps` is meant for them."""

    def __init__(self, minio: Minio, cleanup: ExitStack) -> None:
        self.mishaps: list[Mishap] = []
        mishaps = self.mishaps

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def serve(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if not (mishaps and re.search(mishaps[0].request, self.requestline)):
                    return self.answer(*self.pass_on(body))
                mishap = mishaps.pop(0)
                if mishap.takes_effect:
                    self.pass_on(body)
                error = f"<Error><Code>{mishap.code}</Code></Error>" if mishap.code else "   "
                return self.answer(mishap.status, mishap.headers, error.encode())

            do_HEAD = do_POST = do_PUT = do_DELETE = serve  # noqa: N815

            def pass_on(self, body: bytes) -> tuple[int, dict[str, str], bytes]:
                address = minio.endpoint.removeprefix("http://")
                with closing(http.client.HTTPConnection(address)) as onward:
                    onward.request(self.command, self.path, body, dict(self.headers))
                    reply = onward.getresponse()
                    return reply.status, {"ETag": reply.getheader("ETag", "")}, reply.read()

            def answer(self, status: int, headers: dict[str, str], body: bytes) -> None:
                """As with Amazon's completions, the body ends when the connection does."""
                self.send_response(status)
                for name, value in (headers | {"Connection": "close"}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        cleanup.callback(server.shutdown)
        self.endpoint = f"http://127.0.0.1:{server.server_port}"
