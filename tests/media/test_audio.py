import errno
import io
import os
import random
import struct
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import av
import fsspec
import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

from gmia_dist.errors import MissingExtraError, UnusableError
from gmia_dist.media import ffmpeg
from gmia_dist.media.audio import read_audio
from gmia_dist.media.view import View

RATE = 16_000
WHOLE = View()
CASES = int(os.environ.get("GMIA_FUZZ_CASES", 15))
ID3 = b"ID3\4\0\0\0\0\0\12" + bytes(10)
CHUNKED = ["WAV", "WAVEX", "W64", "RF64", "AIFF", "AU", "CAF"]
SNDFILE = [*CHUNKED, "NIST", "FLAC", "OGG", "MP3"]
FFMPEG = {"ipod": "aac", "adts": "aac", "webm": "libopus", "opus": "libopus"}


def tone(seconds, rate=RATE, start=0.0):
    """A rising note, so that a shift in time shows."""
    t = start + np.arange(round(seconds * rate)) / rate
    return 0.5 * np.sin(2 * np.pi * (200 * t + t**2))


def voice(seed, seconds=6):
    """Noise in bursts, like syllables."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=seconds * RATE) * np.repeat(rng.random(seconds * 8) ** 3, RATE // 8) / 5


def encoded(samples, kind="WAV", subtype=None, rate=RATE, **options):
    if kind in FFMPEG:
        return muxed(samples, kind, FFMPEG[kind])
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=kind, **options)
    return file.getvalue()


class Pipe:
    def __init__(self):
        file = io.BytesIO()
        self.write, self.getvalue = file.write, file.getvalue


def muxed(samples, kind, codec, file_type=io.BytesIO, muted=(0, 0), **options):
    """As FFmpeg writes it, with no packets between the two times of `muted`."""
    file = file_type()
    with av.open(file, "w", format=kind, options={"flush_packets": "1", **options}) as container:
        stream = container.add_stream(codec, rate=RATE, layout="mono")
        container.start_encoding()  # before the encoder knows the length
        packets = []
        for at in range(0, len(samples), 1600):
            frame = av.AudioFrame.from_ndarray(np.float32([samples[at : at + 1600]]), "flt", "mono")
            frame.rate, frame.pts = RATE, at
            packets += stream.encode(frame)
        for packet in packets + stream.encode(None):
            if not muted[0] <= float((packet.pts or 0) * packet.time_base) < muted[1]:
                container.mux(packet)
    return file.getvalue()


def unclosed(samples, kind, subtype=None, closed_at=0, **options):
    """What libsndfile has written, when it last updated the header after `closed_at` frames."""
    whole, early = (encoded(x, kind, subtype, **options) for x in (samples, samples[:closed_at]))
    width = {"PCM_U8": 1, "PCM_S8": 1, "ULAW": 1, "PCM_24": 3, "FLOAT": 4}.get(subtype, 2)
    return patched(whole, 0, early[: len(whole) - width * len(samples)])


def assert_holds(samples, expected, slack=0.15):
    """That all of `expected` is there, after a codec's delay."""
    assert 0 <= len(samples) - len(expected) < slack * RATE
    assert correlate(samples, expected).max() / (expected @ expected) == pytest.approx(1, abs=0.1)


def read(content, view=WHOLE, rate=RATE):
    return np.concatenate(list(read_audio(io.BytesIO(content), view, rate)))


def patched(content, at, patch):
    return content[:at] + patch + content[at + len(patch) :]


@pytest.mark.parametrize("rate", [4_000, 6_800, 44_100])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_any_rate_and_depth_gives_the_same_sound(subtype, rate):
    samples = read(encoded(tone(1, rate), "WAV", subtype, rate), rate=6_800)
    assert (samples.dtype, len(samples)) == (np.float32, 6_800)
    np.testing.assert_allclose(samples[300:-300], tone(1, 6_800)[300:-300], atol=1e-4)


@pytest.mark.parametrize("kind", [*SNDFILE, "ipod", "webm", "opus"])
def test_spans_are_exact_and_local_files_agree(kind, tmp_path):
    content, view = encoded(tone(4), kind), View(start=2.25, end=3.0)
    samples = read(content, view)
    assert len(samples) == 0.75 * RATE
    assert np.corrcoef(samples, tone(0.75, start=2.25))[0, 1] > 0.99
    (tmp_path / "a").write_bytes(content)
    with (tmp_path / "a").open("rb") as file:
        np.testing.assert_equal(next(read_audio(file, view, RATE)), samples)
        file.seek(0)
        assert file.read() == content


@pytest.mark.parametrize("subtype", ["PCM_16", "GSM610"])
def test_spans_at_the_end(subtype):
    content = encoded(tone(2), subtype=subtype)
    np.testing.assert_equal(read(content, View(1.5, 1e300)), read(content)[24_000:])
    with pytest.raises(UnusableError, match="ends before the span"):
        read(content, View(3, 4))


def test_a_long_file_comes_in_seamless_pieces_in_bounded_memory(tmp_path):
    path, seconds = tmp_path / "long.wav", 1_501
    soundfile.write(
        path, np.tile(np.int16(9_000 * np.sin(np.arange(40) * np.pi / 20)), 200 * seconds), 8_000
    )
    expected = 9_000 / 2**15 * np.sin(np.arange(60 * 6_800) * np.pi / 17)
    lengths = []
    tracemalloc.start()
    with path.open("rb") as file:
        for piece in read_audio(file, WHOLE, 6_800):
            inner = slice(0 if lengths else 200, len(piece) - 200)
            assert np.abs(piece[inner] - expected[inner]).max() < 1e-4
            lengths.append(len(piece) / 6_800)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lengths == [50] * 29 + [51]
    assert peak < 32e6  # the whole, as float32, is 48 MB


@pytest.mark.parametrize("kind", [*CHUNKED, "NIST", "FLAC", "MP3", "ipod", "webm"])
def test_truncation_is_noticed(kind):
    content = encoded(voice(0), kind)
    with pytest.raises(UnusableError, match="truncated"):
        read(content[: len(content) * 2 // 3])


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
@pytest.mark.parametrize("tag", [b"", ID3], ids=len)
def test_flac_gives_the_samples_that_were_written(subtype, tag):
    written = np.int16(np.c_[voice(0), voice(1)] * 100) * 256
    content = tag + encoded(written, "FLAC", subtype)
    for channel in 0, 1:
        np.testing.assert_equal(read(content, View(channel=channel)), written[:, channel] / 2**15)


def test_a_flipped_bit_in_flac_is_noticed():
    content, rng = encoded(voice(0, 2), "FLAC"), random.Random(0)
    for at in rng.sample(range(200, len(content)), 50):
        with pytest.raises(UnusableError, match="truncated"):
            read(patched(content, at, bytes([content[at] ^ 1 << rng.randrange(8)])))


@pytest.mark.parametrize("size", [0, 0x7FFF_0000, 0x7FFF_F000, 2**31 - 1, 2**31, 2**32 - 1])
def test_a_placeholder_is_no_length(size):
    wav, size = encoded(tone(1)), struct.pack("<I", size)
    np.testing.assert_equal(read(patched(patched(wav, 4, size), 40, size)), read(wav))


@pytest.mark.parametrize(
    ("kind", "codec", "options"),
    [
        *((kind, "pcm_s16le", {}) for kind in ("wav", "w64", "caf", "matroska")),
        *((kind, "pcm_s16be", {}) for kind in ("aiff", "au")),
        *((kind, "flac", {}) for kind in ("flac", "ogg")),
        *((kind, "libmp3lame", {}) for kind in ("mp3", "wav")),
        *((kind, "libopus", {}) for kind in ("ogg", "webm")),
        ("wav", "pcm_s16le", {"rf64": "always"}),
        ("wav", "g722", {}),
        ("adts", "aac", {}),
        ("mp4", "aac", {"movflags": "empty_moov", "frag_duration": "1000000"}),
    ],
)
def test_what_ffmpeg_writes_to_a_pipe_is_read_as_far_as_it_goes(kind, codec, options):
    content = muxed(tone(8), kind, codec, Pipe, **options)
    whole = read(content)
    assert_holds(whole, tone(8))
    killed = read(content[: len(content) * 3 // 4 + 1])
    assert 4.5 * RATE < len(killed) < 6.5 * RATE
    np.testing.assert_allclose(killed[: 4 * RATE], whole[: 4 * RATE], atol=1e-6)


@pytest.mark.parametrize("kind", ["W64", "CAF"])
def test_the_headers_that_libsndfile_repeats_in_a_pipe_are_not_sound(kind):
    whole, header = encoded(tone(1), kind), encoded(tone(0), kind)
    np.testing.assert_equal(read(2 * header + whole[len(header) :] + header), read(whole))


def test_flac_with_a_wrong_length_and_no_checksum_is_whole():
    flac = encoded(tone(1), "FLAC")
    for frames in 0, 5_000, 0x3FFF_F800:
        content = patched(flac, 22, struct.pack(">I", frames) + bytes(16))
        np.testing.assert_equal(read(content), read(flac))


def test_alac_in_caf_is_whole():
    np.testing.assert_allclose(read(encoded(tone(1), "CAF", "ALAC_16")), tone(1), atol=1e-4)


@pytest.mark.parametrize("closed_at", [0, RATE])
@pytest.mark.parametrize(
    ("kind", "subtype", "options"),
    [
        *((kind, None, {}) for kind in [*CHUNKED, "NIST"]),
        *(("WAV", subtype, {}) for subtype in ("PCM_U8", "ULAW", "PCM_24", "FLOAT")),
        ("WAV", None, {"endian": "BIG"}),
    ],
)
def test_a_stale_length_loses_nothing(kind, subtype, options, closed_at):
    samples = np.r_[voice(0, 1), np.zeros(5 * RATE), voice(1, 1)]
    content, whole = (
        unclosed(samples, kind, subtype, closed_at, **options),
        encoded(samples, kind, subtype, **options),
    )
    assert content != whole
    for view in WHOLE, View(6.25, 6.5):
        np.testing.assert_equal(read(content, view), read(whole, view))


@pytest.mark.parametrize("subtype", ["PCM_U8", "ULAW"])
def test_samples_that_spell_a_name_are_not_a_chunk(subtype):
    for frames in range(2_000, 2_200, 2):
        assert len(read(unclosed(tone(1), "WAV", subtype, frames))) == RATE


@pytest.mark.parametrize("length", [602, 70_001])
def test_a_stale_length_is_found_behind_metadata(length):
    stale = unclosed(voice(0), "WAV", closed_at=RATE)
    bext = b"bext" + struct.pack("<I", length) + bytes(length + length % 2)
    np.testing.assert_equal(read(stale[:12] + bext + stale[12:]), read(encoded(voice(0))))


def test_a_wav_is_read_beyond_4_gib(tmp_path):
    wav, start = encoded(tone(1)), 135_000
    with (tmp_path / "a").open("w+b") as file:  # sparse
        file.write(patched(wav[:44], 40, b"\xff" * 4))
        file.seek(44 + 2 * RATE * start)
        file.write(wav[44:])
        np.testing.assert_equal(next(read_audio(file, View(start), RATE)), read(wav))


def test_an_mp3_with_no_length_tag_is_whole():
    loud_then_quiet = np.r_[np.random.default_rng(0).normal(size=RATE) / 5, tone(9) / 1000]
    content = encoded(loud_then_quiet, "MP3", bitrate_mode="VARIABLE", compression_level=0)
    untagged = content[content.index(content[:2], 4) :]
    delay = 1105  # frames, by which LAME and the decoder lag
    np.testing.assert_allclose(read(untagged)[delay:][: 10 * RATE], read(content), atol=1e-6)
    np.testing.assert_allclose(read(untagged, View(7, 8)), read(untagged)[7 * RATE : 8 * RATE])


def test_ogg_needs_no_end_of_stream_flag():
    content = encoded(tone(4), "OGG", "OPUS")
    page = content.rindex(b"OggS")
    unflagged, crc = patched(patched(content, page + 5, b"\0"), page + 22, bytes(4)), 0
    for byte in unflagged[page:]:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1 ^ 0x04C11DB7 * (crc >> 31)) & 0xFFFFFFFF
    assert_holds(read(patched(unflagged, page + 22, struct.pack("<I", crc))), tone(4))


@pytest.mark.parametrize("kind", ["webm", "opus"])
def test_spans_keep_to_the_clock_across_a_gap(kind):
    content = muxed(tone(10), kind, "libopus", muted=(2, 4))
    whole = read(content)
    assert abs(len(whole) - 10 * RATE) < RATE / 50
    assert abs(np.count_nonzero(whole == 0) - 2 * RATE) < RATE / 10
    span = read(content, View(7, 8))
    for samples in span, whole[7 * RATE : 8 * RATE]:
        pitch = np.abs(np.fft.rfft(samples)) ** 2
        assert np.average(np.arange(len(pitch)), weights=pitch) == pytest.approx(215, abs=0.2)


@pytest.mark.parametrize(
    ("kind", "between"),
    [*(("MP3", tag) for tag in (b"", b"TAG" + bytes(125), ID3, bytes(16))), ("OGG", b"")],
    ids=len,
)
def test_streams_joined_end_to_end_are_read_through(kind, between):
    content = encoded(tone(6), kind) + between + encoded(tone(6, start=50), kind)
    assert abs(len(read(content)) - 12 * RATE) < RATE / 4
    pitch = np.abs(np.fft.rfft(read(content, View(8, 9)))).argmax()
    assert pitch == pytest.approx(305, abs=2)


@pytest.mark.parametrize("kind", ["WAV", "AIFF", "FLAC"])
def test_other_files_joined_end_to_end_are_not_taken_for_the_first(kind):
    with pytest.raises(UnusableError, match="joined end to end"):
        read(encoded(voice(0), kind) + encoded(voice(1), kind))


def test_a_change_of_rate_is_refused():
    with pytest.raises(UnusableError, match="change part-way"):
        read(encoded(tone(2), "MP3") + encoded(tone(2, 22_050), "MP3", rate=22_050))


def ape_tag(item):
    frame = b"APETAGEX" + struct.pack("<IIII8x", 2000, len(item) + 32, 1, 0)
    return frame + item + frame


@pytest.mark.parametrize("kind", ["MP3", "WAV"])
@pytest.mark.parametrize(
    "tag",
    [
        ape_tag(random.Random(0).randbytes(200_000)),
        b"LIST\x28\x23\0\0" + bytes(9000),
        b"iXML\x28\x23\0\0" + b"x" * 9000,
        b"TAG" + b"x" * 125,
        bytes(9000),
    ],
    ids=["APE", "LIST", "iXML", "ID3v1", "zeros"],
)
def test_a_tag_or_padding_after_the_sound_does_no_harm(kind, tag):
    content = encoded(voice(0), kind)
    samples = read(content + tag)
    assert len(samples) - 6 * RATE <= (576 if kind == "MP3" else 0)  # the last frame's padding
    np.testing.assert_equal(samples[: 6 * RATE], read(content))


def test_truncation_is_noticed_behind_several_tags():
    content = ID3 + ID3 + encoded(voice(0), "MP3")
    with pytest.raises(UnusableError, match="truncated"):
        read(content[: len(content) // 2])


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
def test_an_mp3_decoded_at_one_go_is_as_one_decoded_by_frames(rate, monkeypatch):
    def outcomes():
        for content in contents:
            try:
                yield read(content, rate=rate)
            except UnusableError as error:
                yield str(error)

    rng = random.Random(rate)
    contents = [encoded(voice(0, 1)[: rng.randrange(RATE)], "MP3", rate=rate) for _ in range(CASES)]
    contents += [patched(each, rng.randrange(len(each)), bytes(4)) for each in contents]
    contents += [each[: -rng.randrange(300)] for each in contents]
    at_one_go = list(outcomes())
    monkeypatch.setattr(ffmpeg, "SHORT_BYTES", 0)
    np.testing.assert_equal(at_one_go, list(outcomes()))


@pytest.mark.parametrize("kind", ["FLAC", "MP3"])
def test_a_span_from_the_start_of_a_short_file(kind):
    content = encoded(voice(0, 2), kind)
    np.testing.assert_equal(read(content, View(0, 1.5)), read(content)[:24_000])
    np.testing.assert_equal(read(content, View(None, 9)), read(content))


def test_a_quiet_mp3_keeps_its_precision():
    content = encoded(voice(0) / 1000, "MP3")
    np.testing.assert_allclose(read(content), soundfile.read(io.BytesIO(content))[0], atol=1e-8)


@pytest.mark.parametrize("channels", [1, 2])
def test_a_whole_mp3_is_what_libsndfile_reads_to_16_bits(channels):
    content = encoded(np.c_[voice(0), voice(1)][:, :channels], "MP3")
    expected = soundfile.read(io.BytesIO(content), always_2d=True)[0][:, -1]
    np.testing.assert_allclose(read(content, View(channel=channels - 1)), expected, atol=2**-14)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (encoded(np.zeros(0)), "empty"),
        (b"not audio\n" * 50, "unreadable as audio: it is text"),
        (random.Random(0).randbytes(90_000), "no known format.*ffmpeg -i"),
        (np.int16(voice(0) * 500).tobytes(), "no known format"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\3\4" + bytes(90), "archive"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF" + bytes(90), "it is an image"),
        (encoded(tone(1), "ipod")[:3000], "MP4.*never finished"),
        (encoded(np.zeros(900)), "silent"),
        (encoded(np.full((900, 2), 0.25)), "silent"),
        (encoded(np.r_[tone(1), np.nan], subtype="FLOAT"), "non-finite"),
        (encoded(np.c_[tone(1), tone(1) * 1e30], subtype="FLOAT"), "non-finite"),
        (encoded(tone(1), rate=1), "sample rate, 1 Hz"),
        (encoded(tone(1), rate=2_000_000), "sample rate"),
        (encoded(np.ones((9, 65))), "65 channels"),
        (patched(encoded(tone(1), "FLAC"), 21, b"\xff" * 5), "claims 1,193 hours"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(content, cause):
    with pytest.raises(UnusableError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        (voice(0) / 2, voice(0) * 0.75),
        (-voice(0), voice(0)),
        (np.roll(voice(0), 30), (voice(0) + np.roll(voice(0), 30)) / 2),
        (voice(0) * 0, voice(0)),
        (np.random.default_rng(1).normal(size=6 * RATE) / 300, voice(0)),
    ],
    ids=["panned", "inverted", "delayed", "dead", "hiss"],
)
def test_stereo_is_mixed_down(right, expected):
    content = encoded(np.c_[voice(0), right], subtype="FLOAT")
    np.testing.assert_allclose(read(content), expected, atol=1e-6)


def test_a_call_needs_a_channel():
    call = encoded(np.c_[voice(0), voice(1) / 10], subtype="FLOAT")
    silence = np.zeros(40 * RATE)
    in_turn = encoded(np.c_[np.r_[voice(0, 40), silence], np.r_[silence, voice(1, 40)]])
    for content in call, in_turn:
        with pytest.raises(UnusableError, match="`channel` column"):
            read(content)
    np.testing.assert_allclose(read(call, View(channel=1)), voice(1) / 10, atol=1e-7)
    with pytest.raises(UnusableError, match="no channel 2"):
        read(call, View(channel=2))


def test_mu_law_shorten_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "desphere", None)
    with pytest.raises(MissingExtraError, match="'sphere' extra"):
        read(b"NIST_1A\n   1024\nsample_coding -s27 ulaw,embedded-shorten-v2.00\n")


def test_a_playlist_is_not_followed(tmp_path):
    (tmp_path / "a.aac").write_bytes(encoded(tone(1), "adts"))
    for name, text in {
        "list.m4a": "ffconcat version 1.0\nfile a.aac\n",
        "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.aac\n#EXT-X-ENDLIST\n",
    }.items():
        (tmp_path / name).write_text(text)
        with (tmp_path / name).open("rb") as file, pytest.raises(UnusableError, match="playlist"):
            next(read_audio(file, WHOLE, RATE))


class Failing(io.BytesIO):
    """Raises `error` once, at the read or seek that has the number `call`."""

    def __init__(self, content, call=None, error=None):
        super().__init__(content)
        self.calls, self.call, self.error = 0, call, error

    def count(self):
        self.calls += 1
        if self.calls == self.call:
            raise self.error

    def read(self, size=-1):
        self.count()
        return super().read(size)

    def seek(self, *place):
        self.count()
        return super().seek(*place)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("view", [WHOLE, View(2, 3)], ids=["whole", "span"])
@pytest.mark.parametrize("kind", [*SNDFILE, *FFMPEG])
def test_a_failure_at_any_call_comes_out_as_it_is(kind, view, capfd):
    content = encoded(voice(0, 4), kind)
    next(read_audio(healthy := Failing(content), view, RATE))
    for call in range(1, healthy.calls + 1):
        kinds = [OSError, PermissionError, ValueError, MemoryError, EOFError]
        error = kinds[call % 5](errno.EIO, "lost")
        with pytest.raises(type(error)) as raised:
            next(read_audio(Failing(content, call, error), view, RATE))
        assert raised.value is error
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3"])
def test_short_reads_lose_nothing_and_a_shrinking_file_is_not_damage(kind):
    class Trickling(io.BytesIO):
        end = np.inf

        def read(self, size):
            return super().read(min(size, 999)) if self.tell() < self.end else b""

    content = encoded(voice(0), kind)
    np.testing.assert_equal(next(read_audio(Trickling(content), WHOLE, RATE)), read(content))
    Trickling.end = len(content) // 2
    with pytest.raises(OSError, match="became shorter"):
        next(read_audio(Trickling(content), WHOLE, RATE))


def test_threads_read_what_one_does():
    contents = [encoded(voice(0, 1), kind) for kind in [*SNDFILE, *FFMPEG]] * 3
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(read, contents)), list(map(read, contents)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*SNDFILE, *FFMPEG])
def test_damaged_files_are_read_or_refused(kind, tmp_path, capfd):
    whole, rng = encoded(voice(0, 2), kind), random.Random(kind)
    for _ in range(CASES):
        content = whole
        for _ in range(rng.randint(1, 4)):
            at = rng.choice([1, -1]) * rng.randrange(rng.choice([64, 800, len(whole)]))
            patch = rng.choice([rng.randbytes(1), bytes(4), b"\xff" * 4])
            content = patched(content, at % len(whole), patch)
        (tmp_path / "a").write_bytes(content)
        view = rng.choice([WHOLE, View(1.25, 1.75)])
        try:
            with rng.choice([open, fsspec.open])(tmp_path / "a", "rb") as file:
                assert all(np.isfinite(piece).all() for piece in read_audio(file, view, RATE))
        except UnusableError as error:
            assert str(error)
    assert capfd.readouterr() == ("", "")


def test_real_files(real_data):
    formats = real_data / "formats"
    pytest.importorskip("desphere")
    refused = set()
    for path in formats.rglob("*.*"):
        if path.suffix not in (".tsv", ".txt", ".scp"):
            try:
                assert len(read(path.read_bytes())) > RATE / 2
            except UnusableError:
                refused.add(path.name)
    assert refused == {"call_2ch_alaw_8k.wav", "call_2ch_ulaw_8k.sph"}
    for name in "123_1pcle", "123_1ulaw":
        content = (formats / f"sphere/{name}_shn.sph").read_bytes()
        expected, rate = soundfile.read(formats / f"sphere/reference/{name}.wav")
        np.testing.assert_equal(read(content, rate=rate), expected)
        with pytest.raises(UnusableError, match="truncated"):
            read(content[: len(content) // 2])
