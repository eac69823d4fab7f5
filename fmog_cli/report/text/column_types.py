"""The columns' types, and the probabilities of their categories and bounds, as tables."""

from collections.abc import Iterable, Iterator

import numpy as np

from fmog_cli.arrays import Vector
from fmog_cli.errors import listing
from fmog_cli.inference.queries import log_density
from fmog_cli.model.columns.base import ColumnType
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.ordinal import Ordinal
from fmog_cli.model.density import Density
from fmog_cli.report.text.sheet import Sheet
from fmog_cli.report.text.wording import figure

LEAST_ATOM = 0.001  # the probability at which a bound is worth showing


def type_sheets(density: Density) -> list[Sheet]:
    """Those that have rows."""
    sheets = (_types(density), _probabilities(density)) if density.types.by_name else ()
    return [sheet for sheet in sheets if sheet.rows]


def has_regressors(density: Density, name: str) -> bool:
    return bool(density.arrows.mask()[:, density.columns.index(name)].any())


def columns_of(density: Density, coordinates: Iterable[str]) -> list[str]:
    """The columns that some latent coordinates belong to, each once."""
    owners = {part: name for name in density.columns for part in density.types[name].coordinates(name)}
    return list(dict.fromkeys(owners.get(part, part) for part in coordinates))


def chances(density: Density, name: str, values: Vector) -> Vector:
    """Of some categories, whole numbers or bounds of a column that has no regressors."""
    return np.exp(log_density(density.marginal([name]), values[:, None]))


def bounds(kind: Continuous) -> Vector:
    """Those that a draw can be at."""
    ends = np.array([kind.lower, kind.upper], dtype=np.float64)
    return ends[np.isfinite(ends) & np.equal(ends, kind.reach)]


def _types(density: Density) -> Sheet:
    roles = dict.fromkeys(density.arrows.covariates, " covariate")
    rows = [
        (name, density.types[name].word + roles.get(name, ""), _range(density.types[name]))
        for name in density.inputs
    ]
    note = "No draw, fill or quantile lies outside these values."
    return Sheet("Types", note, ("column", "type", "values"), "<<<", rows)


def _range(kind: ColumnType) -> str:
    if isinstance(kind, Categorical):
        return listing((kind.categories[code] for code in kind.seen), 6)
    assert isinstance(kind, Continuous)
    return kind.wording or "any"


def _probabilities(density: Density) -> Sheet:
    rows = [
        ("" if at else name, *row)
        for name in density.columns
        for at, row in enumerate(_values(density, name))
    ]
    note = "Of each category, and of a number's being at its bound, beside the share of the training rows."
    if density.regression:
        note += " A column with regressors has a different probability in each row."
    return Sheet("Probabilities", note, ("column", "value", "model", "training rows"), "<<>>", rows)


def _values(density: Density, name: str) -> Iterator[tuple[str, str, str]]:
    kind, varies = density.types[name], has_regressors(density, name)
    if isinstance(kind, Categorical):
        modelled = None if varies else chances(density, name, kind.seen.astype(np.float64))
        for at, code in enumerate(kind.seen):
            chance = "varies" if modelled is None else f"{modelled[at]:.3f}"
            yield kind.categories[code], chance, f"{kind.counts[code] / sum(kind.counts):.3f}"
    elif isinstance(kind, Continuous) and len(ends := bounds(kind)) and not varies:
        for end, atom in zip(ends, chances(density, name, ends), strict=True):
            if atom >= LEAST_ATOM:
                yield f"at {end:.15g}", f"{atom:.3f}", ""


def thresholds(density: Density) -> Sheet:
    """Of the categories that have regressors, whose coefficients are on this scale."""
    rows = []
    for name in density.columns:
        if isinstance(kind := density.types[name], Categorical) and has_regressors(density, name):
            cuts = zip(kind.coordinates(name), kind.thresholds, strict=True)
            places = [(coordinate, cut) for coordinate, rising in cuts for cut in rising[::-1]]
            lines = [
                (coordinate, kind.categories[code], figure(cut))
                for (coordinate, cut), code in zip(places, kind.order, strict=False)
            ]
            rows += lines[::-1] if isinstance(kind, Ordinal) else lines
    note = (
        "A category needs its latent coordinate above this, and below any higher threshold. A nominal column "
        "asks its coordinates in turn. The category that is not listed takes what is left."
    )
    return Sheet("Thresholds", note, ("coordinate", "category", "above"), "<<>", rows)
