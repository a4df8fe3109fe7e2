"""The settings of a store: a preset, changed by a TOML file and by single assignments."""

import math
import os
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

from gmia_dist.errors import InputError
from gmia_dist.evaluation.metrics import Costs
from gmia_dist.frontends.base import FrontEnd
from gmia_dist.presets import ENTRY_POINTS, PRESETS
from gmia_dist.solvers import parse_lambda

_ALIASES = {"lambda": "lam"}
_Section = TypeVar("_Section")


class BackgroundSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where the background model comes from."""

    store: str = ""  # take the model from this store instead of learning one
    listed: bool = False  # let a trial list's files inform the model, unless they are probes
    keep: bool = False  # enrol under the store's present model, whatever has changed


class Validation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Cross-validation: error rates where no probes are named."""

    protocol: Literal["folds", "alternate", "leave-one-out", "none"] = "folds"
    folds: Annotated[int, Meta(ge=2, le=20)] = 3
    max_labels: Annotated[int, Meta(ge=2)] = 400  # that take part in the folds
    max_recordings: Annotated[int, Meta(ge=2)] = 15  # of each label that take part in the folds


class Settings(NamedTuple):
    """Everything that shapes a store's results. The front end's fields make two sections."""

    preset: str
    front_end: FrontEnd
    background: BackgroundSettings
    validation: Validation
    evaluate: Costs

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Settings":
        """The preset that `stored` names, with the values that it holds."""
        kind = front_end_of(stored["preset"])
        fields = {**stored.get("extract", {}), **stored.get("enroll", {})}
        front_end = _converted(fields, kind)
        rule, value = parse_lambda(front_end.lam)
        if rule == "absolute":  # one spelling, so that one lambda gives one key
            lam = value if math.isfinite(value) else "inf"
            front_end = msgspec.structs.replace(front_end, lam=lam)
        return cls(
            stored["preset"],
            front_end,
            _converted(stored.get("background", {}), BackgroundSettings, "background"),
            _converted(stored.get("validation", {}), Validation, "validation"),
            _converted(stored.get("evaluate", {}), Costs, "evaluate"),
        )

    def to_dict(self) -> dict[str, Any]:
        """Every value, defaults included, as JSON holds it."""
        stored: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self._asdict()))
        split: dict[str, Any] = {"preset": self.preset, "extract": {}, "enroll": {}}
        for name, value in stored.pop("front_end").items():
            split[_section_of(name, type(self.front_end))][name] = value
        return split | stored

    def changes(self) -> list[str]:
        """KEY=VALUE for each setting that is not the preset's default."""
        ours, usual = self.to_dict(), Settings.from_dict({"preset": self.preset}).to_dict()
        sections = [(ours[name], usual[name]) for name in list(ours)[1:]]
        return [f"{key}={own[key]}" for own, its in sections for key in own if own[key] != its[key]]

    def changed(self, changes: Mapping[str, object]) -> "Settings":
        """These settings with some replaced. A key is `section.name`, or a name by itself."""
        stored = self.to_dict()
        known = [f"{name}.{key}" for name in list(stored)[1:] for key in stored[name]]
        for key, value in _flattened(changes):
            section, name = _full_key(key, known, self.preset).split(".")
            stored[section][name] = _typed(value, stored[section][name])
        # Through JSON and back, which refuses what the store could not hold, such as an infinity.
        return Settings.from_dict(Settings.from_dict(stored).to_dict())


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The settings in a TOML file. It may name a `preset` too."""
    try:
        config = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply. A setting is a value or a list.") from error
    return {key.lower(): value for key, value in config.items()}


def front_end_of(preset: str) -> type[FrontEnd]:
    """The class of a preset that is built in, or that an installed package adds."""
    if preset in PRESETS:
        return resolve_name(PRESETS[preset])
    from importlib.metadata import entry_points  # reads every installed package's metadata

    added = entry_points(group=ENTRY_POINTS)
    if preset not in added.names:
        names = ", ".join([*PRESETS, *sorted(added.names)])
        raise InputError(f"unknown preset {preset!r}. Choose from {names}, or install its package.")
    try:
        kind = added[preset].load()
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"preset {preset!r}: cannot load {added[preset].value}: {error}"
        ) from error
    if not (isinstance(kind, type) and issubclass(kind, FrontEnd)):
        raise InputError(f"preset {preset!r}: {added[preset].value} is not a subclass of FrontEnd")
    return kind


def _section_of(field: str, kind: type[Any]) -> str:
    return "enroll" if field in ("lam", *kind.enroll_settings) else "extract"


def _converted(values: object, kind: type[_Section], section: str = "") -> _Section:
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, field = str(error).partition(" - at `$")
        cause = cause.replace("got `null`", "got nothing finite")
        section = section or _section_of(field.strip(".`"), kind)
        raise InputError(f"setting {section}{field.rstrip('`')}: {cause}") from error


def _flattened(changes: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Each value under its dotted key. Whatever is nested below a section is a value."""
    for key, value in changes.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{name}", inner) for name, inner in value.items())
        else:
            yield key, value


def _full_key(typed: str, known: list[str], preset: str) -> str:
    *section, name = typed.strip().lower().replace("-", "_").split(".")
    key = ".".join([*section, _ALIASES.get(name, name)])
    matches = [full for full in known if full == key or full.endswith(f".{key}")]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"setting {typed!r} could be {' or '.join(matches)}. Write it in full.")
    close = get_close_matches(name, [full.split(".")[1] for full in known], n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"unknown setting {typed!r}.{hint}\n{preset} has: {', '.join(known)}")


def _typed(value: object, current: object) -> object:
    """A value as msgspec can convert it, from Python, TOML or the text of a command line."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no infinity
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return _typed(value.tolist(), current)
    if isinstance(value, str) and not isinstance(current, str):
        if value.strip().lower() in ("", "none"):
            return None
        if "," in value and not isinstance(current, int | float):
            return [item.strip() for item in value.strip("[]() ").split(",")]
    return value
