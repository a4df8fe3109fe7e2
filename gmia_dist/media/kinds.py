"""What a file is by its first bytes, so that a refusal can name it."""

import re

HEAD_BYTES = 4096  # enough to tell by

# The first match counts.
_KINDS = {
    "an empty file": rb"\Z",
    "nothing but zeros at its start, as after an interrupted copy": rb"\0+\Z",
    "a Git LFS pointer. Fetch the file with: git lfs pull": rb"version https://git-lfs",
    "the metadata that macOS keeps beside a file": rb"\0\x05\x16\x07",
    "an archive. Unpack it": rb"PK\x03\x04|\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|Rar!|.{257}ustar",
    "a PDF or PostScript document": rb"%PDF|%!PS",
    "a NumPy array": rb"\x93NUMPY",
    "a MIDI score": rb"MThd",
    "a playlist. Name the files that it lists": rb"#EXTM3U|ffconcat|\[playlist]",
    "a camera's raw picture. Export it as JPEG": rb"II\*\0.{4}CR|IIRO|IIU\0|FUJIFILM|.{4}ftypcrx",
    "a JPEG XL picture. Export it as JPEG": rb"\xff\x0a|.{4}JXL ",
    "a Photoshop document. Export it as JPEG": rb"8BPS",
    "an image": rb"\xff\xd8\xff|\x89PNG|GIF8|P[1-6]\s+[#\d]|BM.{4}\0{4}|II\*\0|MM\0\*|RIFF.{4}WEBP"
    rb"|.{4}(?:jP  |ftyp(?:avi[fs]|hei[cxms]|m[is]f1))",
    "audio or video": rb"RIF[FX].{4}(?:WAVE|AVI )|riff\.\x91|RF64|FORM.{4}AIF|caff\0|\.snd|fLaC"
    rb"|OggS|ID3[\2-\4]|NIST_1A|#!AMR|\x1aE\xdf\xa3|\xff[\xe2-\xfd]|.{4}ftyp",
    "a web page, SVG or other markup": rb"\s*<[!?a-zA-Z]",
    "text": rb"[\t\n\r -~\x80-\xf4]+\Z",
}


def kind_of(head: bytes) -> str | None:
    """The words that follow "it is", for a file that begins with `head`."""
    return next((kind for kind, start in _KINDS.items() if re.match(start, head, re.DOTALL)), None)
