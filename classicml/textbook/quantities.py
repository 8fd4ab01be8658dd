"""The quantities that sources print: one method for each name under ``published`` in a case."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix, r2_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from classicml.textbook.findings import AGREEMENT
from classicml.textbook.samples import Sample


@dataclass(frozen=True)
class OfPredictions:
    """What follows from the predictions of a fitted estimator or a solution."""

    sample: Sample
    model: Any

    def _numbers(self, positions: Any) -> Any:
        return np.sort(self.sample.rows("train").index[positions] + 1)

    def _confusion(self, part: str) -> Any:
        """Predicted classes down, true classes across."""
        X, y = self.sample.data(part)
        return confusion_matrix(self.model.predict(X), y)

    def train_confusion(self) -> Any:
        return self._confusion("train")

    def test_confusion(self) -> Any:
        return self._confusion("test")

    def train_errors(self) -> Any:
        return (table := self.train_confusion()).sum() - table.trace()

    def test_errors(self) -> Any:
        return (table := self.test_confusion()).sum() - table.trace()

    r_test_errors = test_errors

    def train_error_rate(self) -> Any:
        return self.train_errors() / len(self.sample.rows("train"))

    def test_error_rate(self) -> float:
        """The expected error under the known mixture, summed over its lattice."""
        lattice = self.sample.lattice
        positive = self.model.predict(self.sample.features(lattice)) == 1
        return lattice["marginal"] @ np.where(positive, 1 - lattice["prob"], lattice["prob"])

    def test_correct(self) -> int:
        return self.test_confusion().trace()

    def test_r2(self) -> float:
        X, y = self.sample.data("test")
        return r2_score(y, self.model.predict(X))

    def first_predictions(self) -> ArrayLike:
        """Those of the first three test rows."""
        return self.model.predict(self.sample.data("test")[0][:3])

    def sum_of_misses(self) -> float:
        """Σ (f - y) over the training rows."""
        X, y = self.sample.data("train")
        return np.sum(self.model.predict(X) - y)

    def outlier_rows(self) -> ArrayLike:
        return self._numbers(self.model.predict(self.sample.data("train")[0]) < 0)


class OfEstimator(OfPredictions):
    """What a fitted estimator holds."""

    def cv_accuracy(self) -> Any:
        folds = PredefinedSplit(self.sample.rows("train")["fold"])
        grid = {"cost": self.sample.spec["costs"]}
        search = GridSearchCV(self.model, grid, cv=folds, refit=False, error_score="raise")
        return search.fit(*self.sample.data("train")).cv_results_["mean_test_score"]

    def n_support(self) -> Any:
        return len(self.model.support_)

    def n_support_by_class(self) -> Any:
        return self.model.n_support_

    def support_share(self) -> Any:
        return self.n_support() / len(self.sample.rows("train"))

    def support_rows(self) -> Any:
        return self._numbers(self.model.support_)

    def rows_on_margin(self) -> Any:
        return self._numbers(self.model.solution_.observations["position"] == "on margin")

    def n_on_margin(self) -> Any:
        return len(self.rows_on_margin())

    def coef(self) -> Any:
        return self.model.coef_[0]

    def intercept(self) -> Any:
        return self.model.intercept_[0]

    def hyperplane(self) -> Any:
        """β₀, β₁, β₂, scaled so that the last is ±1."""
        return np.r_[self.intercept(), self.coef()] / abs(self.coef()[-1])

    def alpha(self) -> Any:
        return self.model.solution_.alpha

    def objective(self) -> Any:
        return self.model.solution_.objective

    def margin_M(self) -> Any:
        return self.model.margin_

    def prediction(self) -> Any:
        return self.model.predict([self.sample.spec["query"]])[0]

    def neighbour_rows(self) -> Any:
        return self._numbers(self.model.kneighbors([self.sample.spec["query"]])[1][0])

    def squared_distances(self) -> Any:
        distances, rows = self.model.kneighbors([self.sample.spec["query"]], len(self.sample.table))
        return distances[0, np.argsort(rows[0])] ** 2


class OfSolution(OfPredictions):
    """What the solution of a program holds, in the scale of the source."""

    def n_support(self) -> int:
        return len(self.model.support)

    def n_at_bound(self) -> int:
        return np.sum(self.model.alpha > (1 - AGREEMENT) * self.model.cost)

    def intercept(self) -> float:
        return self.model.b

    def cost(self) -> float:
        return self.model.cost

    def nu(self) -> float:
        """The ν that gives the same classifier."""
        return self.model.alpha.mean() / self.model.cost

    def dual_objective(self) -> float:
        """LIBSVM and kernlab minimise the negative of the dual, whose optimum is the primal's."""
        return -self.model.objective

    def kernel_sums(self) -> ArrayLike:
        """Kα, which is f without its intercept."""
        return self.model.f - self.model.b

    def w_at_margin_2(self) -> ArrayLike:
        """One line for each class."""
        return 2 * self.model.w.T
