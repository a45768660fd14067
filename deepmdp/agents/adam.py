"""Fused Adam whose state never moves."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam(nn.Module):
    """torch's fused Adam kernel, with its state held in buffers.

    `torch.optim.Adam` makes its state at the first step and replaces it on loading, and either would leave a captured
    CUDA graph pointing at the wrong memory. Building it also imports torch's compiler, which takes seconds.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], learning_rate: float, epsilon: float = 1e-8) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.epsilon = epsilon
        self._trained: list[Tensor] = list(parameters)
        for index, parameter in enumerate(self._trained):
            self.register_buffer(f"mean_{index}", torch.zeros_like(parameter))
            self.register_buffer(f"square_{index}", torch.zeros_like(parameter))
            self.register_buffer(f"steps_{index}", parameter.new_zeros(()))

    def minimise(self, loss: Tensor) -> None:
        """One step down `loss`, which must depend on every parameter."""
        for parameter in self._trained:
            parameter.grad = None
        loss.backward(inputs=self._trained)
        state = list(self.buffers())
        with torch.no_grad():
            adam(
                self._trained,
                [parameter.grad for parameter in self._trained],  # type: ignore[misc]
                exp_avgs=state[0::3],
                exp_avg_sqs=state[1::3],
                max_exp_avg_sqs=[],
                state_steps=state[2::3],
                fused=True,
                capturable=loss.is_cuda,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.learning_rate,
                weight_decay=0.0,
                eps=self.epsilon,
                maximize=False,
            )
