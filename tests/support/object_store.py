"""An S3-compatible server on loopback, and clients that can reach nothing else."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time

import pytest
from pyarrow import fs

from support.shared import ROOT

KEY, SECRET, REGION, BUCKET = "dummy-key", "dummy/secret+0", "us-east-1", "results"
_SERVICES = ("master", "volume", "filer", "s3")
_START_SECONDS = 120


def client_environment(endpoint):
    """Everything that a client could otherwise go looking for."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": REGION,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextlib.contextmanager
def only_environment(prefixes, variables):
    """These variables stand in place of all that start so, and no proxy is set."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(prefixes) or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@contextlib.contextmanager
def object_store(folder):
    """Gives the endpoint of a server that has one empty bucket, and a filesystem for it."""
    weed = shutil.which("weed", path=f"{ROOT}/.venv/seaweedfs/bin{os.pathsep}{os.environ['PATH']}")
    if not weed:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The S3 tests need .ci/install-seaweedfs.")
    with contextlib.ExitStack() as sockets:
        ports = {
            f"{service}.port{kind}": sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for service in _SERVICES
            for kind in ("", ".grpc")
        }
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = ports | {
        "dir": ".",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "volume.minFreeSpace": "0",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    endpoint, log = f"http://127.0.0.1:{ports['s3.port']}", folder / "server.log"
    command = [weed, "-logtostderr", "server", *(f"-{name}={value}" for name, value in options.items())]
    with log.open("w") as output, only_environment(("AWS_",), client_environment(endpoint)):
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        try:
            filesystem = fs.S3FileSystem(
                access_key=KEY, secret_key=SECRET, region=REGION, endpoint_override=endpoint, allow_bucket_creation=True
            )
            deadline = time.monotonic() + _START_SECONDS
            while not _is_ready(filesystem):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-4000:]
                time.sleep(0.2)
            yield endpoint, filesystem
        finally:
            server.kill()
            server.wait()


def _is_ready(filesystem):
    with contextlib.suppress(OSError):
        filesystem.create_dir(BUCKET)
        with filesystem.open_output_stream(f"{BUCKET}/ready") as file:
            file.write(b"ready")
        return True
    return False
