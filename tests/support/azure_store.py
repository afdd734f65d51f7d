"""Azurite, Microsoft's emulator of Azure Storage, on loopback, and clients that can reach nothing else."""

import base64
import contextlib
import hmac
import os
import shutil
import socket
import subprocess
import time
from urllib.parse import urlencode

import pytest
from pyarrow import fs

from support.object_store import BUCKET, only_environment
from support.shared import ROOT

ACCOUNT, KEY = "dummy", base64.b64encode(b"dummy key").decode()
CONTAINER = f"abfss://{BUCKET}@{ACCOUNT}.dfs.core.windows.net"
_START_SECONDS = 120


def signature():
    """A shared access signature for everything in the account."""
    fields = {"sp": "rwdlac", "ss": "b", "srt": "sco", "st": "", "se": "2099-01-01", "sip": "", "spr": ""}
    fields["sv"] = "2019-12-12"
    signed = hmac.digest(base64.b64decode(KEY), "\n".join([ACCOUNT, *fields.values(), ""]).encode(), "sha256")
    return urlencode({name: value for name, value in fields.items() if value} | {"sig": base64.b64encode(signed)})


@contextlib.contextmanager
def azure_store(folder):
    """Gives a filesystem for a server that has one empty container."""
    azurite = shutil.which("azurite-blob", path=f"{ROOT}/.venv/azurite/node_modules/.bin")
    if not azurite:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The Azure tests need .ci/install-azurite.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [azurite, "--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence"]
    command += ["--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    client = {"AZURE_STORAGE_ACCOUNT_KEY": KEY, "AZURE_STORAGE_ENDPOINT": f"http://127.0.0.1:{port}/{ACCOUNT}"}
    log = folder / "server.log"
    with log.open("w") as output, only_environment(("AZURE_",), client):
        environment = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while "successfully listens" not in log.read_text():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-4000:]
                time.sleep(0.1)
            places = {"authority": f"127.0.0.1:{port}", "scheme": "http"}
            options = {f"{each}_storage_{name}": value for each in ("blob", "dfs") for name, value in places.items()}
            filesystem = fs.AzureFileSystem(ACCOUNT, account_key=KEY, **options)
            filesystem.create_dir(BUCKET)
            yield filesystem
        finally:
            server.kill()
            server.wait()
