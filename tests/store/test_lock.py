import json
import subprocess
import sys
import time

import pytest

import gmia_dist
from gmia_dist.errors import StoreError
from gmia_dist.store.lock import Lock
from gmia_dist.store.store import Store
from tests.corpora import write_folder

HOLD = """
import sys
from gmia_dist.store.lock import Lock
from gmia_dist.store.store import Store
with Lock(Store(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_second_writer_is_refused_readers_go_on_and_a_dead_one_blocks_nothing(tmp_path, client):
    corpus, store = write_folder(tmp_path / "corpus"), tmp_path / "s.zarr"
    gmia_dist.run(corpus, store, client=client)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, store], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(StoreError, match=f"another writer: process {holder.pid}"):
            gmia_dist.run(corpus, store, client=client)
        assert gmia_dist.identify(store, corpus / "a/0.npy").results[0].candidates[0].label == "a"
        holder.kill()
    assert gmia_dist.run(corpus, store, client=client).signatures == 6
    assert not (store / "locks").exists()


def test_a_lock_from_another_host_holds_until_its_lease_ends(tmp_path):
    store = Store(tmp_path / "s.zarr")

    def claim(expires):
        fields = {"host": "elsewhere", "pid": 1, "started": 0, "expires": time.time() + expires}
        store.write("locks/theirs.lock", json.dumps(fields).encode())

    claim(30)
    with pytest.raises(StoreError, match="elsewhere"), Lock(store):
        pass
    claim(-1)
    with Lock(store) as lock:
        assert store.objects("locks") == [lock.path]


def test_a_writer_that_was_taken_for_dead_does_not_go_on(tmp_path):
    with Lock(Store(tmp_path)) as lock:
        (tmp_path / lock.path).unlink()
        with pytest.raises(StoreError, match="publishes nothing"):
            lock.confirm()
