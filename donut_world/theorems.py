"""Both sides of the DeepMDP theorems (Gelada et al., 2019), for a finite MDP and a finite latent model of it."""

import dataclasses
import itertools
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from donut_world.mdp import FiniteMDP
from donut_world.world import Floats, Ints

MOST_TRANSPORT_PROBLEMS = 5_000


class Constant(NamedTuple):
    value: float
    exact: bool = True


class Theorem(NamedTuple):
    """`measured` ≤ `bound`. A side that cannot be given is None, and `remark` says why."""

    name: str
    statement: str
    measured: float | None
    bound: float | None
    remark: str = ""


@dataclasses.dataclass
class Abstraction:
    """Unless a theorem is about optimal play, its policy is the uniform one."""

    world: FiniteMDP
    model: FiniteMDP
    encoding: Ints  # The model's state for each of the world's.
    points: Floats  # The latent of each of the model's states.
    start: Floats  # The world's start distribution, with no zeros.

    def value_difference(self) -> tuple[Theorem, Theorem]:
        """Global, then local."""
        gaps, errors = self._q_gaps, self._transition_errors
        statement = "|Q − Q̄| ≤ E = (L_R + γ K_V L_P) / (1 − γ)"
        local = "the mean of |Q − Q̄| over starts ≤ E, with the losses averaged over the discounted occupancy"
        return (
            Theorem("Value difference, global", statement, gaps.max(), self._bound(self._k_v, errors)),
            Theorem(
                "Value difference, local", local, self.start @ gaps.mean(1), self._bound(self._k_v, errors, local=True)
            ),
        )

    def theorems(self, bisimulation: Floats | None) -> list[Theorem]:
        return [
            *self.value_difference(),
            *self._representation(),
            *self._under_contraction(bisimulation),
            *self._norm_mmd(),
        ]

    def constants(self) -> dict[str, Constant]:
        losses = {"L_R": self._reward_errors, "L_P": self._transition_errors}
        return {
            **{f"{name} global": Constant(errors.max()) for name, errors in losses.items()},
            **{f"{name} local": Constant((self._occupancy * errors).sum()) for name, errors in losses.items()},
            "K_R": Constant(self._k_r),
            "K_P": self._k_p,
            "K_V": Constant(self._k_v),
        }

    def planning(self) -> dict[str, float]:
        """Mean returns from the start distribution."""
        return {
            "planned_return": float(self.start @ self._planned_values),
            "optimal_return": float(self.start @ self._optimal_values),
            "predicted_return": float(self.start @ self._model_optimal_q.max(1)[self.encoding]),
            "random_return": float(self.start @ self._q.mean(1)),
        }

    def _representation(self) -> list[Theorem]:
        allowance = self._k_v * self._state_distances
        q_excess = (pdist(self._q, "chebyshev") - allowance).max()
        rarity = squareform(1 / self.start[:, None] + 1 / self.start, checks=False)
        v_excess = ((pdist(self._q.mean(1, keepdims=True)) - allowance) / rarity).max()
        global_bound, local_bound = (self._bound(self._k_v, self._transition_errors, local) for local in (False, True))
        local_statement = "(|V(s₁) − V(s₂)| − K_V d) / (1/μ(s₁) + 1/μ(s₂)) ≤ local E, for the start distribution μ"
        return [
            Theorem("Representation, global", "|Q(s₁, a) − Q(s₂, a)| − K_V d ≤ 2E", q_excess, 2 * global_bound),
            Theorem("Representation, local", local_statement, v_excess, local_bound),
        ]

    def _under_contraction(self, bisimulation: Floats | None) -> list[Theorem]:
        """The theorems that need γ K_P < 1."""
        discount, k_p = self.world.discount, self._k_p
        smoothness = max(self._k_v, self._slope(self._model_optimal_q))
        loss = (self._optimal_values - self._planned_values).max()
        c = value_bound = bisimulation_bound = excess = None
        if discount * k_p.value >= 1:
            relation = "=" if k_p.exact else "≥"
            remark = f"no bound, as the premise γ K_P < 1 fails: γ K_P {relation} {discount * k_p.value:.2f}"
        else:
            remark = "" if k_p.exact else "estimated, since K_P is known only from below"
            c = self._k_r / (1 - discount * k_p.value)
            value_bound = 2 * self._bound(c, self._transition_errors)
            bisimulation_bound = (1 - discount) * value_bound
            if bisimulation is not None:
                excess = (squareform(bisimulation, checks=False) - (1 - discount) * c * self._state_distances).max()
        missing = "not measured, as the exact metric needs a deterministic world" if c and excess is None else remark
        return [
            Theorem(
                "Smoothness",
                "K_V of the optimal and uniform latent policies ≤ C = K_R / (1 − γ K_P)",
                smoothness,
                c,
                remark,
            ),
            Theorem(
                "Suboptimality", "V* − V of the planned policy ≤ 2 (L_R + γ C L_P) / (1 − γ)", loss, value_bound, remark
            ),
            Theorem(
                "Bisimulation", "bisimulation − (1 − γ) C d ≤ 2 (L_R + γ C L_P)", excess, bisimulation_bound, missing
            ),
        ]

    def _norm_mmd(self) -> list[Theorem]:
        values, gap = self._model_q.mean(1), self._q_gaps.max()
        difference = self._encoded_successors - self._predicted_successors
        variation = abs(difference).sum(1) / 2
        blocks = (difference[row : row + 2_000] for row in range(0, difference.shape[0], 2_000))
        energy = np.concatenate([-block.multiply(block @ self._distances).sum(1) for block in blocks])
        statement = "|Q − Q̄| ≤ E, with L_P in {} and K_V the {} of V̄"
        return [
            Theorem(
                "Norm-MMD, total variation",
                statement.format("total variation", "range"),
                gap,
                self._bound(np.ptp(values), variation),
            ),
            Theorem(
                "Norm-MMD, energy",
                statement.format("the energy distance's square root", "matching seminorm"),
                gap,
                self._bound(energy_seminorm(values, self._distances), np.sqrt(energy.clip(0))),
            ),
        ]

    def _bound(self, k_v: float, transition_errors: Floats, local: bool = False) -> float:
        def loss(errors: Floats) -> float:
            return float(self._occupancy.ravel() @ errors.ravel() if local else errors.max())

        discount = self.world.discount
        return (loss(self._reward_errors) + discount * k_v * loss(transition_errors)) / (1 - discount)

    def _slope(self, columns: Floats) -> float:
        """The Lipschitz constant of the steepest column. Their mean and their maximum are no steeper."""
        return float((pdist(columns, "chebyshev") / self._pair_distances).max())

    @cached_property
    def _pair_distances(self) -> Floats:
        return pdist(self.points)

    @cached_property
    def _distances(self) -> Floats:
        return squareform(self._pair_distances)

    @cached_property
    def _state_distances(self) -> Floats:
        return pdist(self.points[self.encoding])

    @cached_property
    def _q(self) -> Floats:
        return self.world.q_values(_uniform(self.world))

    @cached_property
    def _model_q(self) -> Floats:
        return self.model.q_values(_uniform(self.model))

    @cached_property
    def _q_gaps(self) -> Floats:
        return np.abs(self._q - self._model_q[self.encoding])

    @cached_property
    def _model_optimal_q(self) -> Floats:
        return self.model.q_values()

    @cached_property
    def _optimal_values(self) -> Floats:
        return self.world.q_values().max(1)

    @cached_property
    def _planned_values(self) -> Floats:
        policy = np.eye(self.world.rewards.shape[1])[self._model_optimal_q.argmax(1)[self.encoding]]
        return (policy * self.world.q_values(policy)).sum(1)

    @cached_property
    def _occupancy(self) -> Floats:
        return self.world.occupancy(_uniform(self.world), self.start)

    @cached_property
    def _encoded_successors(self) -> sparse.csr_array:
        return self.world.transitions @ sparse.eye_array(len(self.points), format="csr")[self.encoding]

    @cached_property
    def _predicted_successors(self) -> sparse.csr_array:
        actions = self.model.rewards.shape[1]
        return self.model.transitions[(self.encoding[:, None] * actions + np.arange(actions)).ravel()]

    @cached_property
    def _reward_errors(self) -> Floats:
        return np.abs(self.world.rewards - self.model.rewards[self.encoding])

    @cached_property
    def _transition_errors(self) -> Floats:
        errors = wasserstein(self._encoded_successors, self._predicted_successors, self._distances)
        return errors.reshape(self.world.rewards.shape)

    @cached_property
    def _k_r(self) -> float:
        return self._slope(self.model.rewards)

    @cached_property
    def _k_v(self) -> float:
        return self._slope(self._model_q)

    @cached_property
    def _k_p(self) -> Constant:
        count, actions = self.model.rewards.shape
        by_action = [self.model.transitions[action::actions] for action in range(actions)]
        if exact := len(self._pair_distances) * actions <= MOST_TRANSPORT_PROBLEMS:
            first, second = np.triu_indices(count, 1)
            gaps = (wasserstein(rows[first], rows[second], self._distances) for rows in by_action)
        else:  # Two distributions are at least as far apart as their means.
            gaps = (pdist(rows @ self.points) for rows in by_action)
        return Constant(max((gap / self._pair_distances).max() for gap in gaps), exact or self.model.is_deterministic)


def wasserstein(first: sparse.csr_array, second: sparse.csr_array, distances: Floats) -> Floats:
    """The Wasserstein-1 distance between each row of `first` and that of `second`."""
    if first.nnz == first.shape[0]:  # From a point mass there is only one way to move.
        costs = second.data * distances[np.repeat(first.indices, np.diff(second.indptr)), second.indices]
        return np.add.reduceat(costs, second.indptr[:-1])
    import ot  # Slow to import, and only a stochastic world needs it.

    spans = ([slice(*ends) for ends in itertools.pairwise(rows.indptr)] for rows in (first, second))
    problems = (
        (first.data[a], second.data[b], distances[np.ix_(first.indices[a], second.indices[b])])
        for a, b in zip(*spans, strict=True)
    )
    return np.array([ot.emd2(*problem) for problem in problems])


def energy_seminorm(values: Floats, distances: Floats) -> float:
    """The least K with |p·values − q·values| ≤ K √energy(p, q) for all distributions p and q on these points.

    The energy distance is −(p − q)ᵀ D (p − q), an inner product on vectors that sum to zero, so K is its dual norm.
    """
    gram = distances[1:, :1] + distances[:1, 1:] - distances[1:, 1:]
    rises = values[1:] - values[0]
    return float(np.sqrt(rises @ np.linalg.solve(gram, rises)))


def _uniform(mdp: FiniteMDP) -> Floats:
    return np.full(mdp.rewards.shape, 1 / mdp.rewards.shape[1])
