"""Error rates of any tool's score file."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.evaluation.groups import Sheet, group_rates, outcomes
from gmia_dist.evaluation.metrics import Trials, measure
from gmia_dist.locations import is_url
from gmia_dist.outputs.summary import Summary
from gmia_dist.settings import Settings, read_config

logger = logging.getLogger("gmia_dist")

REVERSED_EER = 0.55  # chance gives 0.5


def is_score_file(location: str | os.PathLike[str]) -> bool:
    if not is_url(url := os.fspath(location)):
        if not Path(url).expanduser().exists():
            raise InputError(f"{url}: no such store or score file")
        return not Path(url).expanduser().is_dir()
    from gmia_dist.store.store import Store

    return bool(Store(url).fs.isfile(url))


def evaluate_file(
    path: str | os.PathLike[str],
    answers: str | os.PathLike[str] | None,
    config: str | os.PathLike[str] | None,
    changes: Mapping[str, Any] | None,
    by: Sequence[str],
) -> Summary:
    from gmia_dist.corpus.scores import read_scores

    settings = Settings.from_dict({"preset": "vectors"})  # any preset: only the costs are used
    if config:
        settings = settings.changed({"evaluate": read_config(config).get("evaluate", {})})
    costs = settings.changed(changes or {}).evaluate
    table = read_scores(path, trials=answers, by=by)
    trials = Trials.known(table.scores, table.targets, table.probes, table.labels, table.labels)
    measured = measure(lambda function: function(trials), costs, llr=True)
    if measured is None:
        raise InputError(f"{path}: error rates need rows with target 1 and rows with target 0")
    if measured[0].eer > REVERSED_EER:
        logger.warning(
            "the scores in %s look reversed: targets score lower than impostors. Higher must mean "
            "more alike, so negate distances. Or are 1 and 0 swapped?",
            path,
        )
    description = f"the pairs in {path}"
    if unknown := len(table.scores) - len(trials.scores):
        description += f", without {unknown:,} whose target is empty"
    summary = Summary(
        scores=len(table.scores),
        protocol="file",
        protocol_description=description,
        metrics=measured[0],
    )
    if by and measured[0].threshold is not None:
        people = np.arange(len(table.scores)) if table.labels is None else table.labels
        apply = Sheet.of_pairs(table.scores, table.targets, people).apply
        found = outcomes(apply, measured[0].threshold, int(people.max()) + 1)
        for name, column in table.by.items():
            values = column.categories.tolist()
            summary.by[name] = group_rates(apply, found, values, column.codes, people)
    return summary
