"""Random shapes, spectra and outlying cells, each fitted and held to the accuracy contract by the oracle.

python benchmarks/contract.py [--first SEED] [--count N] [--solver NAME] [--integers]
"""

import argparse
import sys
import warnings
from pathlib import Path

import fewdims

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from oracle import contract_excess
from random_cases import always_integers, awkward_case


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--solver", default="auto")
    parser.add_argument("--longest", type=int, default=300, help="the most rows or columns")
    parser.add_argument("--integers", action="store_true", help="sum every Gram matrix in 16-bit integers")
    arguments = parser.parse_args()
    if arguments.integers:
        always_integers().start()
    warnings.simplefilter("ignore", fewdims.AccuracyWarning)
    silent = admitted = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        data, count, options = awkward_case(seed, arguments.longest, 32 if arguments.integers else 3)
        model = fewdims.fit(data, count, solver=arguments.solver, **options)
        bound, excess = max(contract_excess(model, data, **options).items(), key=lambda item: item[1])
        diagnostics = model.diagnostics
        if not diagnostics.meets_contract:
            admitted += 1
        elif not excess <= 1:
            silent += 1
            print(f"seed {seed}: {data.shape} {data.dtype}, k = {count}: {bound} {excess:.2g} times over")
            print(f"  {diagnostics.reason}")
    print(
        f"Of {arguments.count:,} fits, {silent} missed the contract silently and {admitted} said they might."
    )
    return int(silent > 0)


if __name__ == "__main__":
    sys.exit(main())
