"""CUDA graphs around plain functions. At batch 32 a GPU spends most of its time waiting for kernel launches."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

WARM_UP_CALLS = 3


class Graphed[Output]:
    """Calls `function` directly on the CPU. On CUDA it is captured at the first call and replayed from then on.

    The function takes tensors of fixed shapes, reads no value back, and changes no tensor outside `state`, whose
    tensors may only ever be changed in place. On CUDA the next call overwrites the output.
    """

    def __init__(self, function: Callable[..., Output], state: nn.Module) -> None:
        self._function, self._state = function, state
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> Output:
        if not inputs[0].is_cuda:
            return self._function(*inputs)
        if self._graph is None:
            self._graph = self._capture(inputs)
        for static, given in zip(self._inputs, inputs, strict=True):
            static.copy_(given)
        self._graph.replay()
        return self._output

    def _capture(self, inputs: tuple[Tensor, ...]) -> torch.cuda.CUDAGraph:
        self._inputs = [tensor.clone() for tensor in inputs]
        # cuDNN and cuBLAS must choose kernels and take workspace before capture, and off the default stream.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            rehearse(lambda: self._function(*self._inputs), self._state)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            self._output = self._function(*self._inputs)
        return graph


def rehearse(call: Callable[[], object], state: nn.Module) -> None:
    """Make a few calls, then undo what they did to `state`."""
    before = {name: tensor.clone() for name, tensor in state.state_dict().items()}
    for _ in range(WARM_UP_CALLS):
        call()
    state.load_state_dict(before)
