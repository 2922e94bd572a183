"""A classifier, an imputer and a density estimator for scikit-learn. All take missing values."""

import inspect
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, Self

import numpy as np

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, ConvergenceWarning, listing, require_choice
from bnfit.families.registry import MEASURED, latent
from bnfit.learning.fitting import fit
from bnfit.model.model import Model, records_for
from bnfit.network.coercion import as_network
from bnfit.network.dynamic import DynamicNetwork
from bnfit.network.static import Network
from bnfit.priors.choices import DEFAULT
from bnfit.records.columns import Column
from bnfit.records.schema.states import infer_states, is_null
from bnfit.utils.arrays import Floats
from bnfit.utils.extras import needing
from bnfit.utils.labels import Matcher, label, naturally_sorted, number_in, spare_name

with needing("sklearn"):
    import narwhals.stable.v2 as nw
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        DensityMixin,
        OneToOneFeatureMixin,
        TransformerMixin,
    )
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["NetworkClassifier", "NetworkDensity", "NetworkImputer"]

_OWN_NAMES = {name: name for name in ("prior", "estimate", "missing", "unknown", "restarts")}
_OWN_NAMES["seed"] = "random_state"  # by the argument of `fit` that each parameter stands for
_OPTIONS = [
    at for at in inspect.signature(fit).parameters if at not in {"network", "data", *_OWN_NAMES}
]


class InputError(BnfitError, ValueError):
    """scikit-learn expects bad input to be a ValueError."""


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except BnfitError as error:
        named = [name for name in _OPTIONS if re.search(rf"\b{name}=", str(error))]
        advice = f" An estimator takes {listing(named)} in options={{...}}." if named else ""
        raise InputError(f"{error}{advice}") from None


class _Estimator(BaseEstimator):
    def __init__(
        self,
        network: Any = None,
        *,
        nodes: Mapping[str, Any] | None = None,
        prior: Any = "auto",
        estimate: str = "mean",
        missing: str = "em",
        unknown: str = "missing",
        restarts: int | None = None,
        random_state: Any = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.network, self.nodes, self.prior, self.estimate = network, nodes, prior, estimate
        self.missing, self.unknown, self.restarts = missing, unknown, restarts
        self.random_state, self.options = random_state, options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _columns(self, features: Any, is_fit: bool = False) -> dict[str, Any]:
        """By name. A frame's columns keep their types, and an array's are x0, x1, ..."""
        if not is_fit:
            check_is_fitted(self)
        frame = nw.from_native(features, eager_only=True, pass_through=True)
        is_frame = isinstance(frame, nw.DataFrame) and 0 not in frame.shape
        checks: dict[str, Any] = {"dtype": None, "ensure_all_finite": "allow-nan"}
        checks["ensure_min_samples"] = 2 if is_fit else 1
        if isinstance(features, list):  # NumPy would turn the numbers beside a text into text
            features = np.array(features, object)
        array = validate_data(self, features, reset=is_fit, skip_check_array=is_frame, **checks)
        columns = [each.to_native() for each in frame.iter_columns()] if is_frame else array.T
        return dict(zip(self._names(), columns, strict=True))

    def _workers(self) -> Workers:
        return Workers((self.options or {}).get("threads"))

    def _names(self) -> list[str]:
        numbered = (f"x{at}" for at in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _network(self, columns: Mapping[str, Any], root: str) -> Network:
        """Without a network, `root` is the one parent of every column."""
        edges = [(root, name) for name in columns if name != root]
        network = as_network(edges if self.network is None else self.network)
        if isinstance(network, DynamicNetwork):
            raise BnfitError("scikit-learn takes rows as independent. For sequences use bnfit.fit.")
        given = Network(nodes=self.nodes) if self.nodes else None
        declared = {network.find(at): given.declaration(at) for at in given.nodes} if given else {}
        network = network.redeclared(declared)
        undeclared = (at for at in network.undecided if network.declaration(at).is_undeclared)
        measured = (at for at in undeclared if at in columns and _are_counts(columns[at]))
        return network.redeclared(dict.fromkeys(measured, MEASURED))

    def _fit(self, network: Network, columns: dict[str, Any], sample_weight: Any) -> Self:
        given, weights = dict(self.options or {}), None
        for name in given:
            if name in _OWN_NAMES:
                raise BnfitError(
                    f"Set the estimator's own {_OWN_NAMES[name]}, not options[{name!r}]."
                )
            require_choice("Each key of options", name, _OPTIONS)
        if sample_weight is not None:
            if given.pop("weights", None) is not None:
                raise BnfitError("Give either sample_weight or options['weights'], not both.")
            weights = spare_name("weight", [*columns, *network.nodes])
            columns[weights] = column_or_1d(check_array(sample_weight, ensure_2d=False))
            check_consistent_length(*columns.values())
            if not columns[weights].any():
                raise BnfitError("Every sample weight is zero, so there is nothing to learn from.")
        options = {name: getattr(self, own) for name, own in _OWN_NAMES.items()}
        options |= {"weights": weights, "seed": _seed(self.random_state)}
        if isinstance(self.prior, str) and self.prior == "auto":
            options["prior"] = DEFAULT
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.model_ = fit(network, columns, **options | given)
        if self.model_.trace and not self.model_.trace.converged:
            warnings.warn(
                "EM stopped at its limit before it converged. Raise that with "
                "options={'max_iter': ...}.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self


class NetworkClassifier(ClassifierMixin, _Estimator):
    """Predicts one node from the others.

    Args:
        network: A network as for `bnfit.fit`, but not a dynamic one. By default, naive Bayes.
        nodes: Further declarations, such as `{"age": Kde()}`.
        prior: As for `bnfit.fit`. "auto" leaves a network file's own prior in force.
        estimate: The "mean" or the "mode" of the posterior.
        missing: The treatment of missing values, as for `bnfit.fit`.
        unknown: For a value that is not a state: "missing" or "error".
        restarts: How many starts EM tries, as for `bnfit.fit`.
        random_state: The seed, a `RandomState` or None.
        options: A dict of other arguments of `bnfit.fit`, such as `{"max_iter": 5000}`.

    Attributes:
        model_: The fitted `Model`.
        classes_: The classes that occur in `y`, sorted.
        target_: The name of the node that `y` stands for.

    Examples:
        >>> from bnfit.sklearn import NetworkClassifier
        >>> X, y = [["jam"], ["jam"], ["clear"], ["clear"]], ["late", "late", "late", "early"]
        >>> NetworkClassifier(prior="none").fit(X, y).predict_proba([["clear"]]).round(2).tolist()
        [[0.5, 0.5]]
    """

    @_as_input_errors()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the network's parameters.

        Args:
            X: A frame or array of shape (records, features). A frame's columns are matched to nodes
                by name, and an array's are x0, x1, ...
            y: The classes, of shape (records,), which may have missing values. It is the network's
                one node that is neither a column of `X` nor latent.
            sample_weight: Frequency weights, of shape (records,).

        Returns:
            This estimator.
        """
        columns = self._columns(X, is_fit=True)
        if y is None:
            raise BnfitError("A classifier requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        check_consistent_length(y, *columns.values())
        self.classes_ = _classes(y)
        network = self._network(columns, spare_name("y", columns))
        self.target_ = self._target(network, columns)
        if self.target_ in network.undecided:
            network = network.with_states({self.target_: map(label, self.classes_)})
        states = network.states(self.target_) or ()
        self._positions = [*map(Matcher(states).find, self.classes_)]
        is_encoded = None in self._positions and _are_codes(y, states)
        if is_encoded:
            order = _encoder_order(states)
            self._positions = [states.index(order[code]) for code in self.classes_]
            y = np.array(order, object)[y]
        if None in self._positions or len(set(self._positions)) < len(self._positions):
            raise BnfitError(
                f"Each class in y, {listing(self.classes_.tolist())}, must be a state of its own "
                f"of {self.target_!r}, which has [{listing(states)}]."
            )
        self._fit(network, columns | {self.target_: y}, sample_weight)
        if is_encoded and not self._is_decoding_safe(states):
            del self.model_
            raise BnfitError(
                f"y holds the codes {listing(self.classes_.tolist())}, and it matters here which "
                f"state of {self.target_!r}, [{listing(states)}], each one means. Pass the states' "
                "names. For scikit-learn's own codes, as in cross_val_predict, declare the states "
                "in sorted order, and only those that occur in y."
            )
        return self

    def _is_decoding_safe(self, states: Sequence[str]) -> bool:
        """Codes may count the states as declared or as sorted, and skip those that y lacks."""
        is_plain = [*states] == _encoder_order(states) and self.classes_[-1] == len(states) - 1
        has_start = (self.options or {}).get("start") is not None
        return is_plain or (
            not has_start and _are_states_interchangeable(self.model_, self.target_)
        )

    @_as_input_errors()
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability. A declared state that never occurs in `y` is ruled out.

        Args:
            X: Records with the columns that `fit` was given.

        Returns:
            An array of shape (records, classes), in the order of `classes_`.
        """
        columns = self._columns(X)
        with self._workers():
            found = self.model_.predict(columns, self.target_, unknown=self.unknown)
        by_state = np.column_stack([found[at] for at in self.model_[self.target_].axes.states])
        chosen = by_state[:, np.array(self._positions)]
        totals = chosen.sum(axis=1, keepdims=True)
        if not totals.all():
            raise BnfitError(
                f"Row {totals.argmin() + 1:,} of X is possible only in a state of "
                f"{self.target_!r} that never occurs in y. Fit with records of that state."
            )
        return chosen / totals

    def predict(self, X: Any) -> Any:
        """Each record's most probable class.

        Args:
            X: Records with the columns that `fit` was given.

        Returns:
            An array of shape (records,).
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _target(self, network: Network, columns: Mapping[str, Any]) -> str:
        hidden = {*network.latent, *network.find_all((self.options or {}).get("latent", ()))}
        matcher = Matcher(list(columns))
        lacking = [at for at in network.nodes if at not in hidden and matcher.find(at) is None]
        if len(lacking) != 1:
            raise BnfitError(
                f"y must be the one node that has no column in X, but [{listing(lacking)}] have "
                f"none. The columns of X are {listing(columns)}."
            )
        return lacking[0]


class _Unsupervised(_Estimator):
    @_as_input_errors()
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the network's parameters.

        Args:
            X: A frame or array of shape (records, features). A frame's columns are matched to nodes
                by name, and an array's are x0, x1, ...
            y: Ignored.
            sample_weight: Frequency weights, of shape (records,).

        Returns:
            This estimator.
        """
        columns = self._columns(X, is_fit=True)
        root = "class" if "class" in (self.nodes or ()) else spare_name("class", columns)
        network = self._network(columns, root)
        if self.network is None and root in network.undecided and root not in columns:
            network = network.redeclared({root: latent(3)})
        return self._fit(network, columns, sample_weight)


def _classes(y: Any) -> Any:
    values = [each for each in dict.fromkeys(y.tolist()) if not is_null(each)]
    known = np.array(values, None if y.dtype == object else y.dtype)
    # Each twice, or scikit-learn would warn that classes so many may be measurements.
    check_classification_targets(
        check_array(known.repeat(2), ensure_2d=False, dtype=None, input_name="y")
    )
    return np.unique(np.array(values, y.dtype if known.dtype.kind == "U" else known.dtype))


def _are_codes(y: Any, states: Sequence[str]) -> bool:
    """`cross_val_predict` and the ensembles pass `y` through a `LabelEncoder`."""
    return y.dtype.kind in "iu" and y.min() >= 0 and y.max() < len(states)


def _encoder_order(states: Sequence[str]) -> list[str]:
    return sorted(states) if None in map(number_in, states) else naturally_sorted(states)


def _are_states_interchangeable(model: Model, node: str) -> bool:
    """Whether nothing but the records told the node's states apart."""
    network = model.network
    return not any(
        ((prior := model[name].prior) is not None and prior.kind in ("counts", "expert"))
        or network.declaration(name).depends_on_order
        or any(name in tie for tie in network.ties)
        for name in network.with_children([node])
    )


class NetworkImputer(OneToOneFeatureMixin, TransformerMixin, _Unsupervised):
    """Fills each missing value with its most probable state, or its mean, given its record.

    Args:
        network: A network as for `bnfit.fit`, but not a dynamic one. By default, three latent
            classes, or `nodes={"class": Latent(k)}`.
        nodes: Further declarations, such as `{"age": Kde()}`.
        prior: As for `bnfit.fit`. "auto" leaves a network file's own prior in force.
        estimate: The "mean" or the "mode" of the posterior.
        missing: The treatment of missing values, as for `bnfit.fit`.
        unknown: For a value that is not a state: "missing" or "error".
        restarts: How many starts EM tries, as for `bnfit.fit`.
        random_state: The seed, a `RandomState` or None.
        options: A dict of other arguments of `bnfit.fit`, such as `{"max_iter": 5000}`.

    Attributes:
        model_: The fitted `Model`.

    Examples:
        >>> from bnfit.sklearn import NetworkImputer
        >>> X = [["jam", "late"], ["clear", "early"], ["jam", None]]
        >>> NetworkImputer("x0 -> x1", prior="laplace").fit_transform(X)[2].tolist()
        ['jam', 'late']
    """

    @_as_input_errors()
    def transform(self, X: Any) -> Any:
        """Fill the missing values in the columns that are nodes.

        Args:
            X: Records with the columns that `fit` was given.

        Returns:
            An array of floats shaped like `X`. If any value is not a number, a frame for a frame
            and an object array for an array.
        """
        columns, frame = self._columns(X), nw.from_native(X, eager_only=True, pass_through=True)
        is_frame = isinstance(frame, nw.DataFrame)
        given: Any = columns
        if is_frame:
            given = frame.rename(dict(zip(frame.columns, columns, strict=True))).to_native()
        with self._workers() as workers:
            records = records_for(self.model_, given, workers, {"unknown": self.unknown})
            cells = self.model_.state.inference(workers).likeliest(records)
        filled = records.filled(cells, keeps_unknown=True)
        if not is_frame:
            array = np.array([*filled.values()], object).T
            are_numbers = all(issubclass(at, Real) for at in set(map(type, array.flat)))
            return array.astype(float) if are_numbers else array
        found = nw.from_native(filled, eager_only=True)
        if all(each.is_numeric() or each == nw.Boolean for each in found.schema.values()):
            return np.column_stack([at.cast(nw.Float64).to_numpy() for at in found.iter_columns()])
        return found.rename(dict(zip(columns, frame.columns, strict=True))).to_native()


class NetworkDensity(DensityMixin, _Unsupervised):
    """Scores records by their log-likelihood, with missing values marginalised out.

    Args:
        network: A network as for `bnfit.fit`, but not a dynamic one. By default, three latent
            classes, or `nodes={"class": Latent(k)}`.
        nodes: Further declarations, such as `{"age": Kde()}`.
        prior: As for `bnfit.fit`. "auto" leaves a network file's own prior in force.
        estimate: The "mean" or the "mode" of the posterior.
        missing: The treatment of missing values, as for `bnfit.fit`.
        unknown: For a value that is not a state: "missing" or "error".
        restarts: How many starts EM tries, as for `bnfit.fit`.
        random_state: The seed, a `RandomState` or None.
        options: A dict of other arguments of `bnfit.fit`, such as `{"max_iter": 5000}`.

    Attributes:
        model_: The fitted `Model`.

    Examples:
        >>> from bnfit.sklearn import NetworkDensity
        >>> density = NetworkDensity("x0", prior="none").fit([["no"], ["no"], ["no"], ["yes"]])
        >>> density.score_samples([["no"], ["yes"]]).round(3).tolist()
        [-0.288, -1.386]
    """

    @_as_input_errors()
    def score_samples(self, X: Any) -> Floats:
        """Each record's natural log-likelihood.

        Args:
            X: Records with the columns that `fit` was given.

        Returns:
            An array of shape (records,).
        """
        columns = self._columns(X)
        with self._workers():
            return self.model_.log_likelihood(columns, unknown=self.unknown)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the records.

        Args:
            X: Records with the columns that `fit` was given.
            y: Ignored.

        Returns:
            The mean of `score_samples`, as a float.
        """
        return float(self.score_samples(X).mean())

    @_as_input_errors()
    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draw random records.

        Args:
            n_samples: How many.
            random_state: A seed, a `RandomState` or None.

        Returns:
            A Polars frame with `n_samples` rows and a column for each node, latent ones included.
        """
        check_is_fitted(self)
        with self._workers():
            return self.model_.sample(n_samples, _seed(random_state))


def _are_counts(column: Any) -> bool:
    """Whole numbers too varied to be states. `fit` would ask, which a grid search cannot answer."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and not (
        series.dtype.is_numeric() or series.dtype == nw.Object
    ):
        return False
    values = [each for each in set(np.asarray(column).tolist()) if not is_null(each)]
    if not all(isinstance(each, int | float) and each % 1 == 0 for each in values):
        return False
    try:
        infer_states("", Column(values, np.empty(0, np.intp), "number"), is_categorical=False)
    except BnfitError:
        return True
    return False


def _seed(random_state: Any) -> int:
    is_seed = isinstance(random_state, int)
    return random_state if is_seed else int(check_random_state(random_state).randint(2**31 - 1))
