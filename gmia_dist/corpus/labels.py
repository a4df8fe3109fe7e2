"""Labels and sessions from paths."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from sys import intern
from typing import NamedTuple

from gmia_dist.errors import InputError
from gmia_dist.text import clean_label, some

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
# What a folder's name may suggest that it holds, where its place does not tell.
_WORD = r"(?<![a-z])(?i:{})(?![a-z])"
SPLIT = re.compile(
    _WORD.format(
        "(?:train|test|eval|valid|enroll?)(?:ing|uation|ation|ment|val)?(?:set|data)?"
        "|probes?|query|gallery|split|fold|batch|(?:sub)?set|holdout"
    )
)
CONDITION = re.compile(
    _WORD.format("session|day|week|mic|cam(?:era)?|clean|noisy|(?:wo)?m[ae]n|boys|girls|^[mf]$")
)
CODE = re.compile(r"[A-Za-z]{1,2}")  # of a language or a part
DATE = re.compile(r"(?:19|20)\d\d(?:[-_. ].*)?")
PERSON = re.compile(r"(?i)(?:spk|spkr|speaker|subj|subject|person|user|actor|id)[-_ ]?\d+")
SESSION = re.compile(
    r"(?i).*(?:sess|day|week|take|rec|call|visit|chapter|book|video|meeting|(?:19|20)\d\d).*"
)
NUMBERED = re.compile(r"(?i)[a-z]?\d{0,2}")
FEW = 4  # top folders, which are as likely to be splits as people
# Where a file's name may hold its label: each of its fields, all but the last, or its letters.
FIELDS = [
    *(rf"^{f'[^{mark}/]+{mark}' * n}([^{mark}./]+)[^/]*$" for mark in "_- " for n in range(6)),
    r"([^/]+)[-_ ][^-_ /]+$",
    r"([^\W\d_]+)\d*\.\w+$",
]
WHOLE_NAME = r"([^/]+)\.\w+$"
TOP_FOLDER = "--label-pattern '^([^/]+)/'"


class Labels(NamedTuple):
    """The label and session of each path, "" where there is none, and how they were found."""

    labels: list[str]
    sessions: list[str]
    layout: str


def compile_pattern(text: str) -> re.Pattern[str]:
    """Compile a --label-pattern."""
    try:
        return re.compile(unicodedata.normalize("NFC", text))
    except (re.error, OverflowError) as error:
        raise InputError(f"--label-pattern '{text}' is no regular expression: {error}") from error


def by_pattern(source: str, paths: Sequence[str], pattern: re.Pattern[str], needed: bool) -> Labels:
    """Refuse a pattern that finds no label at all, or not every one if they are `needed`."""
    found = _search(paths, pattern)
    if not (all if needed else any)(found.labels):
        missed = [path for path, label in zip(paths, found.labels, strict=True) if not label]
        raise InputError(
            f"{source}: --label-pattern finds no label in {some(missed)}\n"
            "Change the pattern, or leave these out with --exclude."
        )
    return found


def _search(paths: Sequence[str], pattern: re.Pattern[str]) -> Labels:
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
        labels.append(intern(clean_label((match and match[label]) or "")))
        if match and not session:
            below = match.string[match.end(label) :].partition("/")[2].rpartition("/")[0]
        else:
            below = (match and session and match[session]) or ""
        sessions.append(intern(below))
    return Labels(labels, sessions, f"labels by the pattern {pattern.pattern}")


def by_folders(source: str, paths: Sequence[str]) -> Labels:
    """Take each label from the first folder that is no mere division of the corpus.

    Raises `InputError` where that would be a guess.
    """
    for layout, text in LAYOUTS.items():
        pattern = re.compile(text)
        if all(map(pattern.search, paths)):
            return _search(paths, pattern)._replace(layout=layout)

    folders = [intern(path.rpartition("/")[0]) for path in paths]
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
            + suggestion(paths)
        )
    sessions = [found[folder][1] for folder in folders]
    if len(set(labels) - {""}) == 1 and len(below := sorted(set(sessions) - {""})) > 1:
        raise InputError(
            f"{source}: every recording is under {max(labels)!r}, which holds {some(below)}.\n"
            f"If those are the labels, give that folder as the source. "
            f"If it is itself the only label, add {TOP_FOLDER}."
        )
    _check_level(source, paths, found)
    layout = "<label>/<session>/file" if any(sessions) else "<label>/file"
    inside = f", inside {some(sorted(divisions))}" if divisions else ""
    return Labels(labels, sessions, f"folders, {layout}{inside}")


def _check_level(source: str, paths: Sequence[str], found: dict[str, tuple[str, str]]) -> None:
    """Refuse labels that could as well be splits, or occasions with the people below them."""
    pairs = {(label, session.partition("/")[0]) for label, session in found.values() if label}
    upper, lower = (sorted(set(names) - {""}) for names in zip(*pairs, strict=True))
    if all(map(PERSON.search, upper)):
        return
    depth = min(
        folder.count("/") - below.count("/") - bool(below)
        for folder, (label, below) in found.items()
        if label
    )
    first, second = (f"--label-pattern '^{'[^/]+/' * n}([^/]+)/'" for n in (depth, depth + 1))
    splits = _many(SPLIT, upper) or all(map(DATE.fullmatch, upper))
    if len(lower) < 2 or 2 * sum(not below for _, below in pairs) > len(pairs):
        if splits and len(upper) > 1:
            raise InputError(
                f"{source}: the folders {some(upper)} do not look like people.\n"
                f"If they are the labels, add {first}.\n{suggestion(paths)}"
            )
        return
    sessions = (
        all(SESSION.fullmatch(below) or above in below for above, below in pairs if below)
        or all(len(name) == 11 for name in lower)  # as YouTube names its videos
        or (len(lower) < min(len(pairs), 10) and all(map(NUMBERED.fullmatch, lower)))
    )
    crowded = len(lower) > len(upper) and (len(upper) <= FEW or len(pairs) > len(upper) ** 2)
    crowded |= len(upper) > FEW and all(map(CODE.fullmatch, upper))
    people = all(map(PERSON.fullmatch, lower))
    if splits or people or _many(CONDITION, upper) or (crowded and not sessions):
        raise InputError(
            f"{source}: which folders name the people?\nIf it is {some(upper)}, add {first}.\n"
            f"If it is {some(lower)}, add {second}."
        )


def _many(words: re.Pattern[str], names: Sequence[str]) -> bool:
    return 2 * sum(bool(words.search(name)) for name in names) >= len(names)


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
            people = [name for name in names if not DIVISION.fullmatch(name)]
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
            return clean_label(part), "/".join(parts[depth + 1 :])
    return "", ""


def suggestion(paths: Sequence[str]) -> str:
    """A --label-pattern for each part of the names that could be the label."""
    sample = paths[:: len(paths) // 10_000 + 1]
    offers: dict[tuple[int, ...], tuple[str, list[str]]] = {}  # the first for each way to sort them
    for text in [*FIELDS, WHOLE_NAME]:
        found = _search(sample, re.compile(text)).labels
        codes = {label: code for code, label in enumerate(dict.fromkeys(found))}
        if all(found) and len(codes) > 1 and (len(codes) < len(found) or text == WHOLE_NAME):
            offers.setdefault(tuple(map(codes.__getitem__, found)), (text, sorted(codes)))
    if not offers:
        return (
            f"If names such as {paths[0]} hold the labels, give --label-pattern a regular "
            "expression whose group is the label, such as '^([^_]+)_'."
        )
    likeliest = sorted(
        offers.values(),
        key=lambda offer: (len(offer[1]) == len(sample), "".join(offer[1]).isdigit()),
    )
    lines = [f"  --label-pattern '{text}' gives {some(found)}" for text, found in likeliest]
    return "\n".join(["If the names hold the labels, add one of these:", *lines])


def session_below(path: str, label: str) -> str:
    """The folders between the one named for the label and the file, if there are any."""
    return intern(f"/{path}".partition(f"/{label}/")[2].rpartition("/")[0]) if label else ""
