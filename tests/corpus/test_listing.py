import errno
import http.server
import os
import threading

import fsspec
import pytest

from gmia_dist.corpus import read_corpus
from gmia_dist.errors import InputError
from gmia_dist.locations import locate, open_file
from gmia_dist.media.vectors import read_vectors
from gmia_dist.media.view import View


def test_locate_is_canonical(tree, monkeypatch):
    folder = tree("c/ann/a.wav")
    (folder / "link").symlink_to("c")
    monkeypatch.chdir(folder)
    for form in "c", "./c/", "c/ann/..", "link", folder / "c", f"file://{folder}/c":
        assert locate(form) == str(folder / "c")
    assert locate("s3://bucket/a@b/") == "s3://bucket/a@b"
    with pytest.raises(InputError, match=r"no such file or folder: .*/gone"):
        read_corpus("gone")


def test_the_stamp_sees_a_replacement_that_keeps_size_and_time(tree):
    folder = tree("ann/a.wav")
    path, before = folder / "ann/a.wav", read_corpus(folder).recordings["stamp"][0]
    assert read_corpus(folder).recordings["stamp"][0] == before
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # the file system's clock is coarse
        path.write_text("y")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read_corpus(folder).recordings["stamp"][0] != before


@pytest.mark.parametrize(
    "url",
    [
        "memory://key:hush@bucket/a.wav",
        "memory://key:hush/hush@bucket/a.wav",
        "memory://bucket/a.wav?X-Amz-Signature=hush",
        "simplecache::memory://key:hush@bucket/a.wav",
    ],
)
def test_credentials_are_refused_and_not_repeated(tree, url):
    folder = tree("c/a.wav", m=f"path,label\n{url},a\n", t=f"1 a.wav {url}\n")
    for source, trials in (url, None), (folder / "m", None), (folder / "c", folder / "t"):
        with pytest.raises(InputError, match="carries credentials") as error:
            read_corpus(source, trials=trials)
        assert "hush" not in str(error.value)


def test_an_unknown_scheme_is_an_input_error():
    with pytest.raises(InputError, match="cannot read nosuch://a/b"):
        read_corpus("nosuch://a/b")


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """An S3 client, on a server on loopback, and the requests that the server has had."""
    boto3, moto = pytest.importorskip("boto3"), pytest.importorskip("moto.server")
    s3fs = pytest.importorskip("s3fs")
    from werkzeug.serving import WSGIRequestHandler

    requests = []
    monkeypatch.setattr(WSGIRequestHandler, "log_request", lambda s, *_: requests.append(s.path))
    server = moto.ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket="corpora")
    yield client, requests
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_s3_is_listed_in_batches(bucket):
    client, requests = bucket
    names = sorted(f"s{n % 40}/{n}.wav" for n in range(80))
    rows = "path,label\n" + "".join(f"../c/{name},{name.split('/')[0]}\n" for name in names)
    objects = {f"c/{name}": name for name in [*names, "s1/._a.wav", "s1/"]} | {"lists/m.csv": rows}
    for key, body in objects.items():
        client.put_object(Bucket="corpora", Key=key, Body=body)

    scans = []
    for source in "s3://corpora/c/", "s3://corpora/lists/m.csv":
        requests.clear()
        scans.append(read_corpus(source).recordings[["url", "label", "size", "stamp"]])
        assert 0 < len(requests) <= 12
    assert scans[0].equals(scans[1])
    assert scans[0]["url"].tolist() == [f"s3://corpora/c/{name}" for name in names]
    with fsspec.open(scans[0]["url"][0]) as file:
        assert file.read().decode() == names[0]

    client.put_object(Bucket="corpora", Key=f"c/{names[0]}", Body=names[0].upper())
    client.put_object(Bucket="corpora", Key="m.csv", Body=f"path,label\nc/{names[1]},a\n")
    changed = read_corpus("s3://corpora/c").recordings["stamp"] != scans[0]["stamp"]
    assert changed.tolist() == [True] + [False] * 79
    assert read_corpus("s3://corpora/m.csv").recordings["stamp"][0] == scans[0]["stamp"][1]
    client.delete_object(Bucket="corpora", Key=f"c/{names[1]}")
    with pytest.raises(InputError, match="line 3: no such file"):
        read_corpus("s3://corpora/lists/m.csv")
    with pytest.raises(InputError, match="s3://absent/c"):
        read_corpus("s3://absent/c")


def test_s3_names_are_text_and_folder_markers_are_no_files(bucket):
    client, _ = bucket
    for key in "c[1]/a*/1?.wav", "c[1]/b/[2].wav", "c1/ax/1x.wav", "c1/b/2.wav":
        client.put_object(Bucket="corpora", Key=key, Body="x")
    for key in "c[1]", "c[1]/", "c[1]/b", "c[1]/b/", "c[1]/b_$folder$", "c[1]/empty.wav/":
        client.put_object(Bucket="corpora", Key=key, Body="")
    client.put_object(Bucket="corpora", Key="m.csv", Body="path,label\nc[1]/a*/1?.wav,a\n")
    corpus = read_corpus("s3://corpora/c[1]")
    assert (corpus.recordings["name"].tolist(), corpus.ignored) == (["a*/1?.wav", "b/[2].wav"], 0)
    assert read_corpus("s3://corpora/m.csv").recordings["url"][0] == corpus.recordings["url"][0]


def test_a_remote_archive_is_read_anew_once_it_changes(bucket):
    client, _ = bucket
    client.put_object(Bucket="corpora", Key="x/utt2spk", Body="u a\nv b\n")
    for last in 4, 5:
        client.put_object(Bucket="corpora", Key="x/e.ark", Body=f"u  [ 1 2 ]\nv  [ 3 {last} ]\n")
        rows = read_corpus("s3://corpora/x/e.ark").recordings
        assert rows["label"].tolist() == ["a", "b"]
        for row, vector in (1, [3, last]), (0, [1, 2]):
            with open_file(rows["url"][row]) as file:
                (block,) = read_vectors(file, View(rows["start"][row], rows["end"][row]))
                assert block.tolist() == [vector]


@pytest.fixture
def web(tree):
    """The URL of a manifest on loopback, and the status and headers of the one file it lists."""
    pytest.importorskip("aiohttp")
    reply = {"status": 200}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(reply["status"])
            self.send_header("Content-Length", "0")
            if "modified" in reply:
                self.send_header("Last-Modified", reply["modified"])
            self.end_headers()

        do_GET = do_HEAD

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield tree(m=f"path,label\nhttp://127.0.0.1:{server.server_port}/a.wav,a\n") / "m", reply
        server.shutdown()


def test_a_web_server_without_etags(web):
    manifest, reply = web
    stamps = [read_corpus(manifest).recordings["stamp"][0]]
    for second in "00", "00", "01":
        reply["modified"] = f"Mon, 04 Jan 2021 10:00:{second} GMT"
        stamps.append(read_corpus(manifest).recordings["stamp"][0])
    assert "" == stamps[0] != stamps[1] == stamps[2] != stamps[3]


@pytest.mark.parametrize(
    ("status", "message"),
    [(404, "no such file"), (403, r"cannot read .*a\.wav: 403"), (503, r"cannot read .*: 503")],
)
def test_only_what_a_web_server_lacks_is_absent(web, status, message):
    manifest, reply = web
    reply["status"] = status
    with pytest.raises(InputError, match=message):
        read_corpus(manifest)


@pytest.mark.parametrize("code", [errno.EACCES, errno.EIO, errno.ESTALE])
@pytest.mark.parametrize(("call", "source"), [("stat", "c"), ("listdir", "c"), ("stat", "m")])
def test_what_cannot_be_read_is_not_absent(tree, monkeypatch, code, call, source):
    folder = tree("c/ann/a.wav", "c/bob/b.wav", m="path,label\nc/ann/a.wav,a\nc/bob/l.wav,b\n")
    (folder / "c/bob/l.wav").symlink_to("b.wav")
    real = getattr(os, call)

    def failing(path, **options):
        if str(path).endswith(("bob/", "bob/l.wav")):
            raise OSError(code, os.strerror(code), path)
        return real(path, **options)

    monkeypatch.setattr(os, call, failing)
    with pytest.raises(InputError, match=f"cannot read .*c/bob.*: {os.strerror(code)}"):
        read_corpus(folder / source)
    assert len(read_corpus(folder / source, exclude=["bob"]).recordings) == 1


def test_a_remote_folder_that_cannot_be_listed_is_not_empty(monkeypatch, tmp_path):
    memory, root = fsspec.filesystem("memory"), f"/{tmp_path.name}"
    memory.pipe({f"{root}/ann/a.wav": b"x", f"{root}/bob/s/b.wav": b"x"})
    assert len(read_corpus(f"memory:/{root}").recordings) == 2
    real = type(memory).ls

    def failing(self, path, **options):
        if path.endswith("bob/s"):
            raise PermissionError(errno.EACCES, "the token has expired", path)
        return real(self, path, **options)

    monkeypatch.setattr(type(memory), "ls", failing)
    with pytest.raises(InputError, match="bob/s: the token has expired"):
        read_corpus(f"memory:/{root}")
