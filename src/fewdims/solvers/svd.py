"""Singular value decompositions: of the data, through a QR decomposition, and of its covariance matrix."""

from dataclasses import replace

import numpy as np

from fewdims.linalg.eigen import Decomposed, singular_system
from fewdims.linalg.operator import Operator
from fewdims.solvers.contract import DOUBLE_ROUNDING
from fewdims.solvers.covariance import from_eigensystem
from fewdims.solvers.policy import Plan
from fewdims.solvers.solution import Request, Solution


def svd(operator: Operator, request: Request, plan: Plan) -> Solution:
    sigma, vectors = singular_system(operator.triangle())
    errors, spectrum = 16 * DOUBLE_ROUNDING * sigma[0] * sigma, np.square(sigma)
    rank = slice(operator.rank_bound)
    return Solution(operator, "svd", spectrum[rank], vectors[rank], errors[rank], spectrum, passes=1)


def covariance_svd(operator: Operator, request: Request, plan: Plan) -> Solution:
    summed = operator.with_products(plan.precision)
    gram = summed.gram(plan.precision)
    solution = from_eigensystem(summed, gram, Decomposed(*singular_system(gram.matrix)), request)
    return replace(solution, solver="covariance_svd", passes=int(summed.wide or summed is not operator))
