"""Chains of the no-U-turn sampler, which is Mici's, on any log density with a gradient.

Chains advance in stages, each with its own random stream, so where a stage runs changes nothing. Between the
stages of the warm-up, all the chains' draws improve the metric that they share.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Matrix, Stack, Vector
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.uncertainty.curvature import derivatives

LogDensity = Callable[[Vector], tuple[float, Vector]]

_AXIS = 1e-3  # of the first curvature's differences
_LEAST_CURVATURE = 1.0  # so no direction starts out wider than the priors are
_HELD_DRAWS = 10.0  # the weight of the metric so far, against new draws
_WARM_UP = (0.1, 0.15, 0.25, 0.3, 0.2)  # its stages' shares. The last only tunes the step.
_FEWEST_WARM_UP, _MOST_AT_ONCE = 100, 25  # iterations
_ACCEPTANCE = 0.8
_MOST_DOUBLINGS = 6


class Chains(NamedTuple):
    positions: Stack  # (n_chains, n_draws, size)
    divergences: int


class _Leg(NamedTuple):
    """What one chain did in one stage."""

    positions: Matrix
    gradients: Matrix
    step: float
    divergences: int


def _run_leg(
    log_density: LogDensity,
    root: Matrix,
    length: int,
    step: float | None,
    start: Vector,
    rng: np.random.Generator,
) -> _Leg:
    """Iterations in the coordinates u, where position = start + root u. With no `step`, they tune one."""
    import mici

    def energy(u: Vector) -> tuple[Vector, float]:
        value, gradient = log_density(start + root @ u)
        return -(gradient @ root), -value

    system = mici.systems.EuclideanMetricSystem(lambda u: energy(u)[1], grad_neg_log_dens=energy)
    integrator = mici.integrators.LeapfrogIntegrator(system, step)
    nuts = mici.transitions.MultinomialDynamicIntegrationTransition(
        system, integrator, max_tree_depth=_MOST_DOUBLINGS
    )
    adapter = mici.adapters.DualAveragingStepSizeAdapter(
        _ACCEPTANCE, lambda stats: stats["av_metrop_accept_prob"]
    )
    state = mici.states.ChainState(pos=np.zeros(len(start)), mom=rng.normal(size=len(start)), dir=1)
    (moves, slopes), divergences = np.empty((2, length, len(start))), 0
    with threadpool_limits(1), np.errstate(over="ignore", invalid="ignore"):
        tuning = None if step else adapter.initialize(state, nuts)
        for at in range(length):
            state.mom = system.sample_momentum(state, rng)
            state, stats = nuts.sample(state, rng)
            if tuning:
                adapter.update(tuning, state, stats, nuts)
            moves[at], slopes[at] = state.pos, system.grad_neg_log_dens(state)
            divergences += stats["diverging"]
        if tuning:
            adapter.finalize(tuning, state, nuts, rng)
        gradients = np.asarray(np.linalg.solve(root.T, -slopes.T).T, np.float64)
        return _Leg(start + moves @ root.T, gradients, integrator.step_size, divergences)


def run_chains(
    log_density: LogDensity, mode: Vector, n_chains: int, n_draws: int, seed: Sequence[int], runtime: Runtime
) -> Chains:
    """`n_draws` from each chain, after a warm-up of half as many. Chains start scattered around `mode`."""
    root, streams = _root_of_curvature(log_density, mode), np.random.default_rng(seed).spawn(n_chains)
    starts = [_scattered(log_density, mode, root, rng) for rng in streams]
    lengths = [round(share * max(n_draws // 2, _FEWEST_WARM_UP)) for share in _WARM_UP]
    lengths += [min(left, _MOST_AT_ONCE) for left in range(n_draws, 0, -_MOST_AT_ONCE)]
    step, stages = None, list[list[_Leg]]()
    with Parallel(min(runtime.threads, n_chains)) as parallel:
        for number, length in enumerate(lengths):
            doing = "sampling" if step else "warming up"
            runtime.show(f"{doing}, iteration {sum(lengths[:number]) + 1:,} of {sum(lengths):,}")
            legs = parallel(
                delayed(_run_leg)(log_density, root, length, step, start, rng.spawn(1)[0])
                for start, rng in zip(starts, streams, strict=True)
            )
            starts = [leg.positions[-1] for leg in legs]
            if step:
                stages.append(legs)
            elif number < len(_WARM_UP) - 1:
                root = _root_of_draws(root, legs)
            else:
                step = float(np.median([leg.step for leg in legs]))
    positions = np.concatenate([[leg.positions for leg in legs] for legs in stages], axis=1)
    return Chains(positions, sum(leg.divergences for legs in stages for leg in legs))


def _scattered(log_density: LogDensity, mode: Vector, root: Matrix, rng: np.random.Generator) -> Vector:
    """A draw from the Gaussian approximation, brought in until it is about as likely as that says."""
    move, lowest = root @ rng.normal(size=len(mode)), log_density(mode)[0] - len(mode) - 5
    while log_density(mode + move)[0] < lowest:
        move /= 2
    return mode + move


def _root_of_curvature(log_density: LogDensity, position: Vector) -> Matrix:
    """L, where inv(L L') is minus the Hessian: under it the posterior is nearer a standard normal."""
    hessian = derivatives(lambda at: log_density(at)[1], position, _AXIS * np.eye(len(position))) / _AXIS
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / -2)
    root: Matrix = directions / np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))
    return root


def _root_of_draws(root: Matrix, legs: Sequence[_Leg]) -> Matrix:
    """A better `root`, given what each chain did.

    A Gaussian's covariance S has S cov(gradients) S = cov(positions). Solving that for S needs far fewer
    draws than their covariance alone does.
    """
    spread = _scatter([np.asarray(np.linalg.solve(root, leg.positions.T).T, np.float64) for leg in legs])
    half = _power(_scatter([leg.gradients @ root for leg in legs]), 0.5)
    return root @ np.linalg.solve(half, _power(half @ spread @ half, 0.25))


def _scatter(chains: Sequence[Matrix]) -> Matrix:
    """Around each chain's own mean, since chains may number their levels differently."""
    centred = np.vstack([chain - chain.mean(axis=0) for chain in chains])
    scatter: Matrix = centred.T @ centred + _HELD_DRAWS * np.eye(centred.shape[1])
    return scatter


def _power(matrix: Matrix, exponent: float) -> Matrix:
    values, vectors = np.linalg.eigh(matrix)
    power: Matrix = vectors * np.maximum(values, 1e-14 * values[-1]) ** exponent @ vectors.T
    return power
