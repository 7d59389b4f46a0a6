"""Sparse Cholesky factors: ordering, analysis, factorization, solves and inversion."""
