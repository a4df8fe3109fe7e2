"""Labels and sessions from paths."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gmia_dist.corpus.tables import some
from gmia_dist.errors import InputError

# Corpora that are known by the shape of their paths, whatever folders lie above.
LAYOUTS = {
    "TIMIT, <dialect>/<label>/file": r"(?i)(?:^|/)DR[1-8]/(?P<label>[FM][A-Z]{3}\d)/[^/]+$",
    "LibriSpeech, <label>/<session>/file": (
        r"(?:^|/)(?P<label>\d+)/(?P<session>\d+)/(?P=label)[-_](?P=session)[-_][^/]+$"
    ),
    "VoxCeleb, <label>/<session>/file": r"(?:^|/)(?P<label>id\d{5})/(?P<session>[^/]+)/[^/]+$",
}
# Folders that sort a corpus by split, format or region, and so name nobody.
DIVISION = re.compile(
    r"(?:(?:vox\d?|voxceleb\d?)[-_])?"
    r"(?:train(?:ing)?|test(?:ing)?|dev|eval(?:uation)?|val|valid(?:ation)?|enroll?(?:ment)?"
    r"|probes?|gallery|background|wave?s?|flac|aac|mp3|sph|audio|clips|recordings|images|data"
    r"|dr|part|dis[ck]|cd|session|(?:fe)?male|n?timit|librispeech|voxceleb)"
    r"(?:[-_ ]?(?:\d+k?|clean|other|set|data|files|wav|aac|silence|trimmed))*",
    re.IGNORECASE,
)
ALSO_NAMES = {"dev", "val"}
SUGGESTIONS = [r"^([^./]+)\.", r"^([^_/]+)_", r"^([^-/]+)-", r"^([^ /]+) ", r"([A-Za-z]+)\d*\.\w+$"]
TOP_FOLDER = "--label-pattern '^([^/]+)/'"


class Labels(NamedTuple):
    """The label and session of each path, "" where there is none, and how they were found."""

    labels: list[str]
    sessions: list[str]
    layout: str


def compile_pattern(text: str) -> re.Pattern[str]:
    """Compile a --label-pattern."""
    try:
        return re.compile(text)
    except (re.error, OverflowError) as error:
        raise InputError(f"--label-pattern '{text}' is no regular expression: {error}") from error


def by_pattern(paths: Sequence[str], pattern: re.Pattern[str]) -> Labels:
    """Search each path, or failing that its file name.

    The label is the group `label`, or else the first other group, or else the whole match. The
    session is the group `session`, or else the folders that follow the match.
    """
    session = pattern.groupindex.get("session")
    others = (group for group in range(1, pattern.groups + 1) if group != session)
    label = pattern.groupindex.get("label") or next(others, 0)
    labels, sessions = [], []
    for path in paths:
        match = pattern.search(path) or pattern.search(path.rpartition("/")[2])
        labels.append((match and match[label]) or "")
        if not match:
            sessions.append("")
        elif session:
            sessions.append(match[session] or "")
        else:
            sessions.append(match.string[match.end(label) :].partition("/")[2].rpartition("/")[0])
    return Labels(labels, sessions, f"labels by the pattern {pattern.pattern}")


def check_matched(source: str, paths: Sequence[str], labels: Sequence[str]) -> None:
    """Refuse paths in which the pattern found no label."""
    if missed := [path for path, label in zip(paths, labels, strict=True) if not label]:
        raise InputError(
            f"{source}: --label-pattern finds no label in {some(missed)}\n"
            "Change the pattern, or leave these out with --exclude."
        )


def by_folders(source: str, paths: Sequence[str]) -> Labels:
    """Take each label from the first folder that is no mere division of the corpus.

    Raises `InputError` where that would be a guess.
    """
    for layout, text in LAYOUTS.items():
        pattern = re.compile(text)
        if all(map(pattern.search, paths)):
            return by_pattern(paths, pattern)._replace(layout=layout)

    folders = [path.rpartition("/")[0] for path in paths]
    children: dict[str, set[str]] = defaultdict(set)
    for folder in set(folders) - {""}:
        above = ""
        for part in folder.split("/"):
            children[above].add(part)
            above += part + "/"
    divisions = _divisions(source, children)
    found = {folder: _label_and_session(folder, divisions) for folder in set(folders)}
    labels = [found[folder][0] for folder in folders]
    if 2 * labels.count("") > len(labels):
        hint = f" If {some(sorted(divisions))} are labels, add {TOP_FOLDER}." * (len(divisions) > 1)
        raise InputError(
            f"{source}: the recordings are not in a folder for each label.{hint}\n"
            + _suggestion(paths)
        )
    sessions = [found[folder][1] for folder in folders]
    if len(set(labels) - {""}) == 1 and len(below := sorted(set(sessions) - {""})) > 1:
        raise InputError(
            f"{source}: every recording is under {max(labels)!r}, which holds {some(below)}.\n"
            f"If those are the labels, give that folder as the source. "
            f"If it is itself the only label, add {TOP_FOLDER}."
        )
    layout = "<label>/<session>/file" if any(sessions) else "<label>/file"
    inside = f", inside {some(sorted(divisions))}" if divisions else ""
    return Labels(labels, sessions, f"folders, {layout}{inside}")


def _divisions(source: str, children: dict[str, set[str]]) -> set[str]:
    divisions: set[str] = set()
    pending = [""]
    while pending:
        above = pending.pop()
        names = sorted(children[above])
        dividing = [name for name in names if DIVISION.fullmatch(name)]
        if dividing == names:
            divisions.update(f"{above}{name}/" for name in names)
            pending.extend(f"{above}{name}/" for name in names)
        elif doubtful := [name for name in dividing if name.lower() not in ALSO_NAMES]:
            people = [name for name in names if name not in dividing]
            raise InputError(
                f"{source}: the folder {above + doubtful[0]!r} does not look like a label, "
                f"but lies beside {some(people)}.\nLeave it out with --exclude, or say where the "
                f"label is: {TOP_FOLDER} takes the top folder, and '([^/]+)/[^/]+$' the last."
            )
    return divisions


def _label_and_session(folder: str, divisions: set[str]) -> tuple[str, str]:
    above, parts = "", folder.split("/")
    for depth, part in enumerate(parts):
        above += part + "/"
        if above not in divisions:
            return part, "/".join(parts[depth + 1 :])
    return "", ""


def _suggestion(paths: Sequence[str]) -> str:
    names = [path.rpartition("/")[2] for path in paths]
    for text in SUGGESTIONS:
        if text.startswith("^") and list(paths) != names:
            text = text.removeprefix("^") + "[^/]*$"
        labels = by_pattern(paths, re.compile(text)).labels
        if all(labels) and 1 < len(distinct := sorted(set(labels))) < len(paths):
            return (
                f"If the file names hold the labels, try --label-pattern '{text}', "
                f"which gives {some(distinct)}."
            )
    return (
        f"If file names such as {names[0]} hold the labels, give --label-pattern a regular "
        "expression whose group is the label, such as '^([^_]+)_'. Otherwise write a manifest."
    )


def session_below(path: str, label: str) -> str:
    """The folders between the one named for the label and the file, if there are any."""
    return f"/{path}".partition(f"/{label}/")[2].rpartition("/")[0] if label else ""
