"""The stages, declared once: what each result is made from, and so whether it is out of date."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from gmia_dist.errors import InputError
from gmia_dist.stages.enroll import enroll
from gmia_dist.stages.evaluate import evaluate
from gmia_dist.stages.extract import extract
from gmia_dist.stages.job import Job
from gmia_dist.stages.score import score
from gmia_dist.store.gallery import versions
from gmia_dist.store.layout import ADDED, State
from gmia_dist.store.store import fingerprint


class Step(NamedTuple):
    stage: str
    make: Callable[[Job], str] | None  # gives the result's path. A scan needs a source, so has none
    results: list[str]  # that it is made from
    sections: list[str]  # of the settings that shape it
    writes: list[str]  # kinds of object


def _search(job: Job) -> str:
    """Extract the probes of `score --probes`, which the user may have given long ago."""
    try:
        return extract(job, "search")
    except InputError as error:
        if job.state.published["search_recordings"] != job.seen.published.get("search_recordings"):
            raise
        advice = "These are the probes of `score --probes`. `run --forget probes` drops them."
        raise InputError(f"{error}\n{advice}") from error


STEPS = {
    "recordings": Step("scan", None, [], [], ["recordings", "trials"]),
    "index": Step(
        "extract", extract, ["recordings", ADDED], ["extract"], ["index", "parts", "networks"]
    ),
    "gallery": Step(
        "enroll",
        enroll,
        ["index"],
        ["enroll", "background"],
        ["points", "findings", "galleries", "templates", "models"],
    ),
    "search": Step("score", _search, ["search_recordings", "index"], ["extract"], []),
    "scores": Step(
        "score", score, ["gallery", "index", "search"], ["validation"], ["scores", "blocks"]
    ),
    "metrics": Step("evaluate", evaluate, ["scores"], ["evaluate"], ["metrics"]),
}
STAGES = list(dict.fromkeys(step.stage for step in STEPS.values()))


def steps_to(last: str) -> dict[str, Step]:
    """The steps of the stages up to this one."""
    stages = STAGES[: STAGES.index(last) + 1]
    return {result: step for result, step in STEPS.items() if step.stage in stages}


def inputs_of(state: State, result: str) -> str:
    """A fingerprint of what `result` would be made from now, the code's versions included."""
    step, settings = STEPS[result], state.settings or {}
    networks = sorted(each for each in state.published.items() if each[1].startswith("networks/"))
    return fingerprint(
        [state.published.get(name) for name in step.results],
        [settings[name] for name in ["preset", *step.sections]],
        networks,
        state.removed,
        versions(settings),
    )


def is_current(state: State, result: str) -> bool:
    """Whether `result` is published, and nothing that it rests on has changed since."""
    if result not in STEPS or STEPS[result].make is None:
        return True
    earlier = [name for name in STEPS[result].results if name in state.published]
    unchanged = result in state.published and state.inputs.get(result) == inputs_of(state, result)
    return unchanged and all(is_current(state, name) for name in earlier)


def out_of_date(state: State) -> list[str]:
    return [name for name in STEPS if name in state.published and not is_current(state, name)]


def warn_if_out_of_date(state: State, result: str) -> None:
    if not is_current(state, result):
        message = "recordings or settings have changed since the %s: `evaluate` renews everything"
        logging.getLogger("gmia_dist").warning(message, result)
