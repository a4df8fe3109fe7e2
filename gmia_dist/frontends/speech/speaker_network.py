"""A pretrained speaker network: the features that it expects, and its embeddings of them."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import InputError, import_extra
from gmia_dist.frontends.networks import open_session
from gmia_dist.frontends.speech.fbank import WINDOWS, Fbank
from gmia_dist.scoring.method import Floats

Precision = Literal["auto", "int8", "float32"]

BATCH_FRAMES = 2400  # in one run: enough to repay its overhead, and few enough to stay in cache
LEVEL = 0.05  # the root mean square that audio is given, at a full scale of 1
CAM_PLUS_PLUS = b"cam_layer"  # in the names of that architecture's weights
KNOWN = (
    "It must have the metadata of sherpa-onnx's speaker networks, or be an export by WeSpeaker, "
    "whose input `feats` is (batch, frames, bands)."
)


class SpeakerNetwork:
    """An ONNX file from 3D-Speaker, WeSpeaker or NeMo. Threads may share it."""

    def __init__(self, content: bytes, name: str, precision: Precision) -> None:
        self.session = open_session(content, name)
        self.inputs = self.session.get_inputs()
        self.output = self.session.get_outputs()[-1].name  # NeMo puts class scores first
        try:
            self._read_metadata(self.session.get_modelmeta().custom_metadata_map)
            trial = self._run(self._babble(0)[None, :50])
            if trial.ndim != 2 or trial.shape[1] < 2 or not np.isfinite(trial).all():
                raise ValueError(f"its output, of shape {trial.shape}, is no embedding")
        except MemoryError:
            raise
        except Exception as error:  # the runtime's errors have no base of their own
            cause = f"its metadata lack {error}" if isinstance(error, KeyError) else str(error)
            cause = " ".join(cause.rpartition(" : ")[2].split())
            raise InputError(f"{name}: not a speaker network: {cause}\n{KNOWN}") from error
        self.one_by_one = self.inputs[0].shape[0] == 1
        self.integers = precision == "int8" or (precision == "auto" and CAM_PLUS_PLUS in content)
        # It is rewritten on first use, which spares a second where it is only checked.
        self._name, self._lock, self._original = name, threading.Lock(), content

    def _read_metadata(self, metadata: dict[str, str]) -> None:
        first = self.inputs[0]
        self.toolkit = metadata.get("framework", "wespeaker" if first.name == "feats" else "")
        self.normalisation = metadata.get("feature_normalize_type", "")
        rate = int(metadata.get("sample_rate", 16000))
        if not self.toolkit or len(first.shape) != 3:
            raise ValueError(f"its input is `{first.name}`, of shape {first.shape}")
        bands = first.shape[2] if isinstance(first.shape[2], int) else 80
        if self.toolkit == "3d-speaker":
            self.fbank = Fbank(rate, bands)
        elif self.toolkit == "wespeaker":  # it is always trained so, though its metadata omit it
            self.fbank, self.normalisation = Fbank(rate, bands, "hamming"), "global-mean"
        elif self.toolkit == "nemo":
            times = int(metadata["window_size_ms"]), int(metadata["window_stride_ms"])
            bands, window = int(metadata["feat_dim"]), metadata["window_type"]
            self.fbank = Fbank(rate, bands, window, *times, librosa=True)
        else:
            raise ValueError(f"its framework is {self.toolkit!r}")
        if self.fbank.window not in WINDOWS:
            raise ValueError(f"its window is {self.fbank.window!r}")
        if self.normalisation not in ("", "global-mean", "per_feature"):
            raise ValueError(f"its features are normalised by {self.normalisation!r}")
        full_scale = metadata.get("normalize_samples", "0" if self.toolkit == "wespeaker" else "1")
        self.level = LEVEL if int(full_scale) else LEVEL * 2**15

    def features(self, frames: Floats) -> Floats:
        """The (frames, bands) features of frames of audio. Their level does not matter."""
        return self.fbank(frames * (self.level / (frames[::2].std() or 1)))

    def normalise(self, features: Floats) -> Floats:
        """The features of one row, as the network takes them."""
        if self.normalisation:
            features = features - features.mean(axis=0)
        if self.normalisation == "per_feature":
            features /= features.std(axis=0) + 1e-5
        return features

    def embed(self, rows: Sequence[Floats]) -> list[Floats]:
        """The embedding of each row of features. Nothing is padded, so none depends on another."""
        if rows:
            self._rewrite()
        alike = defaultdict(list)
        for number, row in enumerate(rows):
            alike[len(row)].append(number)
        embeddings: dict[int, Floats] = {}
        for frames, numbers in alike.items():
            runs = len(numbers) if self.one_by_one else -(-len(numbers) * frames // BATCH_FRAMES)
            for batch in np.array_split(numbers, min(runs, len(numbers))):
                stack = np.stack([self.normalise(rows[number]) for number in batch])
                embeddings.update(zip(batch, self._run(stack), strict=True))
        return [embeddings[number] for number in range(len(rows))]

    def _rewrite(self) -> None:
        with self._lock:
            if not self._original:
                return
            content = _pooled_as_trained(self._original)
            if self.integers:
                from gmia_dist.frontends.quantise import quantise

                example = self._feed(np.concatenate([self._babble(n) for n in range(4)])[None])
                content = quantise(content, example, self._name)
            self.session, self._original = open_session(content, self._name), b""

    def _run(self, stack: Floats) -> Floats:
        return self.session.run([self.output], self._feed(stack))[0]

    def _feed(self, stack: Floats) -> dict[str, NDArray[Any]]:
        arrays: list[NDArray[Any]] = [stack]
        if self.toolkit == "nemo":
            arrays = [stack.mT.copy(), np.full(len(stack), stack.shape[1], dtype=np.int64)]
        return {each.name: array for each, array in zip(self.inputs, arrays, strict=False)}

    def _babble(self, seed: int) -> Floats:
        """The features of random buzzes and hisses, which stir a network much as speech does."""
        rng = np.random.default_rng(seed)
        length, pitch = self.fbank.rate * 3 // 20, rng.uniform(80, 280) / self.fbank.rate
        places = np.log1p(np.fft.rfftfreq(length, 1 / self.fbank.rate) / 667)
        syllables = []
        for _ in range(16):
            glide = np.linspace(rng.uniform(0.8, 1.2), rng.uniform(0.8, 1.2), length)
            phase = np.cumsum(pitch * glide)
            voiced = rng.random() < 0.75
            source = np.diff(phase % 1, prepend=0) if voiced else rng.normal(0, 0.1, length)
            gains = np.interp(places, np.linspace(0, 2.6, 16), rng.normal(rng.normal(), 1.5, 16))
            sound = np.fft.irfft(np.fft.rfft(source) * np.exp(gains), length)
            syllables.append(sound * np.hanning(length))
        samples = np.concatenate(syllables)
        samples += rng.normal(0, 1e-3 * samples.std(), len(samples))
        return self.normalise(self.features(self.fbank.frames(samples.astype(np.float32))))


def _pooled_as_trained(content: bytes) -> bytes:
    """The network, with each average pool that has no padding told not to count any.

    Otherwise some runtimes divide a last, partial window by the whole width, as PyTorch does not.
    """
    model = import_extra("onnx", "neural").load_from_string(content)
    for node in model.graph.node:
        given = (
            {each.name: each for each in node.attribute} if node.op_type == "AveragePool" else {}
        )
        if {"count_include_pad", "pads"} <= given.keys() and not any(given["pads"].ints):
            given["count_include_pad"].i = 0
    return model.SerializeToString()
