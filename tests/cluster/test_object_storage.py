"""Corpus and store on S3, with workers that share no disk with them."""

import json
import shutil
import subprocess
import sys

import fsspec
import pytest

import gmia_dist
from gmia_dist.errors import InputError, StoreError
from gmia_dist.store.lock import Lock
from gmia_dist.store.store import Store
from gmia_dist.synthetic.voices import write_voices
from tests.cluster import s3
from tests.cluster.harness import Cluster, assert_same_results, command
from tests.corpora import rows_of, write_folder

CORPUS, STORE = "s3://bucket/voices", "s3://bucket/voices.zarr"
CREDENTIALS = (s3.CLIENT_KEY, s3.WORKER_KEY, s3.SECRET, s3.TOKEN)


@pytest.fixture(scope="module")
def _server():
    with s3.serving(s3.Server()) as server:
        yield server


@pytest.fixture
def server(_server):
    _server.requests.clear()
    yield _server
    _server.refused = lambda request: False


@pytest.fixture(scope="module")
def bucket(_server, voices):
    files = fsspec.filesystem("s3", use_listings_cache=False)
    files.mkdir("bucket")
    files.put(str(voices), CORPUS, recursive=True)
    return files


@pytest.fixture(scope="module")
def cluster(_server, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.first = cluster.add_worker(AWS_ACCESS_KEY_ID=s3.WORKER_KEY)
        yield cluster


@pytest.fixture(scope="module")
def first_run(_server, bucket, cluster):
    """The command's output, and the requests that it caused."""
    _server.requests.clear()
    output = command("run", CORPUS, STORE, "--scheduler", cluster.address).output
    return output, list(_server.requests)


@pytest.fixture(scope="module")
def stored(bucket, first_run):
    """Every file of the store."""
    return bucket.cat(bucket.find(STORE), max_concurrency=1)


def test_results_equal_the_local_ones(first_run, local_store, voices):
    assert_same_results(STORE, local_store)
    name = "speaker03/1.wav"
    (remote,) = gmia_dist.identify(STORE, f"{CORPUS}/{name}").results
    (local,) = gmia_dist.identify(local_store, voices / name).results
    assert remote.candidates[0].label == "speaker03"
    assert remote.score == pytest.approx(local.score, abs=1e-3)


def test_only_workers_touch_recordings_and_spectra(first_run):
    _, requests = first_run
    recordings = [each for each in requests if each.path.endswith(".wav")]
    spectra = [each for each in requests if "/parts/" in each.path and "/c." in each.path]
    assert {each.key for each in recordings} == {each.key for each in spectra} == {s3.WORKER_KEY}
    # Labels this small have channel copies of every file. One request serves all of a file's.
    # The check on joining takes two more, and one file's copies may fall into two tasks.
    assert len(recordings) <= 20 + 20 + 2 + 1


def test_no_credential_reaches_the_store_the_output_or_a_log(first_run, stored, cluster):
    logs = [log.read_bytes() for log in cluster.folder.glob("*.log")]
    assert stored and logs
    everything = b"".join([*stored.values(), *logs, first_run[0].encode()])
    assert not [word for word in CREDENTIALS if word.encode() in everything]


def test_a_repeated_run_is_quiet_and_writes_only_its_lock(first_run, cluster, server):
    run = [sys.executable, "-m", "gmia_dist", "run", CORPUS, STORE, "--json"]
    done = subprocess.run([*run, "--scheduler", cluster.address], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["signatures"] == 5
    assert {"/locks/" in each.path for each in server.requests if each.method == "PUT"} == {True}


def test_a_changed_corpus_gives_what_a_fresh_run_gives(
    stored, bucket, cluster, server, voices, client, tmp_path
):
    copy = "s3://bucket/copy.zarr"
    bucket.pipe({copy + path.partition(".zarr")[2]: content for path, content in stored.items()})
    changed = shutil.copytree(voices, tmp_path / "changed")
    write_voices(tmp_path / "other", speakers=1, recordings=1, seed=1, seconds=1.5)
    shutil.copy(tmp_path / "other/speaker00/0.wav", changed / "speaker00/0.wav")  # the same size
    (changed / "speaker01/0.wav").unlink()
    try:
        bucket.put(str(changed / "speaker00/0.wav"), f"{CORPUS}/speaker00/0.wav")
        bucket.rm_file(f"{CORPUS}/speaker01/0.wav")
        server.requests.clear()
        gmia_dist.run(CORPUS, copy, client=cluster.client)
        read = {each.path for each in server.requests if each.path.endswith(".wav")}
    finally:
        for name in ("speaker00/0.wav", "speaker01/0.wav"):
            bucket.put(str(voices / name), f"{CORPUS}/{name}")
    assert read == {"/bucket/voices/speaker00/0.wav"}
    gmia_dist.run(changed, tmp_path / "fresh.zarr", client=client)
    assert_same_results(copy, tmp_path / "fresh.zarr")
    assert len(Store(copy).objects("galleries")) == 1


def test_check_finds_a_flipped_bit_and_nothing_else(stored, bucket):
    chunk = next(path for path in stored if "/parts/" in path and "/c." in path)
    content = bytearray(stored[chunk])
    content[len(content) // 2] ^= 1
    bucket.pipe_file(chunk, bytes(content))
    try:
        assert list(gmia_dist.check(STORE).damaged) == ["parts/" + chunk.split("/")[-2]]
    finally:
        bucket.pipe_file(chunk, stored[chunk])


def test_a_failed_request_is_not_taken_for_damage(first_run, server):
    """Or `check --repair` and the sweep that ends a run would delete what is intact."""
    store = Store(STORE)
    state = store.state()
    server.refused = lambda request: "/parts/" in request.path and "/c." in request.path
    assert "Access Denied" in command("check", STORE, "--repair", status=1).output
    server.refused = lambda request: "/index/" in request.path
    with pytest.raises(StoreError, match="Access Denied"):
        store.sweep(state, ["parts"])
    deleted = [each for each in server.requests if each.method in ("DELETE", "POST")]
    assert all("/locks/" in each.path for each in deleted)


def test_a_store_named_like_a_pattern_or_made_in_an_empty_folder_keeps_to_itself(bucket, tmp_path):
    corpus, stores = write_folder(tmp_path, "ab"), ["s3://bucket/e1.zarr", "s3://bucket/e[1].zarr"]
    bucket.call_s3("put_object", Bucket="bucket", Key="e1.zarr/")  # as S3's console makes a folder
    gmia_dist.run(corpus, stores[0])
    theirs = bucket.find(stores[0])
    for lam in "relative:1", 2:
        gmia_dist.run(corpus, stores[1], settings={"lam": lam})
    assert bucket.find(stores[0]) == theirs
    assert len(Store(stores[1]).objects("galleries")) == 1


def test_people_are_added_found_and_erased_there(bucket, tmp_path):
    store, inbox = "s3://bucket/live.zarr", "s3://bucket/inbox/"
    bucket.put(str(write_folder(tmp_path / "new", "n", 2) / "n"), inbox[:-1], recursive=True)
    gmia_dist.run(write_folder(tmp_path / "c", "ab", 2), store)
    assert gmia_dist.add(store, "n", inbox).recordings == 2
    found = [(r.file, r.candidates[0].label) for r in gmia_dist.identify(store, inbox).results]
    assert found == [(f"{inbox}0.npy", "n"), (f"{inbox}1.npy", "n")]
    bucket.rm(inbox, recursive=True)
    gmia_dist.remove(store, "a")
    assert rows_of("a", 0)[0].tobytes() not in b"".join(bucket.cat(bucket.find(store)).values())
    gmia_dist.enroll(store)
    assert gmia_dist.Gallery(store).labels == ["b", "n"]


def test_a_token_that_expires_during_a_run_publishes_nothing(bucket, server, tmp_path):
    server.refused = lambda request: request.method == "GET" and "speaker04/3" in request.path
    with pytest.raises(InputError, match="wav was there when it was scanned"):
        gmia_dist.run(CORPUS, tmp_path / "s.zarr")
    assert gmia_dist.info(tmp_path / "s.zarr").signatures is None


def test_the_lock_admits_one_writer(first_run, cluster):
    with Lock(Store(STORE)):
        refusal = command("run", CORPUS, STORE, "--scheduler", cluster.address, status=1)
    assert "locked by another writer" in refusal.output
    assert not Store(STORE).objects("locks")


@pytest.mark.parametrize(
    ("corpus", "store"), [("s3://absent/voices", STORE + "2"), (CORPUS, "s3://absent/voices.zarr")]
)
def test_a_missing_bucket_is_named(bucket, cluster, corpus, store):
    output = command("run", corpus, store, "--scheduler", cluster.address, status=1).output
    assert "s3://absent/voices" in output
    assert "no such" in output or "bucket does not exist" in output


def test_missing_credentials_are_named(bucket, monkeypatch, tmp_path):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name)
    bucket.clear_instance_cache()
    try:
        for arguments in (["scan", CORPUS, tmp_path / "local.zarr"], ["info", STORE]):
            output = command(*arguments, status=1).output
            assert f"cannot read {arguments[1]}: Unable to locate credentials" in output
    finally:
        bucket.clear_instance_cache()


@pytest.mark.parametrize(
    ("method", "fault"), [("PUT", "cannot write the store"), ("HEAD", "cannot read the corpus")]
)
def test_a_worker_that_is_denied_is_named(bucket, cluster, server, method, fault):
    server.refused = lambda request: (request.key, request.method) == (s3.WORKER_KEY, method)
    store = f"s3://bucket/denied-{method}.zarr"
    output = command("run", CORPUS, store, "--scheduler", cluster.address, status=1).output
    assert f"worker {cluster.first} {fault}" in output
    assert "give the workers its credentials" in output


def test_credentials_in_a_url_are_refused_unrepeated(server, tmp_path):
    url = f"s3://{s3.CLIENT_KEY}:{s3.SECRET}@bucket/voices"
    for arguments in (["scan", url, tmp_path / "local.zarr"], ["info", url]):
        output = command(*arguments, status=1).output
        assert "credentials" in output and s3.SECRET not in output
    assert not server.requests
