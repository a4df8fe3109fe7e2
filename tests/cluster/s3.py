"""An S3 server on loopback that notes who asks it what."""

import os
import re
import threading
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from moto.moto_server.werkzeug_app import create_backend_app
from moto.s3.models import s3_backends
from s3fs import S3FileSystem
from werkzeug.serving import WSGIRequestHandler, make_server

CLIENT_KEY, WORKER_KEY = "DUMMYCLIENTKEY", "DUMMYWORKERKEY"
SECRET, TOKEN = "dummy-secret-4f1c9a", "dummy-token-77be02"


class Request(NamedTuple):
    key: str
    method: str
    path: str


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Server:
    def __init__(self):
        self.requests = []
        self.refused = lambda request: False
        self._moto, self._turn = create_backend_app("s3"), threading.Lock()

    def __call__(self, environ, start_response):
        signed = re.search(r"Credential=(\w+)", environ.get("HTTP_AUTHORIZATION", ""))
        request = Request(
            signed[1] if signed else "", environ["REQUEST_METHOD"], environ["RAW_URI"]
        )
        self.requests.append(request)
        if self.refused(request):
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            start_response("403 Forbidden", [("Content-Type", "application/xml")])
            return [b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"]
        with self._turn:  # moto's buckets are not safe to list while they change
            return self._moto(environ, start_response)


@contextmanager
def serving(server):
    """Serve, and point this process and its children at the server and at nothing else."""
    s3_backends.reset()  # every server of a process has the same buckets
    http = make_server("127.0.0.1", 0, server, threaded=True, request_handler=_Quiet)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{http.port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": CLIENT_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": TOKEN,
    }
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                patch.delenv(name)
            for name, value in environment.items():
                patch.setenv(name, value)
            S3FileSystem.clear_instance_cache()
            yield server
    finally:
        S3FileSystem.clear_instance_cache()
        http.shutdown()
        s3_backends.reset()
