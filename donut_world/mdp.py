"""Finite MDPs, solved exactly."""

import dataclasses

import numpy as np
from scipy import sparse

from donut_world.world import Floats, Ints

TOLERANCE = 1e-9


@dataclasses.dataclass(frozen=True)
class FiniteMDP:
    rewards: Floats  # [S, A]
    transitions: sparse.csr_array  # [S × A, S]
    discount: float

    @classmethod
    def from_outcomes(cls, rewards: Floats, successors: Ints, chances: Floats, discount: float) -> FiniteMDP:
        """`successors` and `chances` are [S, A, outcomes]. A successor may be listed more than once."""
        rows = np.repeat(np.arange(rewards.size), successors.shape[2])
        entries = np.broadcast_to(chances, successors.shape).ravel(), (rows, successors.ravel())
        transitions = sparse.csr_array(entries, shape=(rewards.size, len(rewards)))
        transitions.eliminate_zeros()
        return cls(rewards, transitions, discount)

    @property
    def is_deterministic(self) -> bool:
        return bool(self.transitions.nnz == self.rewards.size)

    def copies(self, count: int) -> FiniteMDP:
        """Several of this MDP side by side, with no way from one to another."""
        transitions = sparse.block_diag([self.transitions] * count, format="csr")
        return FiniteMDP(np.tile(self.rewards, (count, 1)), transitions, self.discount)

    def q_values(self, policy: Floats | None = None) -> Floats:
        """Of a policy [S, A] or, given none, of an optimal one."""
        q = self.rewards
        for _ in range(self._sweeps(TOLERANCE)):
            values = q.max(1) if policy is None else (policy * q).sum(1)
            q = self.rewards + self.discount * (self.transitions @ values).reshape(q.shape)
        return q

    def occupancy(self, policy: Floats, start: Floats) -> Floats:
        """The discounted share of time spent in each state and action: [S, A], summing to 1."""
        visits, backward = start[:, None] * policy, self.transitions.T.tocsr()
        for _ in range(self._sweeps(TOLERANCE)):
            visits = ((1 - self.discount) * start + self.discount * (backward @ visits.ravel()))[:, None] * policy
        return visits

    def bisimulation(self, tolerance: float = 1e-6) -> Floats:
        """The fixed point of max over actions of (1 − γ) |reward gap| + γ distance(next states): [S, S]."""
        if not self.is_deterministic:
            raise ValueError("the bisimulation metric is computed for deterministic MDPs only")
        successors = self.transitions.indices.reshape(self.rewards.shape).T
        rewards = (1 - self.discount) * self.rewards.T.astype(np.float32)
        gaps = np.abs(rewards[:, :, None] - rewards[:, None])
        metric = np.zeros_like(gaps[0])
        # Updating in place after each action only raises the metric toward the same fixed point, and sooner.
        for _ in range(self._sweeps(tolerance)):
            before = metric.copy()
            for gap, successor in zip(gaps, successors, strict=True):
                np.maximum(metric, gap + self.discount * metric.take(successor, 0).take(successor, 1), out=metric)
            if (metric - before).max() < tolerance * (1 - self.discount):
                break
        return metric.astype(np.float64)

    def _sweeps(self, tolerance: float) -> int:
        return int(np.log(tolerance) / np.log(self.discount)) + 1
