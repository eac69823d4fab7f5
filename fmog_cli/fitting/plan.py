"""Settings resolved into a plan, and the refusal of those that are undefined."""

from typing import Literal

from fmog_cli.errors import InputError
from fmog_cli.fitting.choice import Choice, Family, Margins, arrange
from fmog_cli.fitting.priors import Auto, ExpertsPrior, Prior, ShrinkagePrior
from fmog_cli.fitting.settings import AlgorithmName, Effort, Estimator, Inference, Init, Kind, ModelSettings
from fmog_cli.inference.exact import MAX_CONFIGS
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.schema import Schema

DEFAULT_LEVELS = 2
DEFAULT_CLASSES = 3
DEFAULT_BUDGET = 64
DEFAULT_PARTICLES = 128
DEFAULT_MAX_ITER = 5000
FIRST_STRENGTH, FIRST_RIDGE = 20.0, 0.3

_MOST_SEARCHED = 2**14  # configurations of a given k, if a search is to fit them in family after family
_OF_BASELINE = {"lvm": ("direct",), "gaussian": ("icf", "direct"), "gmm": (None, "direct")}


class Plan(Schema):
    """All that a fit does, with `auto` for what it chooses. The plain mixture's own EM has no `algorithm`."""

    kind: Kind
    k: int | dict[str, int] | Auto
    indicators: Literal[Family, Auto] = "independent"
    classes: int | None = None
    margins: Literal[Margins, Auto] = "none"
    estimator: Estimator
    prior: Prior | None = None
    effort: Effort | None = None
    algorithm: AlgorithmName | None = None
    inference: Inference = "exact"
    budget: int | None = None
    init: Init
    starts: int
    max_iter: int
    tol: float

    def levels(self, column: str) -> int:
        """In the simplest model that the plan allows."""
        if isinstance(self.k, dict):
            return self.k.get(column, DEFAULT_LEVELS)
        return 1 if self.k == "auto" else self.k

    def graph_of(self, given: Graph) -> Graph:
        """The graph that the fitted density obeys."""
        return Graph.complete(given.nodes) if self.kind == "gmm" else given

    def first_choice(self, component: Graph) -> Choice:
        """Where a search starts. If nothing is `auto`, it is the model."""
        shrinkage = self.prior if isinstance(self.prior, ShrinkagePrior) else None
        choice = Choice(
            indicators=self._first_family,
            k={name: k for name in component.nodes if (k := self.levels(name)) > 1},
            classes=self.classes or DEFAULT_CLASSES if self.indicators == "coupled" else None,
            margins="flexible" if self.margins == "auto" else self.margins,
            strength=shrinkage and (FIRST_STRENGTH if shrinkage.strength == "auto" else shrinkage.strength),
            ridge=shrinkage and (FIRST_RIDGE if shrinkage.ridge == "auto" else shrinkage.ridge),
        )
        most = _MOST_SEARCHED if self.indicators == "auto" else MAX_CONFIGS
        too_large = self.inference == "auto" and not arrange(component, choice).is_within(most)
        return self.settled(choice.but(particles=self.particles) if too_large else choice)

    @property
    def _first_family(self) -> Family:
        if self.indicators != "auto":
            return "shared" if self.kind == "gmm" else self.indicators
        return "independent" if isinstance(self.k, dict) else "shared"  # which would overrule columns' levels

    @property
    def particles(self) -> int:
        """How many there are, wherever they are used."""
        return self.budget or DEFAULT_PARTICLES

    def settled(self, choice: Choice) -> Choice:
        """With particles if the plan demands them, and with none if there is only one configuration."""
        wanted = choice.k and (choice.particles or self.inference == "particles")
        return choice.but(particles=self.particles if wanted else None)

    def parts(self, given: Graph) -> list[tuple[Graph, Layout]]:
        """The connected components, each as its first choice puts it on the tree."""
        arranged = (arrange(part, self.first_choice(part)) for part in self.graph_of(given).components())
        return [(arrangement.graph, arrangement.layout) for arrangement in arranged]


def resolve(settings: ModelSettings) -> Plan:
    """Fill in what was left out, and refuse a combination that has no meaning."""
    kind, budgeted = settings.kind, settings.inference == "budgeted"
    algorithm = settings.algorithm or _default_algorithm(settings)
    estimator = settings.estimator or ("map" if kind == "fmog" and algorithm != "relaxed" else "ml")
    _refuse_conflicts(settings, algorithm, estimator)
    free = (kind, algorithm) == ("fmog", "direct") and settings.init != "lvm"  # of the paper's own choices
    prior = settings.prior or (ShrinkagePrior() if free else ExpertsPrior())
    max_iter, tol = _stopping(
        kind, algorithm, shrinks=estimator == "map" and isinstance(prior, ShrinkagePrior)
    )
    return Plan(
        kind=kind,
        k=1 if kind == "gaussian" else settings.k or ("auto" if free else DEFAULT_LEVELS),
        indicators=settings.indicators
        or ("coupled" if settings.classes else "auto" if free else "independent"),
        classes=settings.classes,
        margins=settings.margins or ("auto" if free else "none"),
        estimator=estimator,
        prior=prior if estimator == "map" else None,
        effort=settings.effort or "normal" if free else None,
        algorithm=algorithm,
        inference=settings.inference or "auto" if free or budgeted else "exact",
        budget=settings.budget or (DEFAULT_BUDGET if budgeted else None),
        init=settings.init or "auto",
        starts=settings.starts or (1 if kind == "gaussian" else 2),
        max_iter=settings.max_iter or max_iter,
        tol=settings.tol or tol,
    )


def _stopping(kind: Kind, algorithm: AlgorithmName | None, shrinks: bool) -> tuple[int, float]:
    """The default `max_iter` and `tol`."""
    if shrinks:
        return 1000, 1e-6
    if kind == "fmog" and algorithm != "direct":
        return 200, 1e-8
    return DEFAULT_MAX_ITER, 1e-14 if (kind, algorithm) == ("gaussian", "icf") else 1e-8


def _default_algorithm(settings: ModelSettings) -> AlgorithmName | None:
    if settings.kind == "gmm":
        return None
    return "icf" if settings.kind == "gaussian" or settings.inference == "budgeted" else "direct"


def _beyond_the_paper(settings: ModelSettings) -> str | None:
    """The first setting, if any, that only kind: fmog by algorithm: direct can follow."""
    prior = settings.prior
    asked = {
        "k: auto": settings.k == "auto",
        f"indicators: {settings.indicators}": settings.indicators not in (None, "independent"),
        f"classes: {settings.classes}": settings.classes is not None,
        f"margins: {settings.margins}": settings.margins not in (None, "none"),
        "the shrinkage prior": isinstance(prior, ShrinkagePrior),
        f"effort: {settings.effort}": settings.effort is not None,
    }
    return next((setting for setting, found in asked.items() if found), None)


def _refuse_conflicts(settings: ModelSettings, algorithm: AlgorithmName | None, estimator: Estimator) -> None:
    kind, budgeted = settings.kind, settings.inference == "budgeted"
    baseline, beyond = kind != "fmog", _beyond_the_paper(settings)
    papers_own = algorithm != "direct" or settings.init == "lvm"
    conflicts = {
        f"kind: {kind} is a maximum likelihood baseline. Use estimator: ml, or kind: fmog.": (
            baseline and estimator == "map"
        ),
        "The closed form of algorithm: relaxed is for estimator: ml. For MAP, use algorithm: icf.": (
            algorithm == "relaxed" and (estimator == "map" or settings.prior is not None)
        ),
        "Maximum likelihood takes no prior. Remove prior, or use kind: fmog with estimator: map.": (
            estimator == "ml" and settings.prior is not None
        ),
        "Only kind: fmog can start from the latent variable model. Remove init.": (
            baseline and settings.init == "lvm"
        ),
        "kind: gaussian has one level. Remove k, or use kind: fmog.": (
            kind == "gaussian" and settings.k not in (None, 1)
        ),
        "kind: gmm has one indicator for all columns. Give k as one number.": (
            kind == "gmm" and isinstance(settings.k, dict)
        ),
        "A baseline's inference is exact. Remove inference, or use kind: fmog.": (
            baseline and settings.inference in ("budgeted", "particles")
        ),
        f"kind: {kind} is not fitted by algorithm: {algorithm}. Remove algorithm, or use kind: fmog.": (
            baseline and algorithm not in _OF_BASELINE[kind]
        ),
        "inference: budgeted is a bound for EM. Use algorithm: icf or relaxed, or inference: exact.": (
            budgeted and algorithm not in ("icf", "relaxed")
        ),
        "inference: particles has its own algorithm and starts. Remove algorithm and init.": (
            settings.inference == "particles" and papers_own
        ),
        "Exact inference takes no budget. Use inference: particles or budgeted, or remove budget.": (
            settings.budget and not budgeted and (settings.inference == "exact" or baseline or papers_own)
        ),
        f"kind: {kind} is a plain baseline, and does not take {beyond}. Remove that, or use kind: fmog.": (
            baseline and beyond
        ),
        f"algorithm: {algorithm} fits the paper's model, without {beyond}. Remove that, or use "
        "algorithm: direct with exact inference.": (algorithm != "direct" and beyond),
        f"init: lvm starts the paper's model, without {beyond}. Remove that, or use init: auto.": (
            settings.init == "lvm" and beyond
        ),
        "Only indicators: coupled has classes. Set that, or remove classes.": (
            settings.classes and settings.indicators not in (None, "coupled")
        ),
    }
    for message, found in conflicts.items():
        if found:
            raise InputError(message)
