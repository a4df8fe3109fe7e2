"""The whole pipeline on small synthetic corpora, made on the spot."""

import logging
import os
import shlex
from pathlib import Path
from typing import Any, Unpack

import msgspec

from gmia_dist.api import run
from gmia_dist.cluster import ClusterOptions
from gmia_dist.errors import InputError
from gmia_dist.outputs.summary import Summary
from gmia_dist.outputs.wording import text

logger = logging.getLogger("gmia_dist")

PEOPLE = 16
RECORDINGS = 8  # of each
_MARK = "synthetic.txt"


class Demo(msgspec.Struct):
    folder: Path
    voices: Summary
    faces: Summary

    def to_dict(self) -> dict[str, Any]:
        runs = {"voices": self.voices.to_dict(), "faces": self.faces.to_dict()}
        return {"folder": str(self.folder), "synthetic": True, **runs}

    def __repr__(self) -> str:
        recording = min((self.folder / "voices").glob("*/*"))
        ask = shlex.join(
            ["gmia-dist", "identify", str(self.folder / "voices.zarr"), str(recording)]
        )
        voices, faces = (text(each, next_steps=False) for each in (self.voices, self.faces))
        return (
            f"Synthetic voices, each recording through its own channel\n{voices}\n\n"
            f"Synthetic faces, each image under its own light\n{faces}\n\n"
            "These corpora are synthetic: real ones give other error rates.\n"
            f"Ask who is speaking:\n  {ask}\n"
            "Run on your own data, with a sub-folder for each speaker or person:\n"
            "  gmia-dist run FOLDER my.zarr"
        )


def demo(folder: str | os.PathLike[str] = "gmia-demo", **cluster: Unpack[ClusterOptions]) -> Demo:
    """Leave synthetic voices and faces in `folder`, and the stores that `run` makes of them."""
    from gmia_dist.synthetic.faces import write_faces
    from gmia_dist.synthetic.voices import write_voices

    home = Path(folder).expanduser()
    ours = [home / name for name in ("voices", "faces", "voices.zarr", "faces.zarr")]
    if not (home / _MARK).exists() and (taken := [path for path in ours if path.exists()]):
        raise InputError(f"{taken[0]} exists, and is not the demo's. Name another folder.")
    logger.info("making synthetic voices and faces in %s", home)
    try:
        home.mkdir(parents=True, exist_ok=True)
        (home / _MARK).write_text("`gmia-dist demo` made the voices and faces here.\n")
        write_voices(home / "voices", PEOPLE, RECORDINGS)
        write_faces(home / "faces", PEOPLE, RECORDINGS)
    except OSError as error:
        raise InputError(f"cannot write to {home}: {error.strerror}") from error
    voices, faces = (
        run(home / name, home / f"{name}.zarr", **cluster) for name in ("voices", "faces")
    )
    return Demo(home, voices, faces)
