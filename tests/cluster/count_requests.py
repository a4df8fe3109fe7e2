"""Count the S3 requests of a run: python -m tests.cluster.count_requests"""

import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import fsspec

from gmia_dist.synthetic.voices import write_voices
from tests.cluster import s3
from tests.cluster.harness import Cluster, command

CORPUS, STORE = "s3://bucket/voices", "s3://bucket/voices.zarr"
LATENCY_S = 0.02  # added to the client's requests, so that those sent together overlap


class Distant(s3.Server):
    def __init__(self):
        super().__init__()
        self.spans = []

    def __call__(self, environ, start_response):
        if s3.CLIENT_KEY not in environ["HTTP_AUTHORIZATION"]:
            return super().__call__(environ, start_response)
        began = time.monotonic()
        time.sleep(LATENCY_S)
        response = super().__call__(environ, start_response)
        self.spans.append((time.monotonic(), began))
        return response

    def round_trips(self):
        """The longest chain of the client's requests in which each ended before the next began."""
        trips, free = 0, 0
        for ended, began in sorted(self.spans):
            if began >= free:
                trips, free = trips + 1, ended
        return trips


def main(folder):
    write_voices(folder / "voices", speakers=16, recordings=8, seconds=2)
    with s3.serving(Distant()) as server, Cluster(folder) as cluster:
        cluster.add_worker(AWS_ACCESS_KEY_ID=s3.WORKER_KEY)
        files = fsspec.filesystem("s3")
        files.mkdir("bucket")
        files.put(str(folder / "voices"), CORPUS, recursive=True)
        run = ["run", CORPUS, STORE, "--scheduler", cluster.address]
        identify = ["identify", STORE, f"{CORPUS}/speaker01/0.wav"]
        for name, arguments in {"run": run, "run again": run, "identify": identify}.items():
            server.requests.clear()
            server.spans.clear()
            command(*arguments)
            by = Counter(request.key for request in server.requests)
            print(
                f"{name}: worker {by[s3.WORKER_KEY]}, client {by[s3.CLIENT_KEY]}, "
                f"of which {server.round_trips()} in sequence"
            )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
