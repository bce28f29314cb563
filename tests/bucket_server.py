"""As much of Cloud Storage's JSON API as gcsfs, TensorStore and Google's clients use, held in memory."""

import base64
import contextlib
import email
import hashlib
import http.server
import itertools
import json
import re
import threading
import urllib.parse

import google_crc32c

NAME = "bucket"
NEVER = "2030-01-01T00:00:00.000Z"
MISSING = 404, {"error": {"code": 404, "message": "No such object"}}


class Bucket:
    def __init__(self):
        self.objects, self.uploads, self.generations, self.lock = (
            {},
            {},
            itertools.count(1),
            threading.RLock(),
        )

    def describe(self, name):
        content, generation = self.objects[name]
        digests = {
            "md5Hash": hashlib.md5(content).digest(),
            "crc32c": google_crc32c.Checksum(content).digest(),
        }
        return {
            "kind": "storage#object",
            "bucket": NAME,
            "name": name,
            "size": str(len(content)),
            "generation": str(generation),
            "metageneration": "1",
            "timeCreated": NEVER,
            "updated": NEVER,
            **{key: base64.b64encode(digest).decode() for key, digest in digests.items()},
        }

    def put(self, name, content):
        self.objects[name] = bytes(content), next(self.generations)
        return 200, self.describe(name)

    def answer(self, method, address, headers, body):
        """The status, the content, and maybe headers."""
        url = urllib.parse.urlsplit(address)
        query = dict(urllib.parse.parse_qsl(url.query))
        if url.path.startswith("/batch"):
            return self.batch(headers, body)
        if "upload_id" in query:
            return self.resume(query["upload_id"], headers, body)
        if not (
            route := re.search(
                rf"/b/{NAME}(/o)?/?([^/]*)(?:/(?:rewrite|copy|move)To(?:/b/{NAME})?/o/(.+))?", url.path
            )
        ):
            return MISSING
        name, target = (urllib.parse.unquote(part or "") for part in route.groups()[1:])
        if not route[1]:
            return 200, {"kind": "storage#bucket", "name": NAME}
        if not name and method == "GET":
            return self.listing(query)
        generation = str(self.objects.get(name or query.get("name"), (0, 0))[1])
        if name and name not in self.objects:
            return MISSING
        if query.get("ifGenerationMatch", generation) != generation:
            return 412, {"error": {"code": 412, "message": "Precondition failed"}}
        if query.get("ifGenerationNotMatch") == generation:
            return 304, b""
        if not name:
            return self.upload(query, headers, body)
        if target:
            described = self.put(target, self.objects[name][0])[1]
            if "/moveTo/" in url.path:
                del self.objects[name]
            return 200, {"done": True, "resource": described, **described}
        if method == "DELETE":
            del self.objects[name]
            return 204, b""
        return self.download(name, headers) if query.get("alt") == "media" else (200, self.describe(name))

    def listing(self, query):
        prefix, end = query.get("prefix", ""), query.get("endOffset")
        names = [
            n for n in sorted(self.objects) if n.startswith(prefix) and n >= query.get("startOffset", "")
        ]
        names = [n for n in names if not end or n < end]
        deep = {n for n in names if query.get("delimiter") and "/" in n[len(prefix) :]}
        prefixes = sorted({n[: n.index("/", len(prefix)) + 1] for n in deep})
        items = [self.describe(n) for n in names if n not in deep]
        return 200, {"kind": "storage#objects"} | {
            key: x for key, x in (("items", items), ("prefixes", prefixes)) if x
        }

    def download(self, name, headers):
        content, generation = self.objects[name]
        about = {"x-goog-generation": generation}
        if not (span := re.fullmatch(r"bytes=(\d*)-(\d*)", headers.get("Range", ""))) or not content:
            return 200, content, about
        start = int(span[1] or max(len(content) - int(span[2]), 0))
        part = content[start : int(span[2]) + 1 if span[1] and span[2] else None]
        if not part:
            return 416, b""
        return 206, part, about | {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(content)}"}

    def upload(self, query, headers, body):
        if query.get("uploadType") == "resumable":
            number = str(next(self.generations))
            self.uploads[number] = query.get("name") or json.loads(body)["name"], bytearray()
            return 200, {}, {"Location": f"http://{headers['Host']}/upload?upload_id={number}"}
        if query.get("uploadType") != "multipart":
            return self.put(query["name"], body)
        about, content = (part.get_payload(decode=True) for part in _parts(headers, body))
        return self.put(query.get("name") or json.loads(about)["name"], content)

    def resume(self, number, headers, body):
        name, content = self.uploads[number]
        content += body
        if headers.get("Content-Range", "").endswith("/*"):
            return 308, b"", {"Range": f"bytes=0-{len(content) - 1}"}
        return self.put(name, content)

    def batch(self, headers, body):
        replies = ""
        for number, part in enumerate(_parts(headers, body), start=1):
            method, address = part.get_payload().split()[:2]
            status = self.answer(method, address, {}, b"")[0]
            replies += f"--end\r\nContent-Type: application/http\r\nContent-ID: <response-+{number}>\r\n\r\n"
            replies += f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}\r\nContent-Length: 0\r\n\r\n\r\n"
        return 200, f"{replies}--end--\r\n".encode(), {"Content-Type": "multipart/mixed; boundary=end"}


def _parts(headers, body):
    return email.message_from_bytes(
        f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body
    ).get_payload()


@contextlib.contextmanager
def serving():
    """Gives the bucket, and the environment that sends every client to it."""
    bucket = Bucket()

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def reply(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with bucket.lock:
                status, content, *more = bucket.answer(self.command, self.path, self.headers, body)
            headers = {} if isinstance(content, bytes) else {"Content-Type": "application/json"}
            content = json.dumps(content).encode() if headers else content
            self.send_response(status)
            for name, value in (
                headers | {"Content-Length": len(content)} | (more[0] if more else {})
            ).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = reply

        def handle(self):
            with contextlib.suppress(ConnectionError):  # gcsfs asks two ways at once, and drops the slower
                super().handle()

        def log_message(self, *words):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        endpoints = ("STORAGE_EMULATOR_HOST", "TENSORSTORE_GCS_HTTP_URL", "CLOUD_STORAGE_EMULATOR_ENDPOINT")
        credentials = ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP")
        environment = dict.fromkeys(endpoints, f"http://{host}") | dict.fromkeys(credentials, host)
        try:
            yield bucket, environment | {"NO_GCE_CHECK": "true", "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false"}
        finally:
            server.shutdown()
