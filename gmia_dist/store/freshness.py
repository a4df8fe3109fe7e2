"""What each published result is made from, and so whether it is out of date."""

from gmia_dist.store.layout import State
from gmia_dist.store.store import fingerprint

# result: (the results and the sections of the settings that it is made from)
_MADE_FROM = {
    "index": (["recordings"], ["extract"]),
    "search": (["search_recordings", "index"], ["extract"]),
    "gallery": (["index"], ["enroll", "background", "validation"]),
    "scores": (["gallery", "index", "search"], ["validation"]),
    "metrics": (["scores"], ["evaluate"]),
}


def inputs_of(state: State, result: str) -> str:
    """A fingerprint of what `result` would be made from now."""
    results, sections = _MADE_FROM[result]
    settings = state.settings or {}
    return fingerprint(
        [state.published.get(name) for name in results],
        [settings.get(name) for name in ["preset", *sections]],
    )


def is_current(state: State, result: str) -> bool:
    """Whether `result` is published, and nothing that it rests on has changed since."""
    return (
        result in state.published
        and state.inputs.get(result) == inputs_of(state, result)
        and all(
            is_current(state, earlier)
            for earlier in _MADE_FROM[result][0]
            if earlier in _MADE_FROM and earlier in state.published
        )
    )


def out_of_date(state: State) -> list[str]:
    return [name for name in _MADE_FROM if name in state.published and not is_current(state, name)]
