import numpy as np
import pytest
import soundfile

from gmia_dist.corpus import read_corpus
from gmia_dist.errors import InputError


@pytest.fixture
def read(tree, tmp_path):
    """Reads columns for a.wav, a.wav and b.wav, which last 70 s at 2 kHz and at 4 kHz."""
    for name, rate in {"a.wav": 2000, "b.wav": 4000}.items():
        soundfile.write(tmp_path / name, np.zeros(70 * rate), rate)

    def read(*lines):
        starts = ["path;label", "a.wav;x", "a.wav;y", "b.wav;x"]
        text = "".join(f"{start};{line}\n" for start, line in zip(starts, lines, strict=False))
        return read_corpus(tree(m=text) / "m").recordings

    return read


@pytest.mark.parametrize(
    "lines",
    [
        ("start;end", "0;2", "61.1;63.3", "4;6"),
        ("start;stop", "0;2", "61.1;63.3", "4;6"),
        ("start;duration", "0;2", "61.1;2.2", "4;2"),
        ("Offset;Duration", "0;2", "61,1;2,2", "4;2"),
        ("onset;offset", "0;2", "61.1;63.3", "4;6"),
        ("tbeg;tdur", "0;2", "61.1;2.2", "4;2"),
        ("start;end;duration", "0;2;70", "61.1;;2.2", "4;6;70"),
        ("startTime;endTime", "0:00;0:02", "0:01:01.1;00:01:03,300", "4;6"),
        ("Start (ms);End [ms]", "0;2000", "61100;63300", "4000;6000"),
        ("start_sec;duration_ms", "0;2000", "61.1;2200", "4;2000"),
        ("start_sample;end_sample", "0;4000", "122200;126600", "16000;24000"),
        ("start_frame;start_time;end_time", "0;0;2", "9;61.1;63.3", "7;4;6"),
    ],
)
def test_spans_under_any_heading_and_unit(read, lines):
    rows = read(*lines)
    assert rows[["start", "end"]].to_numpy().tolist() == [[0, 2], [61.1, 63.3], [4, 6]]
    assert rows["name"][1] == "a.wav#t=61.1,63.3"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("start;end", "0;2000", "2000;4000", "0;2000"), "line 2: read as seconds.* lasts 70 s"),
        (("start;stop", "0;8000"), "line 2: read as seconds"),
        (("start;duration", "0;2000", "2;2000"), "line 2: read as seconds"),
        (("start;end", "0;200", "200;400"), "line 3: read as seconds"),
        (("start_frame;end_frame", "0;200"), "line 2: start_frame counts frames"),
        (("start;end", "0;00:00:02:12"), "line 2: the end '00:00:02:12' is not"),
        (("start;end", "0;200ms"), "line 2: the end '200ms' is not"),
        (("duration", "2"), "line 2: the duration, 2 s, is less than the file's"),
        (("start;offset", "1;2"), "a start and an offset"),
    ],
)
def test_doubtful_times_are_refused(read, lines, message):
    with pytest.raises(InputError, match=message):
        read(*lines)


@pytest.mark.parametrize("lines", [("duration", "70"), ("duration", "70000"), ("length", "long")])
def test_a_duration_that_describes_the_file_leaves_it_whole(read, lines):
    assert read(*lines)["name"].tolist() == ["a.wav"]


def test_a_span_may_run_past_the_end(read):
    assert read("start;end", "0;9999", "60;90", "0;600")["end"].tolist() == [9999, 90, 600]


@pytest.mark.parametrize(
    ("lines", "channels"),
    [
        (("side", "b"), [1]),
        (("channel", "A", "B", "B"), [0, 1, 1]),
        (("channel", "Right", "left", ""), [1, 0, -1]),
        (("channel", "A", "A", "B"), [-1, -1, -1]),
        (("side", "defence"), [-1]),
    ],
)
def test_sides_of_a_call_are_channels(read, lines, channels):
    assert read(*lines)["channel"].tolist() == channels
