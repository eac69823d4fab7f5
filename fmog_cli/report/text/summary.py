"""A fit in a few plain lines: what it models, what it left out and how well it predicts."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from fmog_cli.errors import listing
from fmog_cli.model.rows import Rows
from fmog_cli.report.predictions import outcomes, sampled, skills
from fmog_cli.report.text.formatting import aligned, counted, printable
from fmog_cli.spec.record import FitRecord, FittedModel

_MOST_NAMES, _MOST_ROWS = 6, 300
_BUDGET, _A_CANDIDATE = 1e8, 2e7  # operations for predictions, which may grow with the fit's own work
_N_BEST = 2  # columns, and as many of the worst
_ROLES = {
    "groups": "Rows in groups by",
    "times": "Rows in order of",
    "frequencies": "Rows counted by the frequencies in",
    "weights": "Rows weighted by the sampling weights in",
}


def fit_summary(title: str, model: FittedModel, rows: Rows | None = None) -> str:
    """With the training `rows`, it says how well they are predicted."""
    graph, record = model.density.graph, model.record
    title += f": {counted(record.n_rows, 'row')}, {counted(len(graph.nodes), 'column')}"
    title += f", {counted(len(graph.edges), 'edge')}"
    if not record.posterior:  # whose chains have R-hat
        title += "; the fit converged" if record.status == "converged" else "; the fit did not converge"
    predictions = () if rows is None else _predictions(model, rows)
    return "\n  ".join(map(printable, [title, *modelled(model), *predictions, *evidence(model)]))


def modelled(model: FittedModel) -> Iterator[str]:
    """The part that each column of the table had, and where the fit gave less than it might."""
    density, arrows = model.density, model.density.arrows
    types = Counter(density.types[name].word for name in density.columns)
    alone = [part.nodes[0] for part in density.graph.components() if not part.edges]
    yield f"Columns: {', '.join(f'{count} {word}' for word, count in types.most_common())}"
    yield from (f"Rule: {wording}" for wording in model.ruleset.wordings())
    if arrows.covariates:
        yield f"Covariates: {listing(arrows.covariates, _MOST_NAMES)}"
    for name, curves in arrows.curves.items():
        sources = arrows.types.terms(arrows.inputs)
        bent = {
            sources[term] for smooth in curves.mean.smooths if smooth.shape != (2,) for term in smooth.knots
        }
        shape = f"curves or products of {listing(sorted(bent), _MOST_NAMES)}" if bent else "straight lines"
        parts = [f"{shape}, on a log scale" if curves.is_log else shape]
        if curves.spread_slopes:
            moving = [sources.get(term, "its mean") for term in sorted(curves.spread.terms)]
            parts.append(f"a spread that follows {listing(dict.fromkeys(moving), _MOST_NAMES)}")
        if n_dropped := arrows.term_mask()[:, density.positions([name])].sum() - len(curves.terms):
            parts.append(f"{counted(n_dropped, 'regressor')} left out")
        yield f"{name} has {'; '.join(parts)}"
    if arrows.parents:
        yield f"Columns with parents: {listing(arrows.parents, _MOST_NAMES)}"
    elif alone and len(density.columns) > 1:
        given = ", given the covariates" if arrows.covariates else ""
        yield f"Taken as independent of all others{given}: {listing(alone, _MOST_NAMES)}"
    if roles := model.roles:
        yield from (f"{words} {name}" for role, words in _ROLES.items() if (name := getattr(roles, role)))
        by_reason = defaultdict(list)
        for name, reason in roles.left_out.items():
            by_reason[reason].append(name)
        if parts := [f"{listing(names, _MOST_NAMES)} ({reason})" for reason, names in by_reason.items()]:
            yield f"Left out: {'; '.join(parts)}"
    yield from model.record.reductions or ()


def _predictions(model: FittedModel, rows: Rows) -> Iterator[str]:
    chosen = sampled(rows.weights, _MOST_ROWS)
    n_candidates = sum(len(search.trials) for search in model.record.searches or ())
    budget = (_BUDGET + _A_CANDIDATE * n_candidates) * min(max(len(rows.values) / _MOST_ROWS, 1), 10)
    if not (measured := skills(model.density, rows.values[chosen], budget)):
        return
    n_outcomes = len(outcomes(model.density))
    some = f" ({len(measured)} of {n_outcomes} columns tried)" if len(measured) < n_outcomes else ""
    yield f"Predicted from the other columns, on {len(set(chosen))} training rows, which flatter it{some}:"
    is_cut = len(measured) > 2 * _N_BEST
    shown = measured[:_N_BEST] + measured[-_N_BEST:] if is_cut else measured
    labels = {0: "  best", _N_BEST: "  worst"} if is_cut else {}
    lines = [(labels.get(at, ""), printable(name), words) for at, (_, name, words) in enumerate(shown)]
    yield from aligned(lines, "<<<")


def evidence(model: FittedModel) -> Iterator[str]:
    """The held-out gain, the information criteria, the test of fit and the chains' mixing, where defined."""
    record = model.record
    if (gain := _held_out_gain(record)) is not None:
        times = f"on average {math.exp(gain):.3g}" if gain < math.log(999) else "over 1,000"
        verdict = f"{times} times as likely as" if gain >= 0.005 else "no likelier than"
        yield f"In the search, held-out rows were {verdict} under one Gaussian with these edges."
    if record.n_parameters and record.aic is not None and record.bic is not None:
        yield f"{counted(record.n_parameters, 'parameter')}; AIC {record.aic:z.2f}; BIC {record.bic:z.2f}"
    if (test := record.test) and test.df:
        statistic = f"chi-square = {test.chisq:.3f} with df = {test.df}"
        yield f"Against the saturated model, {statistic}, p = {test.p_value:.3g}"
    if record.estimates:
        error = math.sqrt(sum(estimate.row_error**2 for estimate in record.estimates))
        yield f"Scores are simulated, with a Monte Carlo error of {error:.2g} in a row's log-likelihood."
    if (posterior := record.posterior) and (draws := model.density.draws):
        yield (
            f"{counted(len(draws), 'draw')} kept from {counted(draws.n_chains, 'chain')}; worst R-hat "
            f"{posterior.r_hat:.3f}; least effective sample size {posterior.ess:.0f}; "
            f"{counted(posterior.divergences, 'divergence')}"
        )


def _held_out_gain(record: FitRecord) -> float | None:
    """The winners' lead over the best single Gaussian, in nats a row, if every search scored one."""
    gain = 0.0
    for search in record.searches or ():
        plain = [trial for trial in search.trials if not trial.choice.k and trial.choice.margins == "none"]
        if not (leads := [trial.lead for trial in plain if trial.lead is not None]):
            return None
        gain -= max(leads)
    return gain if record.searches else None
