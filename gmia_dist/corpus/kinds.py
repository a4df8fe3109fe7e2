"""Which files are recordings, and of which medium."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from gmia_dist.corpus.listing import read_heads
from gmia_dist.errors import InputError
from gmia_dist.media.kinds import HEAD_BYTES, kind_of
from gmia_dist.media.vectors import format_of

EXTENSIONS = {
    "audio": "wav wave flac mp3 ogg oga opus sph nist wv1 wv2 aif aiff aifc au snd caf w64 rf64 "
    "voc m4a m4b mp4 m4v mov avi aac ac3 webm mka mkv 3gp amr wma wv ape",
    "image": "png jpg jpeg jfif gif bmp tif tiff pgm ppm pbm pnm webp jp2 avif heic heif",
    "vectors": "npy",
    # Transcripts, notes, set-aside copies, and cameras' raw files, which open as a thumbnail.
    "": "txt phn wrd lab textgrid trn stm ctm rttm srt vtt csv tsv json jsonl xml html md pdf log "
    "aae xmp info ini db toml yaml scp ark npz parquet zip gz tar bad bak orig old tmp part "
    "arw dng nef nrw pef srw thm",
}
MEDIA = [medium for medium in EXTENSIONS if medium]
BY_EXTENSION = {ending: medium for medium, text in EXTENSIONS.items() for ending in text.split()}
BULK = (".ark", ".npz", ".parquet")  # of vectors, which a folder of recordings passes over
VIDEO = (".mov", ".mp4", ".m4v", ".avi", ".webm", ".mkv", ".3gp")
BY_KIND = {"audio or video": "audio", "an image": "image", "a NumPy array": "vectors"}
# What people give in place of a manifest, by its extension, and what they can do about it.
OTHERS = {
    "xlsx xlsm xls ods numbers": "a spreadsheet. Save it as CSV in UTF-8",
    "pkl pickle joblib pt pth ckpt": "a pickle, which is never loaded. Use numpy.save instead",
    "h5 hdf5 mat safetensors": "a file of named arrays. Save the vectors with numpy.savez",
    "arrow feather": "an Arrow table. Save it as Parquet",
    "db sqlite sqlite3": "a database. Export its table as CSV",
    "rttm stm ctm textgrid": "a list of turns, with no paths. Write them as path,label,start,end",
    "yaml yml toml": "a file of settings, or a manifest in YAML. Save a manifest as JSON or CSV",
    "onnx": "a network. Name it with --set network=FILE",
}
MAGIC_BYTES = 16
SAMPLED = 8  # files that are opened to learn what an unknown extension holds


def media_of(urls: Sequence[str], sizes: Sequence[int]) -> list[str]:
    """The medium of each file, or "" for what is no recording."""
    # A file with no extension has a slash in its "ending", and so is judged alone.
    media, unknown = [], defaultdict(list)
    for row, url in enumerate(urls):
        ending = url.rpartition(".")[2].lower()
        media.append(BY_EXTENSION.get(ending, ""))
        if ending not in BY_EXTENSION and sizes[row]:
            unknown[ending].append(row)
    sampled = [(ending, urls[row]) for ending, rows in unknown.items() for row in rows[:SAMPLED]]
    heads = read_heads([url for _, url in sampled], MAGIC_BYTES)
    for (ending, _), head in zip(sampled, heads, strict=True):
        if medium := BY_KIND.get(kind_of(head) or ""):
            for alike in unknown.pop(ending, ()):
                media[alike] = medium
    return media


def what_is(location: str) -> str | None:
    """The words that follow "it is" for a file that was refused, unless it is just some text."""
    ending = location.removesuffix(".gz").rpartition(".")[2].lower()
    if kind := next((kind for ends, kind in OTHERS.items() if ending in ends.split()), None):
        return kind
    head = read_heads([location], HEAD_BYTES)[0]
    if format_of(head) in ("ark", "parquet") or ending == "npz":
        return "a file of vectors or a Parquet table, which can only be the source"
    is_packed_text = location.endswith(".gz") and ending != "tar"
    return None if is_packed_text or (kind := kind_of(head)) == "text" else kind


def commonest(media: Iterable[str]) -> str | None:
    """The medium of most files. Audio wins a tie with its cover pictures or features."""
    counts = Counter(media)
    medium = max(MEDIA, key=counts.__getitem__)
    return medium if counts[medium] else None


def folder_medium(folder: str, names: Sequence[str], media: Sequence[str]) -> str | None:
    """The commonest medium, unless that is only the sound of the videos among some photos."""
    if (medium := commonest(media)) != "audio" or not (photos := media.count("image")):
        return medium
    stems = {n.rpartition(".")[0] for n, kind in zip(names, media, strict=True) if kind == "image"}
    videos = [name for name in names if name.lower().endswith(VIDEO)]
    live = sum(name.lower().endswith(".mov") and name[:-4] in stems for name in videos)
    if photos > media.count("audio") - live:
        return "image"
    if photos > media.count("audio") - len(videos) and 10 * photos > len(videos):
        raise InputError(
            f"{folder} holds {photos:,} pictures and {len(videos):,} videos. Add --preset faces "
            "for the pictures, or --preset speech for the sound of the videos."
        )
    return medium


def listed_medium(location: str, urls: pd.Series, sizes: pd.Series, asked: str | None) -> str:
    """The medium of the files that a list names."""
    first = ~urls.duplicated()
    files = urls[first].tolist()
    media = media_of(files, sizes[first].to_numpy())
    media = [
        "vectors" if url.endswith(BULK) else kind for url, kind in zip(files, media, strict=True)
    ]
    found = commonest(media)
    if asked and found and asked not in media:
        raise InputError(f"{location} lists {found} files, but the preset is for {asked}")
    if not (found or asked) and format_of(read_heads(files[:1], HEAD_BYTES)[0]):
        return "vectors"
    if not (medium := asked or found):
        raise InputError(
            f"{location} lists no file known as audio, an image or .npy vectors. "
            "If they are one of these, say which with --preset."
        )
    return medium
