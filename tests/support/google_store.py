"""An emulator of Google Cloud Storage on loopback, and clients that can reach nothing else.

pyarrow uses the JSON interface, which gcp-storage-emulator has. `deltalake` uses the XML interface, of which it has
only plain reads and writes, so listing, bulk deletion, two headers and conditional writes are added here.
"""

import contextlib
import logging
import re
import subprocess
import sys
from functools import partial
from http.server import HTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from gcp_storage_emulator.exceptions import NotFound
from gcp_storage_emulator.handlers.buckets import create_bucket
from gcp_storage_emulator.server import RequestHandler
from gcp_storage_emulator.storage import Storage
from pyarrow import fs

from support.object_store import BUCKET, only_environment
from support.shared import ROOT


class _WithXml(RequestHandler):
    def do_GET(self):
        if self._object() != "":
            return super().do_GET()
        query = dict(parse_qsl(urlsplit(self.path).query))
        files, folders = self.storage.get_file_list(BUCKET, query.get("prefix"), query.get("delimiter"))
        entries = [
            f"<Contents><Key>{escape(each['name'])}</Key><Size>{each['size']}</Size>"
            f"<LastModified>{each['updated']}</LastModified></Contents>"
            for each in sorted(files, key=lambda each: each["name"])
            if each["name"] > query.get("start-after", "")
        ]
        entries += [f"<CommonPrefixes><Prefix>{escape(each)}</Prefix></CommonPrefixes>" for each in folders]
        return self._answer(200, f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode())

    def do_PUT(self):
        if self.headers.get("x-goog-if-generation-match") == "0" and self._exists():
            self.rfile.read(int(self.headers["Content-Length"]))
            return self._answer(412)
        return super().do_PUT()

    def do_POST(self):
        if not self.path.startswith("/batch/"):
            return super().do_POST()
        request, parts = self.rfile.read(int(self.headers["Content-Length"])).decode(), []
        for number, name in re.findall(r"(?is)Content-ID: <?([^\s>]+).*?DELETE \S*/o/(\S+)", request):
            status = "404 Not Found"
            with contextlib.suppress(NotFound):
                self.storage.delete_file(BUCKET, unquote(name))
                status = "204 No Content"
            headers = f"Content-Type: application/http\r\nContent-ID: <response-{number}>"
            parts.append(f"--part\r\n{headers}\r\n\r\nHTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n\r\n")
        return self._answer(200, f"{''.join(parts)}--part--\r\n".encode(), "multipart/mixed; boundary=part")

    def end_headers(self):
        if self._exists():
            self.send_header("ETag", self.storage.get_file_obj(BUCKET, self._object())["md5Hash"])
            self.send_header("Last-Modified", self.date_time_string())
        super().end_headers()

    def _object(self):
        """The object that a request to the XML interface names."""
        bucket, _, name = unquote(urlsplit(self.path).path)[1:].partition("/")
        return name if bucket == BUCKET else None

    def _exists(self):
        return self._object() in self.storage.objects.get(BUCKET, {})

    def _answer(self, status, content=b"", kind="application/xml"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


@contextlib.contextmanager
def google_store():
    """Gives a filesystem for a server that has one empty bucket."""
    # pyarrow holds Python's lock during some requests, so the server has a process of its own.
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, cwd=ROOT / "tests", stdout=subprocess.PIPE, text=True) as server:
        try:
            host = f"127.0.0.1:{int(server.stdout.readline())}"
            client = dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"], host)
            with only_environment(("GOOGLE_", "CLOUD_STORAGE_"), client | {"STORAGE_EMULATOR_HOST": f"http://{host}"}):
                yield fs.GcsFileSystem(anonymous=True, scheme="http", endpoint_override=host)
        finally:
            server.kill()


if __name__ == "__main__":
    logging.disable()
    HTTPServer.request_queue_size = 128
    storage = Storage(use_memory_fs=True)
    create_bucket(BUCKET, storage)
    emulator = HTTPServer(("127.0.0.1", 0), partial(_WithXml, storage))
    print(emulator.server_port, flush=True)
    emulator.serve_forever()
