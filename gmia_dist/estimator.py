"""GMIA as a scikit-learn classifier."""

from typing import Any, NamedTuple, Self

import numpy as np

from gmia_dist.errors import InputError, import_extra
from gmia_dist.matrix import gmia
from gmia_dist.solvers import parse_lambda
from gmia_dist.solvers.direct import triangular_factor
from gmia_dist.solvers.solution import Array, Solution

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.preprocessing import normalize  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets, unique_labels  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

FLOATS = [np.float64, np.float32]
KEPT_ROWS_PER_COLUMN = 2  # beyond which a class's rows are replaced by their triangular factor


class GMIA(ClassifierMixin, BaseEstimator):
    """Gives each class its GMIA signature, and each sample the class whose signature is nearest.

    Nearness is the cosine. The estimator keeps what `partial_fit` needs to stay exact: each
    class's rows, reduced to at most twice as many as there are features. The rule "positive"
    depends on every row, so under it all are kept.

    Parameters
    ----------
    lam : float or str, default "relative:1"
        Lambda, or a rule for it, as for `gmia`.
    method : {"auto", "direct", "cg", "subset"}, default "auto"

    Attributes
    ----------
    classes_ : (classes,) array
    signatures_ : (classes, features) array
        Of unit length. A class that `partial_fit` has seen no sample of has zeros, and is never
        predicted.
    lambdas_ : (classes,) array
        The absolute lambda of each class.
    """

    def __init__(self, lam: float | str = "relative:1", method: str = "auto") -> None:
        self.lam = lam
        self.method = method

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the signature of each class of y from its rows of X."""
        X, y = validate_data(self, X, y, dtype=FLOATS)
        check_classification_targets(y)
        self._start(unique_labels(y), X)
        return self._learn(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add samples, with the result of `fit` on all so far. The first call names all classes."""
        first = not hasattr(self, "classes_")
        X, y = validate_data(self, X, y, dtype=FLOATS, reset=first)
        check_classification_targets(y)
        if first:
            if classes is None:
                raise InputError("classes must be passed on the first call to partial_fit.")
            self._start(unique_labels(classes), X)
        named = y if classes is None else np.concatenate([y, classes])
        unknown = np.setdiff1d(named, self.classes_)
        if len(unknown):
            raise InputError(f"{unknown} are not among the classes of the first call.")
        return self._learn(X, y)

    def decision_function(self, X: Any) -> Array:
        """The cosine of each sample with each signature. For two classes, second minus first."""
        cosines = self._cosines(X)
        return cosines[:, 1] - cosines[:, 0] if len(self.classes_) == 2 else cosines

    def predict(self, X: Any) -> Array:
        """The class of each sample."""
        nearest = self._cosines(X).argmax(axis=1)
        return self.classes_[nearest]

    def _cosines(self, X: Any) -> Array:
        check_is_fitted(self)
        cosines = normalize(validate_data(self, X, dtype=FLOATS, reset=False)) @ self.signatures_.T
        cosines[:, np.isnan(self.lambdas_)] = -2  # under any cosine
        return cosines

    def _start(self, classes: Array, X: Array) -> None:
        self.classes_ = classes
        self.signatures_ = np.zeros((len(classes), X.shape[1]), X.dtype)
        self.lambdas_ = np.full(len(classes), np.nan)
        self._samples = [_Samples(X[:0].copy(), np.empty(0), 0)] * len(classes)

    def _learn(self, X: Array, y: Array) -> Self:
        rule = parse_lambda(self.lam)
        numbers = np.searchsorted(self.classes_, y)
        order = np.argsort(numbers, kind="stable")
        present, starts = np.unique(numbers[order], return_index=True)
        learned = []
        for number, members in zip(present, np.split(order, starts[1:]), strict=True):
            samples = self._samples[number].joined(X[members], reduce=rule.rule != "positive")
            try:
                learned.append((number, samples, samples.solve(self.lam, self.method)))
            except InputError as error:
                raise InputError(f"class {self.classes_[number]}: {error}") from error
        for number, samples, solution in learned:  # only now, so that a failed call changes nothing
            self._samples[number] = samples
            self.signatures_[number], self.lambdas_[number] = solution.signature, solution.lam
        return self


class _Samples(NamedTuple):
    """Rows and targets with the same X'X and X'1 as all `seen` samples of a class."""

    rows: Array
    targets: Array
    seen: int

    def joined(self, new: Array, reduce: bool) -> "_Samples":
        rows = np.concatenate([self.rows, new])
        targets = np.concatenate([self.targets, np.ones(len(new))])
        if reduce and len(rows) > KEPT_ROWS_PER_COLUMN * rows.shape[1]:
            triangle = triangular_factor(rows, targets)
            rows, targets = triangle[:, :-1], triangle[:, -1]
        return _Samples(rows, targets, self.seen + len(new))

    def solve(self, lam: float | str, method: str) -> Solution:
        if len(self.rows) == self.seen:
            return gmia(self.rows, lam, method)
        rule = parse_lambda(lam)
        if rule.rule == "relative":
            lam = rule.absolute(np.vdot(self.rows, self.rows) / self.seen)
        return gmia(self.rows, lam, method, targets=self.targets)
