"""Lhotse's cuts, or its recordings and supervisions, as a flat record for each supervision."""

from collections.abc import Callable, Iterator
from typing import Any

from gmia_dist.corpus import listing
from gmia_dist.errors import InputError

Record = dict[str, Any]
Records = Iterator[tuple[int, Record]]  # each with its place in the file
SAME_TIMES = {"Resample", "Volume", "LoudnessNormalization"}  # transforms that do not matter here


def is_manifest(record: Record) -> bool:
    is_supervision = {"recording_id", "start", "duration"} <= record.keys()
    is_supervision &= record.keys().isdisjoint({"path", "audio_filepath", "wav"})
    return is_supervision or "sources" in record or str(record.get("type")).endswith("Cut")


def flatten(location: str, read: Callable[[str], Records]) -> tuple[str, Records]:
    """The file that lists the supervisions, and their records."""
    folder, _, name = location.rpartition("/")
    first, recordings = next(read(location))[1], {}
    if "sources" in first:
        other = f"{folder}/{name.replace('recordings', 'supervisions')}"
        if other != location and listing.is_file(other):
            recordings, location = _by_id(read(location)), other
    elif "recording_id" in first:
        other = f"{folder}/{name.replace('supervisions', 'recordings')}"
        if other == location or not listing.is_file(other):
            raise InputError(
                f"{location} lists Lhotse supervisions, which name no files. Put their recordings "
                "beside it, with `recordings` for `supervisions` in the name, or give the cuts."
            )
        recordings = _by_id(read(other))
    return location, _flat(location, read(location), recordings)


def _by_id(records: Records) -> dict[str, Record]:
    return {str(record.get("id")): record for _, record in records}


def _flat(location: str, records: Records, recordings: dict[str, Record]) -> Records:
    supervised = False
    bare: list[tuple[int, Record]] = []  # cuts in which nobody speaks, if others have speakers
    for place, record in records:
        try:
            if "sources" in record:
                yield place, {"id": record["id"]} | _file(record, None)
            elif "recording_id" in record:
                if not (recording := recordings.get(str(record["recording_id"]))):
                    raise InputError(f"the recording {record['recording_id']} is unknown")
                yield place, _turn(record, recording, 0, float("inf"))
            else:
                turns = [(place, turn) for turn in _turns(record)]
                supervised = supervised or bool(record.get("supervisions"))
                if record.get("supervisions"):
                    yield from turns
                elif not supervised:
                    bare += turns
        except InputError as error:
            raise InputError(f"{location}, entry {place}: {error}") from error
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{location}, entry {place}: not as Lhotse writes it: {error!r}"
            ) from error
    yield from [] if supervised else bare


def _turns(cut: Record) -> Iterator[Record]:
    if not cut.get("recording"):
        raise InputError(
            f"this {cut['type']} is no stretch of one recording. Give the cuts from before "
            "mixing and padding, with their recordings."
        )
    whole = {"id": cut["id"], "start": 0, "duration": cut["duration"]}
    for supervision in cut.get("supervisions") or [whole]:
        turn = {"channel": cut.get("channel")} | supervision
        yield _turn(turn, cut["recording"], cut["start"], cut["duration"])


def _turn(supervision: Record, recording: Record, origin: float, limit: float) -> Record:
    """A supervision's times count from its cut's start, and may run out of the cut."""
    start, end = supervision["start"], supervision["start"] + supervision["duration"]
    times = {"start": round(origin + max(start, 0), 9), "end": round(origin + min(end, limit), 9)}
    if not times["start"] < times["end"]:
        raise InputError(f"the supervision {supervision.get('id')} covers no time")
    custom = {f"custom.{key}": value for key, value in (supervision.get("custom") or {}).items()}
    described = {key: supervision.get(key) for key in ("id", "speaker", "gender", "language")}
    given = {key: value for key, value in described.items() if value is not None}
    return given | custom | times | _file(recording, supervision.get("channel"))


def _file(recording: Record, wanted: int | list[int] | None) -> Record:
    """The file that holds a recording's channel, and which of that file's channels it is."""
    if changes := {each["name"] for each in recording.get("transforms") or ()} - SAME_TIMES:
        raise InputError(
            f"its recording is changed by {min(changes)}. Give the cuts from before that."
        )
    channels = [wanted] if isinstance(wanted, int) else wanted or []
    sources = [
        each for each in recording["sources"] if not channels or channels[0] in each["channels"]
    ]
    source = sources[0]
    if source.get("type", "file") not in ("file", "url"):
        raise InputError(
            f"its audio is of the type `{source['type']}`, and commands are never run. "
            "Write the audio to files with save_audios, and give those cuts."
        )
    single = len(channels) == 1 and len(source["channels"]) > 1
    return {"path": source["source"]} | (
        {"channel": source["channels"].index(channels[0])} if single else {}
    )
