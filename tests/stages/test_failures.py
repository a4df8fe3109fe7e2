import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest

import gmia_dist
from gmia_dist.errors import InputError, StoreError
from gmia_dist.synthetic.voices import write_voices
from tests.cluster.harness import until
from tests.corpora import (
    COMMAND,
    assert_same_results,
    command,
    rows_of,
    save,
    write_folder,
    write_manifest,
    write_protocol,
)
from tests.watch import decoded, full_disk

# Every Python process of a test loads this. It acts when a worker opens a recording.
SITE = """
import os, signal, sys, time
def hook(event, arguments):
    path = str(arguments[0]) if event == "open" else ""
    if path.endswith("poison.npy"):
        os.kill(os.getpid(), signal.SIGKILL)
    if path.endswith("slow.npy"):
        with open(path + ".pid", "w") as file:
            file.write(str(os.getpid()))
        while not os.path.exists(path + ".go"):
            time.sleep(0.02)
sys.addaudithook(hook)
"""


@pytest.fixture
def hooked(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(SITE)
    return {**os.environ, "PYTHONPATH": str(tmp_path / "site")}


def test_bad_recordings_are_skipped_named_and_counted(tmp_path, client, caplog):
    corpus, store = write_folder(tmp_path / "c"), tmp_path / "s.zarr"
    (corpus / "a/0.npy").write_bytes(b"")
    (corpus / "b/0.npy").write_bytes((corpus / "b/0.npy").read_bytes()[:-8])
    save(corpus / "c/0.npy", rows_of("c", 0) * np.nan)
    save(corpus / "g/0.npy", rows_of("g", 0, width=5))
    with pytest.raises(InputError, match="--strict: 4 "):
        gmia_dist.run(corpus, store, strict=True, client=client)
    for _ in range(2):  # also when nothing is decoded again
        caplog.clear()
        summary = gmia_dist.run(corpus, store, client=client)
        assert [each.recording for each in summary.skipped] == [f"{x}/0.npy" for x in "abcg"]
        assert all(f"{each.recording}: {each.cause}" in caplog.text for each in summary.skipped)
    assert (summary.signatures, summary.empty_labels) == (6, ["g"])
    assert "4 recordings skipped" in str(summary)
    assert "5 values" in gmia_dist.open(store).skipped.sel(unused="g/0.npy").item()


def test_a_run_with_nothing_usable_fails_and_keeps_the_last_result(tmp_path, client):
    corpus, store = write_folder(tmp_path / "c"), tmp_path / "s.zarr"
    before = gmia_dist.run(corpus, store, client=client)
    for path in corpus.glob("*/*"):
        path.write_bytes(b"junk")
    with pytest.raises(InputError, match="none of the 24 recordings"):
        gmia_dist.run(corpus, store, client=client)
    assert gmia_dist.info(store) == before


def test_a_probe_that_is_also_enrolled_is_reported(tmp_path, client):
    manifest = write_protocol(tmp_path)
    save(tmp_path / "0/5.npy", rows_of("a", 1))
    summary = gmia_dist.run(manifest, tmp_path / "s.zarr", client=client)
    assert summary.duplicates == [("0/5.npy", "0/1.npy")]


def test_a_probe_that_overlaps_an_enrolled_span_is_reported(tmp_path, client):
    write_voices(tmp_path, 1, 1, seconds=4)
    spans = [("enroll", 1, 2), ("probe", "", 1), ("probe", 1.5, 3), ("probe", 2, "")]
    rows = [("speaker00/0.wav", "a", *span) for span in spans]
    manifest = write_manifest(tmp_path / "m.csv", rows, ("path", "label", "role", "start", "end"))
    gmia_dist.scan(manifest, tmp_path / "s.zarr")
    summary = gmia_dist.extract(tmp_path / "s.zarr", client=client)
    assert summary.duplicates == [("speaker00/0.wav#t=1.5,3", "speaker00/0.wav#t=1,2")]


def test_a_full_disk_is_a_clear_error_and_the_resume_decodes_nothing_again(tmp_path, client):
    corpus, store = write_folder(tmp_path / "c"), tmp_path / "s.zarr"
    decoded(client)
    with full_disk(client, here=40), pytest.raises(StoreError, match="No space left"):
        gmia_dist.run(corpus, store, client=client)
    assert len(decoded(client)) == 24
    assert gmia_dist.run(corpus, store, client=client).signatures == 6
    assert decoded(client) == []


def test_a_file_that_kills_its_worker_costs_that_file_alone(tmp_path, hooked):
    corpus = write_folder(tmp_path / "c", "ab", recordings=3)
    save(corpus / "a/poison.npy", rows_of("a", 9))
    line = ["run", corpus, tmp_path / "s.zarr", "--json"]
    assert command(*line, env=hooked).returncode == -signal.SIGKILL  # too small for a cluster
    assert command(*line, env=hooked).returncode == 0  # which the crash brings in
    done = command(*line, env=hooked)  # and which the skipped file keeps
    summary = json.loads(done.stdout)
    assert summary["skipped"] == [{"recording": "a/poison.npy", "cause": "it crashes the decoder"}]
    assert summary["segments"] == 18
    assert "Traceback" not in done.stderr


@contextmanager
def stalled_run(corpus, store, env):
    """A run that has written some parts, and whose last worker waits in `slow.npy`."""
    slow = save(corpus / "f/slow.npy", rows_of("f", 9, width=4000))
    arguments = [*COMMAND, "run", corpus, store, "--workers", "2"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # as in a terminal
    with subprocess.Popen(arguments, env=env, start_new_session=True, **pipes) as process:
        try:
            mark = slow.with_suffix(".npy.pid")
            while not (mark.exists() and mark.read_text() and any(store.glob("parts/*/zarr.json"))):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            yield process, int(mark.read_text())
        finally:
            process.kill()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("how", ["ctrl-c", "sigkill", "lost worker"])
def test_an_interrupted_run_leaves_no_process_and_resumes(tmp_path, hooked, client, how):
    corpus, store = write_folder(tmp_path / "c", width=4000), tmp_path / "s.zarr"
    with stalled_run(corpus, store, hooked) as (process, worker):
        family = psutil.Process(process.pid).children(recursive=True)
        if how == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        else:
            os.kill(process.pid if how == "sigkill" else worker, signal.SIGKILL)
        if how == "lost worker":
            (corpus / "f/slow.npy.go").touch()
        _, messages = process.communicate(timeout=60)
    assert process.returncode == {"ctrl-c": 1, "sigkill": -9, "lost worker": 0}[how]
    assert "Traceback" not in messages
    until(lambda: not any(map(is_alive, family)), 30)
    receipts = [json.loads(part.read_bytes()) for part in store.glob("parts/*/zarr.json")]
    done = {key for part in receipts for key in part["attributes"]["receipts"]["key"]}
    decoded(client)
    gmia_dist.run(corpus, store, client=client)
    assert len(decoded(client)) == 25 - len(done) < 25
    gmia_dist.run(corpus, tmp_path / "fresh.zarr", client=client)
    assert_same_results(store, tmp_path / "fresh.zarr")


SCRIPT = """
import gc, os, sys, gmia_dist, numpy, threadpoolctl
def state():
    threads = [each["num_threads"] for each in threadpoolctl.threadpool_info()][:1]
    return dict(os.environ), gc.isenabled(), gc.get_threshold(), threads, sys.modules["__main__"]
before = state()
small = gmia_dist.run("c", "small.zarr").signatures, "distributed" in sys.modules
print(*small, gmia_dist.run("c", "s.zarr", workers=1).signatures, state() == before)
"""


def test_a_script_needs_no_main_guard_and_is_left_as_it_was(tmp_path):
    write_folder(tmp_path / "c")
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.stdout, done.stderr) == ("6 False 6 True\n", "")
