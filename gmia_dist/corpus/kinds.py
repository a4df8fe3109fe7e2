"""Which files are recordings, and of which medium."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from gmia_dist.corpus.listing import read_heads
from gmia_dist.errors import InputError

EXTENSIONS = {
    "audio": "wav wave flac mp3 ogg oga opus sph nist wv1 wv2 aif aiff aifc au snd caf w64 rf64 "
    "voc m4a m4b mp4 mov aac webm mka mkv 3gp amr wma",
    "image": "png jpg jpeg jfif gif bmp tif tiff pgm ppm pbm pnm webp jp2 avif heic heif",
    "vectors": "npy",
    # Transcripts, notes and set-aside copies, which are not worth opening.
    "": "txt phn wrd lab textgrid trn stm ctm rttm srt vtt csv tsv json jsonl xml html md pdf log "
    "aae xmp info ini db toml yaml scp ark zip gz tar bad bak orig old tmp part",
}
MEDIA = [medium for medium in EXTENSIONS if medium]
BY_EXTENSION = {ending: medium for medium, text in EXTENSIONS.items() for ending in text.split()}
VIDEO = (".mov", ".mp4", ".webm", ".mkv", ".3gp")
MAGIC = re.compile(
    rb"(?P<audio>RIFF....WAVE|RF64|fLaC|OggS|NIST_1A|FORM....AIF|ID3[\2-\4]|\.snd|caff\0|....ftypM4A)"
    rb"|(?P<image>GIF8[79]a|\x89PNG|\xff\xd8\xff|P[1-6]\s+[#\d]|II\*\0|MM\0\*|BM....\0{4}|RIFF....WEBP)"
    rb"|(?P<vectors>\x93NUMPY)",
    re.DOTALL,
)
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
        if match := MAGIC.match(head):
            for alike in unknown.pop(ending, ()):
                media[alike] = str(match.lastgroup)
    return media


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
    media = media_of(urls[first].to_numpy(), sizes[first].to_numpy())
    found = commonest(media)
    if asked and found and asked not in media:
        raise InputError(f"{location} lists {found} files, but the preset is for {asked}")
    if not (medium := asked or found):
        raise InputError(
            f"{location} lists no file known as audio, an image or .npy vectors. "
            "If they are one of these, say which with --preset."
        )
    return medium
