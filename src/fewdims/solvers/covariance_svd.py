"""The singular value decomposition of the covariance matrix."""

from fewdims.matrices.standardized import Standardized
from fewdims.solvers.contract import Contract
from fewdims.solvers.covariance import solve_gram
from fewdims.solvers.solution import Request, Solution
from fewdims.solvers.symmetric import Decomposed, singular_system


def covariance_svd(data: Standardized, request: Request, contract: Contract) -> Solution:
    gram = data.gram(single=False)
    solution = solve_gram(data, gram, Decomposed(*singular_system(gram.matrix)), request)
    solution.solver = "covariance_svd"
    return solution
