"""Runs that differ only in their seed, summarised as one row of a table."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plankexp.evaluation.bootstrap import METRICS

HEADLINE = ("model.name", "pretrain.name", "pci.rank", "pci.generated", "pci.blur", "preset")
COLUMNS = (*METRICS, "count_error")


@dataclass
class Result:
    """One run on one test set."""

    settings: Mapping[str, Any]  # by dotted name, without the seed
    scores: Mapping[str, float | None]
    resampled: NDArray[np.float64]  # as `bootstrap.resampled_scores` gives
    effort: Mapping[str, float]


class Estimate(NamedTuple):
    mean: float
    spread: float | None  # the standard deviation over seeds, if there are several
    interval: tuple[float, float] | None  # 95 % over images, of the mean over seeds


@dataclass
class Row:
    labels: dict[str, str]
    seeds: int
    steps: int
    seconds: float
    estimates: dict[str, Estimate | None]


@dataclass
class Table:
    title: str
    rows: list[Row]


def compare(title: str, results: Sequence[Result]) -> Table:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(repr(sorted(result.settings.items())), []).append(result)
    names = _telling_settings([group[0].settings for group in groups.values()])
    rows = [_row(group, names) for group in groups.values()]
    return Table(title, sorted(rows, key=lambda row: list(row.labels.values())))


def _telling_settings(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The headline settings that vary, and any other that varies where they do not explain it."""
    names = [name for name in HEADLINE if len({str(config.get(name)) for config in configs}) > 1]
    for name in sorted({name for config in configs for name in config} - set(HEADLINE)):
        # A model's or a pre-training's own settings come with it, and all come with the preset.
        causes = ["preset", *({f"{name.partition('.')[0]}.name"} & set(HEADLINE))]
        seen: dict[tuple[Any, ...], set[str]] = {}
        for config in configs:
            seen.setdefault(tuple(config.get(cause) for cause in causes), set()).add(str(config.get(name)))
        if any(len(values) > 1 for values in seen.values()):
            names.append(name)
    return names or [HEADLINE[0]]


def _row(group: Sequence[Result], names: Sequence[str]) -> Row:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a size class may be absent
        limits = np.nanquantile(
            np.mean([result.resampled for result in group], axis=0), [0.025, 0.975], axis=0
        )
    intervals = dict(zip(METRICS, map(tuple, limits.T.tolist())))
    estimates: dict[str, Estimate | None] = {}
    for name in COLUMNS:
        values = np.array([result.scores[name] for result in group], float)
        spread = float(values.std(ddof=1)) if len(group) > 1 else None
        estimates[name] = (
            None if np.isnan(values).any() else Estimate(float(values.mean()), spread, intervals.get(name))
        )
    labels = {
        name.removesuffix(".name") if name in HEADLINE else name: str(group[0].settings.get(name, ""))
        for name in names
    }
    steps, seconds = (
        float(np.mean([result.effort[name] for result in group])) for name in ("steps", "seconds")
    )
    return Row(labels, len(group), round(steps), seconds, estimates)
