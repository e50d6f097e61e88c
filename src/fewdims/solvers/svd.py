"""The singular value decomposition of the data, through a QR decomposition built block by block."""

import numpy as np

from fewdims.matrices.standardized import Standardized
from fewdims.solvers.contract import DOUBLE_ROUNDING, Contract
from fewdims.solvers.solution import Request, Solution
from fewdims.solvers.symmetric import singular_system


def svd(data: Standardized, request: Request, contract: Contract) -> Solution:
    sigma, vectors = singular_system(data.triangle())
    spectrum = np.square(sigma)
    count = request.count(spectrum, True, data.rank_bound)
    errors = 16 * DOUBLE_ROUNDING * sigma[0] * sigma[:count]
    return Solution("svd", spectrum[:count], vectors[:count], errors, spectrum)
