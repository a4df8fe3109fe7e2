"""One pass of the paper's update. A subset B, whose rows carry the weights c, takes the step

    d = (B C B' + lambda I)^-1 (-B v - lambda c);   c += d;   v += C B'd

which is equation 16 if c = 0. It minimises a convex quadratic f over those weights. The slope of
f is minus the misfit in brackets, and its minimum is GMIA(lambda).

Tasks of a few blocks run side by side, each from a v that is a few tasks old. Their moves are then
combined so as to lower f most, which takes only vectors.
"""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from gmia_dist.solvers.blocks import Terms, Visit, cut
from gmia_dist.solvers.prior import Prior
from gmia_dist.solvers.problem import Problem, projections, weighted_sum
from gmia_dist.solvers.solution import Array

SUBSET_ROWS = 256
KEPT_BYTES = 160 * 2**20  # of subsets' factors; any further ones are made anew in each sweep
RANK_PER_MOVE = 6  # so that the moves kept for combining take less memory than the sketch
DISTINCT = 1e-4  # moves more nearly dependent than this would magnify their rounding errors


class Point(NamedTuple):
    """Where a sweep begins, and which it measures as it goes."""

    vector: Array  # w
    seen: Array  # v


class Move(NamedTuple):
    """A change in the weights."""

    by: Array  # d
    pull: Array  # [X r]'d
    along: Array  # the change in v


class Total:
    """The moves of a sweep so far, each of other rows, with the latest in their best shares."""

    def __init__(self, prior: Prior, rows: int, length: int) -> None:
        count = len(prior.edges) // RANK_PER_MOVE or 1
        self.move = Move(np.zeros(rows), np.zeros(length), np.zeros(length))
        self.lam, self.steps = prior.lam, [(np.zeros(0, int), np.zeros(0))] * count
        self.pulls, self.alongs = np.zeros((2, count, length))
        self.curvature, self.slots = np.zeros((count, count)), cycle(range(count))

    def add(self, rows: Array, move: Move, slope: float) -> None:
        """Take in a move, along which f has this slope. Along the earlier ones it has none."""
        slot = next(self.slots)
        self.steps[slot], self.pulls[slot], self.alongs[slot] = (rows, move.by), *move[1:]
        self.curvature[slot] = self.curvature[:, slot] = self.pulls @ move.along
        self.curvature[slot, slot] += self.lam * move.by @ move.by
        shares = best_shares(self.curvature, slope * np.eye(len(self.steps))[slot])
        for share, (rows, by) in zip(shares, self.steps, strict=True):
            self.move.by[rows] += share * by
        self.move.pull[:] += shares @ self.pulls
        self.move.along[:] += shares @ self.alongs


class Subset(NamedTuple):
    """Some consecutive rows of a block."""

    rows: slice  # of the block
    first: int  # the number of its first row in the matrix
    targets: Array
    weights: Array
    factor: Array | None  # unless it is still to be made


class Sweeps:
    """Goes over all subsets, in a new order each time, and keeps their factors."""

    def __init__(self, problem: Problem, subset_rows: int, seed: int) -> None:
        self.problem, self.subset_rows = problem, subset_rows
        self.targets = np.full(problem.blocks.shape[0], problem.targets, np.float64)
        self.random = np.random.default_rng(seed)
        self.factors: dict[int, Array] = {}
        self.room = KEPT_BYTES

    def run(self, prior: Prior, at: Point, weights: Array, serial: bool = False) -> Terms:
        """Sweep from a point and its weights.

        Returns the move and, as at that point: the misfits, X'(r - X w) and [X r]' misfits.
        """
        blocks, dtype = self.problem.blocks, prior.rows.dtype
        order = self.random.permutation(len(blocks.spans))
        total = Total(prior, len(weights), len(at.seen))
        misfits, pulls = np.zeros_like(weights), np.zeros((2, len(at.seen)))
        leads: deque[Array] = deque()

        def visits() -> Iterator[Visit]:
            for some in cut(len(order), blocks.per_visit):
                subsets = [self._subsets(blocks.spans[block], weights) for block in order[some]]
                leads.append(total.move.along.astype(dtype))
                yield order[some].tolist(), partial(_visit, at, leads[-1], subsets, self.room > 0)

        for rows, move, slope, misfit, pull, made in blocks.in_turn(prior, visits(), serial):
            misfits[rows], pulls = misfit, pulls + pull
            self.factors |= made
            self.room -= sum(factor.nbytes for factor in made.values())
            total.add(rows, move, slope + move.pull @ (total.move.along - leads.popleft()))
        return total.move, misfits, pulls[0, :-1], pulls[1]

    def _subsets(self, block: slice, weights: Array) -> list[Subset]:
        targets, weights = self.targets[block], weights[block]
        count = -(-len(weights) // self.subset_rows)
        spans = cut(len(weights), -(-len(weights) // count))  # of nearly equal lengths
        return [
            Subset(
                s, first := block.start + s.start, targets[s], weights[s], self.factors.get(first)
            )
            for s in map(spans.__getitem__, self.random.permutation(len(spans)))
        ]


def best_shares(curvature: Array, slopes: Array) -> Array:
    """The combination of some moves that lowers f most."""
    scale = 1 / np.sqrt(np.where(np.diag(curvature) > 0, np.diag(curvature), np.inf))
    return scale * np.linalg.lstsq(curvature * scale * scale[:, None], -slopes * scale, DISTINCT)[0]


def _visit(
    at: Point, lead: Array, subsets: list[list[Subset]], keep: bool, prior: Prior, blocks: list[Any]
) -> Terms:
    """Step through some blocks, holding one at a time, from `lead` beyond the point's v.

    Returns the rows' numbers, their move, the slope of f along it, their measures of the point,
    and the factors that were made.
    """
    dtype, slope, made = prior.rows.dtype, 0.0, {}
    numbers, steps, misfits = [], [], []
    pulled, along, pulls = np.zeros(len(lead)), np.zeros(len(lead)), np.zeros((2, len(lead)))
    for handle, within in zip(blocks, subsets, strict=True):
        block = np.require(np.asarray(handle), requirements="A")
        for span, first, targets, weights, factor in within:
            rows = block[span].astype(dtype, copy=False)
            if factor is None:
                factor = made[first] = prior.factor(rows, targets)
            misfit = -_fit(rows, targets, at.seen) - prior.lam * weights
            residual = targets - projections(rows, at.vector.astype(dtype))
            pulls += joined_sum(rows, targets, residual), joined_sum(rows, targets, misfit)
            wanted = misfit - _fit(rows, targets, lead + along)
            step = (factor @ wanted.astype(dtype) @ factor).astype(np.float64)
            pull = joined_sum(rows, targets, step)
            slope -= wanted @ step + pull @ along
            pulled, along = pulled + pull, along + prior.moves(pull)[1]
            numbers.append(first + np.arange(len(rows)))
            steps.append(step)
            misfits.append(misfit)
        del block, rows  # before the next is read
    move = Move(np.concatenate(steps), pulled, along)
    return (
        np.concatenate(numbers),
        move,
        slope,
        np.concatenate(misfits),
        pulls,
        made if keep else {},
    )


def _fit(rows: Array, targets: Array, seen: Array) -> Array:
    return projections(rows, seen[:-1].astype(rows.dtype)) + targets * seen[-1]


def joined_sum(rows: Array, targets: Array, weights: Array) -> Array:
    """[X r]' weights."""
    return np.append(weighted_sum(rows, weights), targets @ weights)
