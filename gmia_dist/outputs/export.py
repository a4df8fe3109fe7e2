"""Scores and signatures as files for other tools."""

import re
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gmia_dist.engine.steps import warn_if_out_of_date
from gmia_dist.errors import InputError
from gmia_dist.locations import Location, is_url, locate, replacing
from gmia_dist.outputs.wording import counted
from gmia_dist.scoring.method import Floats
from gmia_dist.store.gallery import StoredGallery, read_model
from gmia_dist.store.index import Recordings
from gmia_dist.store.layout import State
from gmia_dist.store.scores import ScoreTable
from gmia_dist.store.store import Store, fingerprint

LONGEST_NAME = 200  # characters in the name of a picture
_LISTS_IN_A_FOLDER = ("wav.scp", "utt2spk", "segments", "validated.tsv")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SUFFIXES = {".csv": "csv", ".npz": "npz", ".ark": "kaldi", ".txt": "kaldi", ".png": "png"}


class Exported(msgspec.Struct):
    what: str
    format: str
    path: str
    count: int
    model_id: str | None  # of the background model. Signatures compare only under the same one

    def __repr__(self) -> str:
        return f"wrote {counted(self.count, self.what.removesuffix('s'))} to {self.path}"


def export(store: Location, what: str, path: Location, *, format: str | None = None) -> Exported:
    """Write `scores` (csv, kaldi) or `signatures` (npz, csv, kaldi, png) to `path`.

    The format follows from the suffix. A path with none is a folder for pictures of faces.
    """
    opened, target = Store(store), Path(path).expanduser().absolute()
    if what not in _WRITERS:
        raise InputError(f"cannot export {what!r}. Choose scores or signatures.")
    chosen = format or _SUFFIXES.get(target.suffix.lower() or ".png", "")
    if chosen not in _WRITERS[what]:
        raise InputError(
            f"{path}: {what} are written as {', '.join(_WRITERS[what])}. End the name in "
            f"{'.csv or .txt' if what == 'scores' else '.npz, .csv or .ark'}, or give --format."
        )

    def write(state: State) -> Exported:
        check_output(opened, state, path, pictures=chosen == "png")
        if (what, chosen) == ("signatures", "kaldi"):
            check_output(opened, state, target.with_suffix(".scp"))
        result = ("scores", "score") if what == "scores" else ("gallery", "enroll")
        count = _WRITERS[what][chosen](opened, opened.result(state, *result), target)
        warn_if_out_of_date(state, result[0])
        gallery = state.published.get("gallery")
        model = gallery and opened.attributes(gallery)["model_id"]
        return Exported(what, chosen, str(target), count, model)

    return opened.snapshot(write)


def check_output(store: Store, state: State, path: Location, pictures: bool = False) -> None:
    """Refuse to write into the store, over what it was made from, or among its images."""
    if is_url(locate(path)):
        raise InputError(f"{path}: results are written to a local path")
    target = Path(path).expanduser().resolve()
    lists = [
        url for source in state.sources for url in (source.url, source.trials, source.labels) if url
    ]
    if probes := state.published.get("search_recordings"):
        lists.append(store.array(f"{probes}/source")[:1][0])
    sources = [Path(url).resolve() for url in lists]
    own = [*sources, *(source / name for source in sources for name in _LISTS_IN_A_FOLDER)]
    folders = [Path(store.url), *(sources if pictures else [])]
    inside = any(target.is_relative_to(folder) for folder in folders)
    replaced = list(target.glob("*.png")) if pictures else [target] * target.is_file()
    if inside or target in own or (replaced and _has_recording(store, state, replaced)):
        raise InputError(f"{path} is part of the store or of its sources. Choose another name.")
    if target.is_dir() and not pictures:
        raise InputError(f"{path} is a folder. Name a file.")


def _has_recording(store: Store, state: State, files: list[Path]) -> bool:
    """Whether the store lists one of these files, under any of its names."""
    tables = [path for path in store.reachable(state) if path.startswith("recordings/")]
    listed, found = Recordings(store, tables), [file.stat() for file in files if file.exists()]
    alike = map(Path, set(listed["url"][np.isin(listed["size"], [s.st_size for s in found])]))
    theirs = {(s.st_dev, s.st_ino) for s in map(Path.stat, filter(Path.exists, alike))}
    named = not set(map(str, files)).isdisjoint(listed["url"])
    return named or any((status.st_dev, status.st_ino) in theirs for status in found)


def csv_cell(text: str) -> str:
    """Text for a CSV file, which no spreadsheet takes for a formula."""
    formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    if formula and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _kaldi_key(text: str) -> str:
    if len(text.split()) != 1 or text != text.strip():
        raise InputError(f"Kaldi's files cannot hold {text!r}, which has white space. Use CSV.")
    return text


def _write_scores(store: Store, scores: str, path: Path, kaldi: bool) -> int:
    table, text = ScoreTable(store, scores), _kaldi_key if kaldi else csv_cell
    targets, listed = ["0", "1", ""], table.columns.get("trial_id", [""])
    probes = [] if kaldi and listed[0] else list(map(text, table.probes))
    labels = list(map(text, table.labels))
    with replacing(path) as file:
        file.write(b"" if kaldi else b"probe,label,score,target\n")
        for pairs in table.pairs():
            rows = zip(*(column.tolist() for column in pairs), strict=True)
            if kaldi and listed[0]:  # Kaldi's scripts join scores and trials by these ids
                named = zip(map(text, listed), rows, strict=True)
                lines = [f"{labels[b]} {name} {s:.9g}\n" for name, (_, b, s, _) in named]
            elif kaldi:
                lines = [f"{labels[b]} {probes[a]} {s:.9g}\n" for a, b, s, _ in rows]
            else:
                lines = [f"{probes[a]},{labels[b]},{s:.9g},{targets[t]}\n" for a, b, s, t in rows]
            file.write("".join(lines).encode())
    return int(table.attributes["pairs"])


def _signatures(store: Store, gallery: str) -> Iterator[tuple[str, Floats]]:
    rows = (row for tile, _ in StoredGallery.at(store, gallery).tiles() for row in tile)
    return zip(store.get(gallery, "label")["label"], rows, strict=True)


def _signatures_npz(store: Store, gallery: str, path: Path) -> int:
    arrays = store.get(gallery, "label", "lam", "segments")
    labels, features = arrays.pop("label"), store.attributes(gallery)["features"]
    rows = (signature for _, signature in _signatures(store, gallery))
    signatures = np.fromiter(rows, (np.float32, (features,)), len(labels))
    arrays["model_id"] = np.array(store.attributes(gallery)["model_id"])
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, label=labels.tolist(), signature=signatures, **arrays)
    return len(labels)


def _signatures_csv(store: Store, gallery: str, path: Path) -> int:
    with replacing(path) as file:
        for count, (label, signature) in enumerate(_signatures(store, gallery), 1):
            if count == 1:
                file.write(f"label,{','.join(f'x{n}' for n in range(len(signature)))}\n".encode())
            values = ",".join(f"{value:.9g}" for value in signature.tolist())
            file.write(f"{csv_cell(label)},{values}\n".encode())
    return count


def _signatures_kaldi(store: Store, gallery: str, path: Path) -> int:
    """A binary archive of float vectors, and beside it the script file that indexes it."""
    if path.suffix == ".scp":
        raise InputError(f"{path}: name the .ark file. The .scp file is written beside it.")
    lines = []
    with replacing(path) as ark:
        for label, signature in _signatures(store, gallery):
            ark.write(f"{_kaldi_key(label)} ".encode())
            lines.append(f"{label} {path}:{ark.tell()}\n")
            ark.write(b"\0BFV \4" + struct.pack("<i", len(signature)))
            ark.write(signature.astype("<f4").tobytes())
    with replacing(path.with_suffix(".scp")) as scp:
        scp.write("".join(lines).encode())
    return len(lines)


def grey_image(picture: NDArray[np.floating]) -> Image.Image:
    """A picture whose values, but for a few outliers, run from black to white."""
    grey = np.interp(picture, np.quantile(picture, [0.005, 0.995]), [0, 255])
    return Image.fromarray(grey.round().astype(np.uint8))


def _signatures_png(store: Store, gallery: str, folder: Path) -> int:
    front_end = StoredGallery.at(store, gallery).backend().front_end
    if front_end.medium != "image" or front_end.networks():
        raise InputError(
            f"{folder}: only the mutual faces of `faces` and `faces-paper` are written as "
            "pictures. End the name in .npz, .csv or .ark."
        )
    model = read_model(store, store.attributes(gallery)["model"])
    labels = store.get(gallery, "label")["label"].tolist()
    alike = Counter(label.casefold() for label in labels)  # one name to some file systems
    for label, signature in _signatures(store, gallery):
        name = quote(label, safe="").replace(".", "%2E")
        if len(name) > LONGEST_NAME or alike[label.casefold()] > 1:
            name = f"{name[:LONGEST_NAME]}-{fingerprint(label)[:8]}"
        with replacing(folder / f"{name}.png") as file:
            grey_image(front_end.picture(signature, model)).save(file, "PNG")
    return len(labels)


_WRITERS: dict[str, dict[str, Callable[[Store, str, Path], int]]] = {
    "scores": {
        "csv": partial(_write_scores, kaldi=False),
        "kaldi": partial(_write_scores, kaldi=True),
    },
    "signatures": {
        "npz": _signatures_npz,
        "csv": _signatures_csv,
        "kaldi": _signatures_kaldi,
        "png": _signatures_png,
    },
}
