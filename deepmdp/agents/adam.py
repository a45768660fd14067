"""Fused Adam whose state never moves, and which keeps the exact values of low-precision weights."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

LARGE = 1 << 19  # From this many entries, casting a weight for each use costs more than keeping a copy.
BLOCK = 1 << 18  # Entries per thread whose gradient stays in a CPU's cache between its cast and its use.


class Adam(nn.Module):
    """torch's fused Adam kernel, with its state held in buffers. Large parameters are converted to `dtype`.

    `torch.optim.Adam` makes its state at the first step and replaces it on loading, and either would leave a captured
    CUDA graph pointing at the wrong memory. Building it also imports torch's compiler, which takes seconds.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        learning_rate: float,
        epsilon: float = 1e-8,
        dtype: torch.dtype = torch.float32,
        most_norm: float | None = None,
    ) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.epsilon, self.most_norm = epsilon, most_norm
        self._trained = [parameter for parameter in parameters if parameter.requires_grad]
        self._states: list[list[Tensor]] = []
        for index, parameter in enumerate(self._trained):
            # In float32 `exact` is the parameter's own memory, so a checkpoint loads in either precision.
            state = {"exact": parameter.data, "mean": torch.zeros_like(parameter)}
            state |= {"square": torch.zeros_like(parameter), "steps": parameter.new_zeros(())}
            for name, tensor in state.items():
                self.register_buffer(f"{name}_{index}", tensor)
            self._states.append(list(state.values()))
            if parameter.numel() >= LARGE and parameter.is_contiguous():
                parameter.data = parameter.data.to(dtype)

    def exact_weights(self, module: nn.Module, prefix: str = "") -> dict[str, Tensor]:
        """`module`'s state dict, without the rounding."""
        exact = {parameter: state[0] for parameter, state in zip(self._trained, self._states, strict=True)}
        weights = module.state_dict(prefix=prefix, keep_vars=True)
        return {name: exact.get(tensor, tensor.detach()) for name, tensor in weights.items()}

    def minimise(self, loss: Tensor, *groups: Sequence[nn.Parameter]) -> None:
        """One step down `loss` for the parameters that it depends on: all, or those in `groups`, each clipped apart."""
        groups = groups or (self._trained,)
        for parameter in self._trained:
            parameter.grad = None
        loss.backward(inputs=[parameter for group in groups for parameter in group if parameter.requires_grad])
        if self.most_norm:
            for group in groups:
                nn.utils.clip_grad_norm_(group, self.most_norm, foreach=True)
        together = []
        with torch.no_grad():
            for parameter, state in zip(self._trained, self._states, strict=True):
                if parameter.grad is None:
                    continue
                if parameter.dtype == state[0].dtype:
                    together.append([parameter.grad, *state])
                else:
                    self._step_rounded(parameter, parameter.grad, state)
            self._step(together)

    def _step_rounded(self, parameter: Tensor, gradient: Tensor, state: list[Tensor]) -> None:
        *moving, steps = state
        size = parameter.numel() if parameter.is_cuda else BLOCK * torch.get_num_threads()
        blocks = (tensor.view(-1).split(size) for tensor in (parameter, gradient, *moving))
        for rounded, slope, exact, mean, square in zip(*blocks, strict=True):
            self._step([[slope.float(), exact, mean, square, steps.clone()]])
            rounded.copy_(exact)
        steps += 1

    def _step(self, rows: Sequence[Sequence[Tensor]]) -> None:
        if not rows:
            return
        gradients, weights, means, squares, steps = map(list, zip(*rows, strict=True))
        adam(
            weights,
            gradients,
            exp_avgs=means,
            exp_avg_sqs=squares,
            max_exp_avg_sqs=[],
            state_steps=steps,
            fused=True,
            capturable=weights[0].is_cuda,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning_rate,
            weight_decay=0.0,
            eps=self.epsilon,
            maximize=False,
        )
