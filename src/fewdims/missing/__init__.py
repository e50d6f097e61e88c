"""Missing values: finding them, estimating the covariance in spite of them, and filling them."""
