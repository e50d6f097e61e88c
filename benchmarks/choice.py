"""How close `solver="auto"` comes to the best accurate route, on random shapes, counts, spectra and types.

python benchmarks/choice.py [--quick] [--seed N]
"""

import argparse
import warnings

import harness
import numpy as np
from harness import best_time, seconds

import fewdims


def cases(seed, count, largest):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        short = int(np.exp(rng.uniform(np.log(largest / 15), np.log(largest))))
        long = int(short * np.exp(rng.uniform(0, np.log(max(1.5, 3 * largest**2 / short**2)))))
        n, d = (long, short) if rng.random() < 0.7 else (short, long)
        k = int(np.exp(rng.uniform(np.log(2), np.log(short / 10))))
        yield n, d, k, float(rng.choice([0, 0.5, 1, 2, 4])), rng.choice([np.float32, np.float64])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=2028)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fewdims.AccuracyWarning)
    ratios = []

    def row(n, d, k, decay, dtype):
        data = (
            harness.synthetic(n, d, dtype, decay=decay)
            if decay
            else np.random.default_rng(0).random((n, d), dtype)
        )
        runs = {
            solver: best_time(
                lambda solver=solver: fewdims.fit(data, k, solver=solver),
                0.01 if arguments.quick else 0.25,
                2,
            )
            for solver in ("auto", "covariance", "krylov")
        }
        auto, model = runs.pop("auto")
        ratios.append(auto / min(time for time, named in runs.values() if named.diagnostics.meets_contract))
        times = [seconds(time) for time, _ in runs.values()]
        return [
            f"{n:,} × {d:,}",
            k,
            decay,
            dtype.__name__,
            f"{seconds(auto)}, {model.diagnostics.solver}",
            *times,
            f"{ratios[-1]:.2f}",
        ]

    header = ["Shape", "k", "Decay", "Type", "auto", "covariance", "krylov", "auto ÷ best"]
    harness.print_table(
        header, (row(*case) for case in cases(arguments.seed, *((2, 400) if arguments.quick else (40, 4500))))
    )
    mean, over = harness.geometric_mean(ratios), sum(ratio > 1.3 for ratio in ratios)
    print(f"\nWorst {max(ratios):.2f}, geometric mean {mean:.2f}, over 1.3: {over}")


if __name__ == "__main__":
    main()
