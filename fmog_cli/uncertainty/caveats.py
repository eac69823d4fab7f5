"""Why a table of estimates has blank cells, and where it would mislead."""

from collections.abc import Sequence
from itertools import compress

from fmog_cli.arrays import Mask, Matrix
from fmog_cli.errors import listing
from fmog_cli.inference.quantities import Label
from fmog_cli.model.density import Density
from fmog_cli.model.identification import confounded, unidentified
from fmog_cli.uncertainty.determinacy import Equations

_MOST_NAMES = 4


def shape_warnings(density: Density) -> list[str]:
    """Errors that are not Gaussian tell a confounded coefficient apart with no help from an instrument."""
    if density.regression is None:
        return []
    if free := unidentified(density.arrows, density.graph):
        return [
            "This kind of model joins every two columns, so nothing but the shape of the errors identifies "
            f"{_arrows(free)}. The estimates may be far off. Use the default kind, or kind: gaussian."
        ]
    has_levels = any(mixture.pool.layout.n_configs > 1 for mixture in density.components.values())
    pairs = confounded(density.arrows, density.graph) if has_levels or density.margins else []
    pairs = [
        pair for pair in pairs if density.draws or density.types[pair[1]].categories
    ]  # the rest are held
    warning = (
        f"The model lets a hidden cause confound {_arrows(pairs)}, and its estimate leans on the fitted "
        "shape of the errors. If that shape is a little wrong, the estimate is biased and its interval too "
        "narrow. Check it against kind: gaussian, which relies on the graph alone."
    )
    return [warning] if pairs else []


def nominal_warnings(equations: Equations) -> list[str]:
    names = [name for name, has_regressors in equations.later_coordinates().items() if has_regressors]
    warning = (
        f"The coefficients for {listing(names, _MOST_NAMES)} are barely identified. Each sets a category "
        "against the rarer ones, with an error that may correlate with those of the commoner. To report "
        "them, fit a binary column to the rows of the categories that you want to compare."
    )
    return [warning] if names else []


def separation_warnings(equations: Equations, moves: Matrix) -> list[str]:
    arrows = equations.density.arrows
    return [
        f"Some rows of {child!r} are predicted perfectly by "
        f"{listing(compress(arrows.terms, moving), _MOST_NAMES)}, so the best coefficients are infinite, and "
        "their cells are blank. Remove a regressor, or merge its categories."
        for child, moving in zip(arrows.coordinates, moves[:-1].T, strict=True)
        if moving.any()
    ]


def undetermined_warnings(labels: Sequence[Label], is_undetermined: Mask) -> list[str]:
    warning = (
        f"The table leaves out {_named(labels, is_undetermined)}, of which the rows tell nothing. A category "
        "may have no row in which the child is known."
    )
    return [warning] if is_undetermined.any() else []


def sparse_warnings(labels: Sequence[Label], is_sparse: Mask) -> list[str]:
    warning = (
        f"Only one row or group bears on {_named(labels, is_sparse)}, which shows nothing of how it varies, "
        "so it has no standard error. Merge rare categories."
    )
    return [warning] if is_sparse.any() else []


def unmixed_warnings(labels: Sequence[Label], is_unmixed: Mask) -> list[str]:
    warning = f"The chains disagree about {_named(labels, is_unmixed)}, so it has no interval. Raise draws."
    return [warning] if is_unmixed.any() else []


def _arrows(pairs: Sequence[tuple[str, str]]) -> str:
    return listing((f"{parent} -> {child}" for parent, child in pairs), _MOST_NAMES)


def _named(labels: Sequence[Label], is_named: Mask) -> str:
    return listing((f"the {label.wording}" for label in compress(labels, is_named)), _MOST_NAMES)
