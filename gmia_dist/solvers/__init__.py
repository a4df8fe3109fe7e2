"""GMIA on arrays: w = X'(XX' + lambda I)^-1 1, for a matrix X with one sample a row."""

from gmia_dist.solvers.lambdas import parse_lambda
from gmia_dist.solvers.small import solve_many
from gmia_dist.solvers.solution import Solution

__all__ = ["Solution", "parse_lambda", "solve_many"]
