"""How often 95% intervals cover the truth, and what they cost.

python benchmarks/intervals.py [--simulations N] [--only TEXT]
python benchmarks/intervals.py --cost

Coverage is in percent, for the variance of each of three components and then for its loadings.
"""

import argparse
import time
from dataclasses import dataclass, field

import numpy as np

import fewdims


@dataclass(frozen=True)
class Case:
    rows: int
    columns: int = 12
    tails: float | None = None  # the degrees of freedom of a multivariate t law
    gaps: float = 0.0
    weighted: bool = False
    options: dict = field(default_factory=dict)


SCALED = {"scale": True}
CASES = {
    **{
        f"{rows} rows, {law}{', scaled' * bool(options)}": Case(rows, tails=tails, options=options)
        for rows in (50, 200, 2000)
        for law, tails in (("Gaussian", None), ("t5", 5))
        for options in ({}, SCALED)
    },
    "2000 rows, t4": Case(2000, tails=4),
    "60 × 200, Gaussian": Case(60, 200),
    "60 × 200, t5": Case(60, 200, tails=5),
    "500 rows, weighted": Case(500, weighted=True),
    "500 rows, 10% gaps, scaled": Case(500, gaps=0.1, options=SCALED),
    **{
        f"500 rows, {method}": Case(500, options={"scale": True, "rotation": method})
        for method in ("varimax", "promax", "oblimin")
    },
}


def population(columns):
    """A covariance matrix: three correlated factors, with a half, a third and a sixth of the variables."""
    owners = np.searchsorted([1 / 2, 5 / 6], (np.arange(columns) + 0.5) / columns)
    pattern = np.eye(3)[owners] * np.linspace(1.1, 0.9, columns)[:, None]
    return pattern @ (0.2 + 0.8 * np.eye(3)) @ pattern.T + np.diag(np.resize([0.3, 0.5, 0.4], columns))


def coverage(case, simulations):
    """Give the share of simulations that cover each variance, and each component's loadings."""
    covariance, generator, hits = population(case.columns), np.random.default_rng(0), []
    truth = fewdims.analyze(covariance, 3, n_samples=10**6, **case.options)
    loadings, variances = truth.loadings.to_numpy(), truth.components.variances
    for seed in range(simulations):
        data = generator.normal(size=(case.rows, case.columns)) @ np.linalg.cholesky(covariance).T
        if case.tails:
            data *= np.sqrt((case.tails - 2) / generator.chisquare(case.tails, (case.rows, 1)))
        data[generator.random(data.shape) < case.gaps] = np.nan
        weights = generator.lognormal(0, 0.7, case.rows) if case.weighted else None
        analysis = fewdims.analyze(data, 3, weights=weights, **case.options)
        found = analysis.intervals(seed=seed)
        signed = loadings * np.sign((loadings * analysis.loadings.to_numpy()).sum(axis=0))
        inside = (found.loadings.low <= signed) & (signed <= found.loadings.high)
        hits.append(
            [*(found.variances.low <= variances) & (variances <= found.variances.high), *inside.mean()]
        )
    return np.mean(hits, axis=0)


def cost():
    def best(call):
        times = []
        for _ in range(5):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return min(times)

    generator = np.random.default_rng(0)
    data = generator.normal(size=(100_000, 100)) @ generator.normal(size=(100, 100))
    for options in ({}, SCALED):
        fit = best(lambda options=options: fewdims.fit(data, 10, **options))
        both = best(lambda options=options: fewdims.analyze(data, 10, **options).intervals())
        print(f"100,000 × 100 {options}: a fit takes {fit:.3f} s, and intervals {both / fit - 1:.1f} fits")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=400)
    parser.add_argument("--only", default="")
    parser.add_argument("--cost", action="store_true")
    arguments = parser.parse_args()
    if arguments.cost:
        cost()
    for name, case in CASES.items():
        if arguments.only in name and not arguments.cost:
            print(
                f"{name:30}",
                *(f"{100 * share:5.1f}" for share in coverage(case, arguments.simulations)),
                flush=True,
            )
