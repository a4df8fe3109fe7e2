"""What users would run instead. Each is a process of its own, and imports nothing of ours.

Usage: python peers.py NAME ARGUMENT...
"""

import csv
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

THREADS = 2


def decode(corpus):
    import soundfile

    def read(path):
        with soundfile.SoundFile(path) as file:
            while len(file.read(1 << 20, dtype="int16")) == 1 << 20:
                pass

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(read, Path(corpus).glob("*/*")))


def lhotse(corpus, out):
    """Log spectra of 250 ms at 6.8 kHz, stored uncompressed, which is its fastest way."""
    _one_thread_each()
    from lhotse import CutSet, NumpyFilesWriter, RecordingSet
    from lhotse.features.kaldi.extractors import LogSpectrogram, LogSpectrogramConfig

    pattern = f"*{next(Path(corpus).glob('*/*')).suffix}"
    recordings = RecordingSet.from_dir(corpus, pattern, num_jobs=THREADS, recording_id=_unique)
    config = LogSpectrogramConfig(
        sampling_rate=6800, frame_length=0.25, frame_shift=0.25, round_to_power_of_two=False
    )
    CutSet.from_manifests(recordings.resample(6800)).compute_and_store_features(
        LogSpectrogram(config), out, THREADS, storage_type=NumpyFilesWriter, progress_bar=False
    )


def _unique(path):
    return f"{path.stem}-{path.parent.name}"


def _one_thread_each():
    """With a process for each core, more threads make PyTorch ten times slower."""
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def _in_processes(work, corpus, *arguments):
    _one_thread_each()
    paths = list(Path(corpus).glob("*/*"))
    with ProcessPoolExecutor(THREADS) as pool:
        shares = [pool.submit(work, paths[first::THREADS], *arguments) for first in range(THREADS)]
        for share in shares:
            share.result()


def sherpa(corpus, network):
    _in_processes(_sherpa, corpus, network)


def _sherpa(paths, network):
    import sherpa_onnx
    import soundfile

    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=network, num_threads=1)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
    for path in paths:
        samples, rate = soundfile.read(path, dtype="float32")
        stream = extractor.create_stream()
        stream.accept_waveform(rate, samples)
        stream.input_finished()
        extractor.compute(stream)


def campplus(corpus):
    """3D-Speaker's CAM++ in PyTorch, with untrained weights, which take the same time."""
    _in_processes(_campplus, corpus)


def _campplus(paths):
    import kaldi_native_fbank as knf
    import numpy as np
    import soundfile
    import torch
    from speakerlab.models.campplus.DTDNN import CAMPPlus

    network, options = CAMPPlus(feat_dim=80, embedding_size=192).eval(), knf.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    for path in paths:
        samples, rate = soundfile.read(path, dtype="float32")
        fbank = knf.OnlineFbank(options)
        fbank.accept_waveform(rate, samples)
        frames = np.array([fbank.get_frame(n) for n in range(fbank.num_frames_ready)])
        with torch.inference_mode():
            network(torch.from_numpy(frames - frames.mean(axis=0))[None])


def resemblyzer(corpus):
    _in_processes(_embed, corpus)


def _embed(paths):
    import soundfile
    from resemblyzer import VoiceEncoder, preprocess_wav

    encoder = VoiceEncoder("cpu", verbose=False)
    for path in paths:
        encoder.embed_utterance(preprocess_wav(*soundfile.read(path, dtype="float32")))


def fisherfaces(manifest):
    """The Tan-Triggs filter, then OpenCV's recogniser. Prints the rank-1 error."""
    import cv2
    import numpy as np

    def tan_triggs(path, gamma=0.2, alpha=0.1, tau=10.0):
        x = cv2.pow(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype(np.float32), gamma)
        x = cv2.GaussianBlur(x, (0, 0), 1) - cv2.GaussianBlur(x, (0, 0), 2)
        x /= np.mean(np.abs(x) ** alpha) ** (1 / alpha)
        x /= np.mean(np.minimum(np.abs(x), tau) ** alpha) ** (1 / alpha)
        return cv2.normalize(np.tanh(x / tau), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)

    rows = list(csv.DictReader(Path(manifest).read_text().splitlines()))
    images = [tan_triggs(Path(manifest).parent / row["path"]) for row in rows]
    labels = np.unique([row["label"] for row in rows], return_inverse=True)[1].astype(np.int32)
    enrolled = np.array([row["role"] == "enroll" for row in rows])
    recogniser = cv2.face.FisherFaceRecognizer_create()
    recogniser.train([images[at] for at in np.flatnonzero(enrolled)], labels[enrolled])
    wrong = [recogniser.predict(images[at])[0] != labels[at] for at in np.flatnonzero(~enrolled)]
    print(np.mean(wrong))


def _embed_photos(paths, detector, network, every):
    import cv2
    import numpy as np
    import onnxruntime

    cv2.setNumThreads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(network, options)
    finder = cv2.FaceDetectorYN.create(detector, "", (250, 250))
    places = np.float32([[38.3, 51.7], [73.5, 51.5], [56, 71.7], [41.5, 92.4], [70.7, 92.2]])
    mean, deviation = np.float32([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]])[..., None, None]
    found = []
    for path in paths:
        image = cv2.imread(path)
        finder.setInputSize(size := image.shape[1::-1])
        faces = finder.detect(image)[1]
        faces = [] if faces is None else list(faces)
        faces.sort(key=lambda face: np.hypot(*(2 * face[:2] + face[2:4] - size)))
        for face in faces[: None if every else 1]:
            move = cv2.estimateAffinePartial2D(face[4:14].reshape(5, 2), places, method=cv2.LMEDS)
            crop = cv2.dnn.blobFromImage(cv2.warpAffine(image, move[0], (112, 112)), swapRB=True)
            session.run(None, {session.get_inputs()[0].name: (crop - mean) / deviation})
            found.append([path, *face[:4].tolist()])
    return found


def photos(corpus, detector, network, faces):
    """Embed "every" face or the "main" one, and print each one's file, left, top, width, height."""
    paths = sorted(map(str, Path(corpus).rglob("*.jpg")))
    with ProcessPoolExecutor(THREADS) as pool:
        shares = [
            pool.submit(_embed_photos, paths[n::THREADS], detector, network, faces == "every")
            for n in range(THREADS)
        ]
        print(json.dumps([face for share in shares for face in share.result()]))


def roc(scores):
    import pandas as pd
    from sklearn.metrics import roc_curve

    table = pd.read_csv(scores)
    false_accept, hit, _ = roc_curve(table["target"], table["score"])
    print(false_accept[abs(1 - hit - false_accept).argmin()])


def faiss(labels, probes):
    import faiss
    import numpy as np

    rows, queries = np.load(labels), np.load(probes)
    faiss.normalize_L2(rows)
    index = faiss.IndexFlatIP(rows.shape[1])
    index.add(rows)
    index.search(queries, 5)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
