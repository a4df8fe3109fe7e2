"""Near neighbours among many rows, and average linkage on them. No all-pairs matrix is held."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from dask.system import CPU_COUNT
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from gmia_dist.scoring.method import Floats
from gmia_dist.solvers.blocks import cut
from gmia_dist.store.segments import Rows

CELL = 1024  # rows that are compared with each other, about
CELLS = 256  # the most that one split makes
SEARCHES = 8  # each with other cells. Up to SEARCHES * CELL rows, every pair is met instead
QUICK = 2, 400  # searches and rows in a cell, while even those join many groups
SHARES = 8  # of the rows, each of which gives a neighbour when every pair is met
BLOCK = 1 << 20  # products that are held at once, by each thread
EXACT = 2000  # rows up to which the linkage is exact
STEP = 0.02  # of cosine: links that differ by less may be made in either order
FRUITFUL = 0.04  # the share of groups that a quick search must join to be followed by another
SETTLED = 0.004  # the share of groups that a search must join to be worth another


class Links(NamedTuple):
    """Pairs of rows, and their products."""

    first: Rows
    second: Rows
    value: Floats

    @classmethod
    def of(cls, pairs: Rows, value: Floats) -> "Links":
        return cls(pairs[:, 0], pairs[:, 1], value)

    @property
    def pairs(self) -> Rows:
        """As (links, 2), the lower row first."""
        return np.sort(np.c_[self.first, self.second])

    @classmethod
    def joined(cls, parts: Iterable["Links"]) -> "Links":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, kept: np.ndarray) -> "Links":
        return Links(*(column[kept] for column in self))

    def best(self, most: int = 1) -> "Links":
        """The `most` highest links of each first row, each once."""
        own = self.where(np.unique(self.first << 32 | self.second, return_index=True)[1])
        own = own.where(np.lexsort((-own.value, own.first)))
        return own.where(np.arange(len(own.first)) - np.searchsorted(own.first, own.first) < most)


def nearest(
    rows: Floats, owners: Rows, targets: int | None = None, seed: int = 0, quick: bool = False
) -> Links:
    """Links from each row to some of the closest of the first `targets` rows with other owners.

    Among many targets, a row meets only those that fall in one cell with it in some search.
    A `quick` one makes fewer searches, among smaller cells.
    """
    targets, every = len(rows) if targets is None else targets, np.arange(len(rows))
    exact = targets <= SEARCHES * CELL
    searches, size = QUICK if quick and not exact else (SEARCHES, CELL)

    def meet(asking: Rows, among: Rows, shares: int) -> Iterator[Links]:
        for share in filter(len, (among[first::shares] for first in range(shares))):
            theirs = rows[share].T
            for run in cut(len(asking), BLOCK // len(share)):
                products = rows[own := asking[run]] @ theirs
                products[owners[own, None] == owners[share]] = -np.inf
                yield Links(own, share[products.argmax(axis=1)], products.max(axis=1))

    def search(number: int) -> list[Links]:
        if exact:
            return list(meet(every[number::SEARCHES], every[:targets], SHARES))
        cells = _cells(rows, every, targets, size, np.random.default_rng([seed, number]))
        return [links for cell in cells for links in meet(cell, cell[cell < targets], 2)]

    with ThreadPoolExecutor(CPU_COUNT) as pool:
        found = [links for each in pool.map(search, range(searches)) for links in each]
    links = Links.joined(found)
    return links.where(links.value > -np.inf)


def _cells(
    rows: Floats, members: Rows, targets: int, size: int, rng: np.random.Generator
) -> Iterator[Rows]:
    """Split rows by which of some random targets is closest, until each cell has few targets."""
    among = members[members < targets]
    if len(among) <= 2 * size:
        yield members
        return
    centres = rows[rng.choice(among, min(CELLS, -(-len(among) // size)), replace=False)]
    centres = (centres - centres.mean(axis=0)).T
    runs = cut(len(members), BLOCK // CELLS)
    cell = np.concatenate([(rows[members[run]] @ centres).argmax(axis=1) for run in runs])
    if np.bincount(cell[members < targets]).max() > 0.99 * len(among):  # as with equal rows
        cell = rng.integers(centres.shape[1], size=len(members))
    for each in members_of(cell):
        yield from _cells(rows, members[each], targets, size, rng)


def link(points: Floats, threshold: float, groups: Rows | None = None) -> Rows:
    """Join groups, the closest first, while the mean cosine between two reaches `threshold`.

    It starts from `groups`, or from single points. Groups are numbered 0, 1, 2, ...
    """
    if len(points) == 1:
        return np.zeros(1, np.int64)
    if groups is None and len(points) <= EXACT:
        distances = squareform(np.maximum(1 - points @ points.T, 0), checks=False)
        return fcluster(linkage(distances, "average"), 1 - threshold, "distance").astype(int) - 1
    groups = np.arange(len(points)) if groups is None else groups
    quick = groups.max() + 1 == len(points)
    while True:
        count = int(groups.max()) + 1
        means = means_of(points, groups)  # the product of two is the groups' mean cosine
        links = nearest(means, np.arange(count), seed=count, quick=quick)
        groups = _descend(means, np.bincount(groups), links, threshold)[groups]
        joined = 1 - (groups.max() + 1) / count
        if not quick and joined <= SETTLED * (count > SEARCHES * CELL):
            return groups
        quick &= joined > FRUITFUL


def _descend(means: Floats, sizes: Rows, links: Links, threshold: float) -> Rows:
    """Lower a level step by step. At each, every group joins its closest, if that is as close.

    Joining never raises a link above the highest of those it replaces. So a link is computed anew
    only once the level has come down to it.
    """
    links, roots = links.where(links.value >= threshold), np.arange(len(means))
    while len(links.value):
        level = max(threshold, links.value.max() - STEP)
        due, later = links.where(links.value >= level), links.where(links.value < level)
        pairs = np.unique(np.sort([roots[due.first], roots[due.second]], axis=0).T @ [1 << 32, 1])
        first, second = np.divmod(pairs[pairs >> 32 != pairs & 0xFFFFFFFF], 1 << 32)
        due = Links(first, second, products_of(means, first, second))
        up = due.where(due.value >= level)
        best = Links(np.r_[up.first, up.second], np.r_[up.second, up.first], np.tile(up.value, 2))
        if len((best := best.best()).first):
            joined, ends = best.first, np.searchsorted(best.first, best.second)
            parts = components(len(joined), np.arange(len(joined)), ends)
            heads, moved = joined[np.unique(parts, return_index=True)[1]], np.arange(len(means))
            means[heads] = means_of(means[joined], parts, sizes[joined])
            sizes[heads], moved[joined] = np.bincount(parts, sizes[joined]), heads[parts]
            roots = moved[roots]
        links = Links.joined([later, due])
        links = links.where(
            (links.value >= threshold) & (roots[links.first] != roots[links.second])
        )
    return np.unique_inverse(roots).inverse_indices


def components(count: int, first: Rows, second: Rows) -> Rows:
    """A number for each of `count` things, the same for any that a chain of pairs connects."""
    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def means_of(rows: Floats, groups: Rows, weights: Rows | None = None) -> Floats:
    """The mean row of each of the groups 0, 1, 2, ..."""
    shares = (1 if weights is None else weights) / np.bincount(groups, weights)[groups]
    return csr_array((shares.astype(np.float32), (groups, np.arange(len(rows))))) @ rows


def members_of(groups: Rows) -> list[Rows]:
    """The positions of each group's members, for the groups that have any, in order."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(groups) else []


def products_of(rows: Floats, first: Rows, second: Rows) -> Floats:
    runs = cut(len(first), BLOCK // rows.shape[1]) or [slice(0)]
    return np.concatenate([np.vecdot(rows[first[run]], rows[second[run]]) for run in runs])
