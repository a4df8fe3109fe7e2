import io
import os
import random
import sys
import tracemalloc

import fsspec
import numpy as np
import pytest
import soundfile

from gmia_dist.errors import MissingExtraError, UnusableError
from gmia_dist.media.audio import read_audio
from gmia_dist.media.view import View

RATE = 16_000
WHOLE = View()
CASES = int(os.environ.get("GMIA_FUZZ_CASES", 15))
ID3 = b"ID3\4\0\0\0\0\0\12" + bytes(10)
SNDFILE = ["WAV", "WAVEX", "W64", "RF64", "AIFF", "AU", "NIST", "FLAC", "OGG", "MP3"]
FFMPEG = {"ipod": "aac", "adts": "aac", "webm": "libopus"}


def tone(seconds, rate=RATE, start=0.0):
    """A rising note, so that a shift in time shows."""
    t = start + np.arange(round(seconds * rate)) / rate
    return 0.5 * np.sin(2 * np.pi * (200 * t + t**2))


def voice(seed, seconds=6):
    """Noise in bursts, like syllables."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=seconds * RATE) * np.repeat(rng.random(seconds * 8) ** 3, RATE // 8) / 5


def encoded(samples, kind="WAV", subtype=None, rate=RATE, **options):
    file = io.BytesIO()
    if kind in FFMPEG:
        av = pytest.importorskip("av")
        with av.open(file, "w", format=kind) as container:
            stream = container.add_stream(FFMPEG[kind], rate=rate, layout="mono")
            frame = av.AudioFrame.from_ndarray(np.float32([samples]), format="flt", layout="mono")
            frame.rate, frame.pts = rate, 0
            container.mux(stream.encode(frame) + stream.encode(None))
    else:
        soundfile.write(file, samples, rate, subtype, format=kind, **options)
    return file.getvalue()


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


@pytest.mark.parametrize("kind", [*SNDFILE, "ipod", "webm"])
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


@pytest.mark.parametrize("kind", [*SNDFILE, *FFMPEG])
def test_truncation_is_noticed(kind):
    content = encoded(voice(0), kind)
    with pytest.raises(UnusableError, match=r"truncated|unreadable"):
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


def test_files_written_to_a_pipe_are_whole():
    wav, flac = encoded(tone(1)), encoded(tone(1), "FLAC")
    for size in b"\xff\xff\xff\xff", b"\x00\xf0\xff\x7f":
        np.testing.assert_equal(read(patched(patched(wav, 4, size), 40, size)), read(wav))
    np.testing.assert_equal(read(patched(flac, 22, bytes(4))), read(flac))


def test_an_mp3_of_unknown_length_is_never_cut_short_in_silence():
    loud_then_quiet = np.r_[np.random.default_rng(0).normal(size=RATE) / 5, tone(9) / 1000]
    content = encoded(loud_then_quiet, "MP3", bitrate_mode="VARIABLE", compression_level=0)
    assert len(read(content)) == 10 * RATE
    with pytest.raises(UnusableError, match="no length tag"):
        read(content[content.index(content[:2], 4) :])


@pytest.mark.parametrize(
    ("kind", "between"),
    [
        *(("MP3", tag) for tag in (b"", b"TAG" + bytes(125), ID3, bytes(16))),
        ("WAV", b""),
        ("OGG", b""),
    ],
    ids=len,
)
def test_files_joined_end_to_end_are_not_taken_for_the_first(kind, between):
    with pytest.raises(UnusableError, match="joined end to end"):
        read(encoded(voice(0), kind) + between + encoded(voice(1), kind))


@pytest.mark.parametrize("kind", ["MP3", "WAV"])
@pytest.mark.parametrize("tag", [b"APETAGEX", b"LIST\x28\x23\0\0", b""], ids=len)
def test_a_large_tag_or_padding_after_the_sound_does_no_harm(kind, tag):
    content = encoded(voice(0), kind)
    np.testing.assert_allclose(read(content + tag + bytes(9000)), read(content), atol=2**-14)


def test_a_wav_whose_recorder_crashed_is_not_cut_at_its_last_header():
    with pytest.raises(UnusableError, match="never brought up to date"):
        read(patched(encoded(voice(0)), 0, encoded(voice(0)[:RATE])[:44]))


def test_truncation_is_noticed_behind_several_tags():
    content = ID3 + ID3 + encoded(voice(0), "MP3")
    with pytest.raises(UnusableError, match="truncated"):
        read(content[: len(content) // 2])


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
        (b"not audio\n" * 50, "unreadable.*ffmpeg -i"),
        (encoded(np.zeros(900)), "silent"),
        (encoded(np.full((900, 2), 0.25)), "silent"),
        (encoded(np.r_[tone(1), np.nan], subtype="FLOAT"), "non-finite"),
        (encoded(np.c_[tone(1), tone(1) * 1e30], subtype="FLOAT"), "non-finite"),
        (encoded(tone(1), rate=1), "sample rate, 1 Hz"),
        (encoded(tone(1), rate=2_000_000), "sample rate"),
        (encoded(np.ones((9, 65))), "65 channels"),
        (patched(encoded(tone(1), "FLAC"), 21, b"\xff" * 5), "claims 1,193 hours"),
        (b"NIST_1A\n   1024\nsample_coding -s27 ulaw,embedded-shorten-v2.00\n", "sph2pipe"),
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


def test_pyav_is_needed_only_for_its_own_formats(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(MissingExtraError, match="'av' extra"):
        read(b"\0\0\0\x1cftypM4A " + bytes(100))
    with pytest.raises(UnusableError):
        read(b"not audio")


def test_a_playlist_is_not_followed(tmp_path):
    (tmp_path / "a.aac").write_bytes(encoded(tone(1), "adts"))
    for name, text in {
        "list.m4a": "ffconcat version 1.0\nfile a.aac\n",
        "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.aac\n#EXT-X-ENDLIST\n",
    }.items():
        (tmp_path / name).write_text(text)
        with (tmp_path / name).open("rb") as file, pytest.raises(UnusableError, match="unreadable"):
            next(read_audio(file, WHOLE, RATE))


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "adts"])
def test_failing_storage_is_not_blamed_on_the_recording(kind):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if size < 0 or (self.tell() + size > 40_000 and self.tell()):
                raise ConnectionError("lost")
            return super().read(size)

    with pytest.raises(ConnectionError):
        list(read_audio(Failing(encoded(voice(0, 20), kind)), WHOLE, RATE))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*SNDFILE, *FFMPEG])
def test_damaged_files_are_read_or_refused(kind, tmp_path):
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


def test_real_files(real_data):
    formats = real_data / "formats"
    pytest.importorskip("av")
    refused = set()
    for path in formats.rglob("*.*"):
        if path.suffix not in (".tsv", ".txt", ".scp"):
            try:
                assert len(read(path.read_bytes())) > RATE / 2
            except UnusableError:
                refused.add(path.name)
    assert refused == {"123_1ulaw_shn.sph", "call_2ch_alaw_8k.wav", "call_2ch_ulaw_8k.sph"}
    shorten = read((formats / "sphere/123_1pcle_shn.sph").read_bytes(), rate=20_000)
    np.testing.assert_equal(shorten, soundfile.read(formats / "sphere/reference/123_1pcle.wav")[0])
