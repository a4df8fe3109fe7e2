import re
from base64 import b64decode
from io import BytesIO

import numpy as np
import soundfile

import gmia_dist
from gmia_dist.synthetic.voices import write_voices


def test_a_clip_holds_the_voice_of_a_call_that_begins_with_silence(tmp_path):
    write_voices(folder := tmp_path / "in", 3, 2, seconds=2)
    samples, rate = soundfile.read(call := folder / "speaker00/0.wav")
    for path in call, call.with_name("again.wav"):
        soundfile.write(path, np.pad(samples, (9 * rate, 5 * rate)), rate)
    gmia_dist.scan(folder, store := tmp_path / "s.zarr")
    gmia_dist.audit(store, report=tmp_path / "page.html", media=True)
    page = (tmp_path / "page.html").read_text().partition('id="duplicates"')[2]
    assert "2 copies of one recording" in page
    clips = [soundfile.read(BytesIO(b64decode(each))) for each in re.findall('64,(.*?)"', page)]
    assert [len(clip) / rate for clip, rate in clips] == [4, 4]
    assert all(np.mean(clip != 0) > 0.3 for clip, _ in clips)
