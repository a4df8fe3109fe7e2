"""Which files are recordings, and of which medium."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from gmia_dist.corpus.listing import read_heads

EXTENSIONS = {
    "audio": "wav wave flac mp3 ogg oga opus sph nist wv1 wv2 aif aiff aifc au snd caf w64 rf64 "
    "voc m4a m4b mp4 mov aac webm mka mkv 3gp amr wma",
    "image": "png jpg jpeg jfif gif bmp tif tiff pgm ppm pbm pnm webp jp2 avif heic",
    "vectors": "npy",
    # Transcripts, notes and set-aside copies, which are not worth opening.
    "": "txt phn wrd lab textgrid trn stm ctm rttm srt vtt csv tsv json jsonl xml html md pdf log "
    "info ini db toml yaml scp ark zip gz tar bad bak orig old tmp part",
}
MEDIA = [medium for medium in EXTENSIONS if medium]
BY_EXTENSION = {ending: medium for medium, text in EXTENSIONS.items() for ending in text.split()}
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
    endings = [url.rpartition(".")[2].lower() for url in urls]
    media = [BY_EXTENSION.get(ending, "") for ending in endings]
    # A file with no extension has a slash in its "ending", and so is judged alone.
    unknown = defaultdict(list)
    for row, ending in enumerate(endings):
        if ending not in BY_EXTENSION:
            unknown[ending].append(row)
    sampled = [row for rows in unknown.values() for row in rows[:SAMPLED] if sizes[row]]
    heads = read_heads([urls[row] for row in sampled], MAGIC_BYTES)
    for row, head in zip(sampled, heads, strict=True):
        if match := MAGIC.match(head):
            for alike in unknown.pop(endings[row], ()):
                media[alike] = str(match.lastgroup)
    return media


def commonest(media: Sequence[str]) -> str | None:
    """The medium of most files. Audio wins a tie with its cover pictures or features."""
    counts = Counter(media)
    medium = max(MEDIA, key=counts.__getitem__)
    return medium if counts[medium] else None
