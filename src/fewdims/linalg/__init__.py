"""Moments, the standardised operator and its products, and dense eigenproblems."""
