"""The choice of device, precision and threads, and torch's process-wide switches for them."""

import contextlib
import ctypes
import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from deepmdp import text
from deepmdp.errors import UsageError
from deepmdp.runs import machine
from deepmdp.runs.config import HardwareConfig

CPU = torch.device("cpu")
WORKING_MEMORY = 1 << 30  # Networks, batches and checkpoint buffers, beside a replay.
_OMP_PAUSE_SOFT = 1


@dataclasses.dataclass(frozen=True)
class Hardware:
    device: torch.device = CPU
    dtype: torch.dtype = torch.float32
    threads: int = 1

    @classmethod
    def choose(cls, config: HardwareConfig) -> Hardware:
        chosen, precision = _choose_device(config.device), config.precision
        if precision == "auto":
            # Without these instructions bfloat16 is emulated, and is much slower than float32.
            native = chosen.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
            precision = "bfloat16" if native else "float32"
        return cls(
            chosen, getattr(torch, precision), config.threads or min(machine.cores(), machine.MOST_DEFAULT_THREADS)
        )

    def describe(self) -> dict[str, Any]:
        described = {"device": str(self.device), "precision": str(self.dtype).removeprefix("torch.")}
        gpu = {"gpu": torch.cuda.get_device_name(self.device)} if self.device.type == "cuda" else {}
        return {**described, "threads": self.threads, **gpu}

    def __str__(self) -> str:
        described = self.describe()
        return f"{described.get('gpu', 'cpu')}, {described['precision']}, {text.plural(self.threads, 'thread')}"

    def autocast(self) -> torch.autocast:
        # A cached cast would be frozen into a CUDA graph.
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16, cache_enabled=False)

    def own_random_state(self) -> contextlib.AbstractContextManager[None]:
        return torch.random.fork_rng([self.device] if self.device.type == "cuda" else [])

    @contextlib.contextmanager
    def activated(self) -> Iterator[None]:
        """Set torch's global switches, and give them and its random state back to the caller afterwards."""
        on_gpu = self.device.type == "cuda"
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.own_random_state())
            stack.enter_context(torch.enable_grad())
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1 if on_gpu else self.threads)  # Beside a GPU, the emulators need the cores.
            # Adam's moments for dead units decay into denormals, which many processors handle very slowly.
            _flush_denormals(True)
            stack.callback(_flush_denormals, False)
            if on_gpu:
                stack.enter_context(torch.cuda.device(self.device))
                for owner, switch in ((torch.backends.cudnn, "benchmark"), (torch.backends.cuda.matmul, "allow_tf32")):
                    stack.callback(setattr, owner, switch, getattr(owner, switch))
                    setattr(owner, switch, True)
            yield

    def storage_for(self, size: int) -> torch.device:
        """Where a replay of `size` bytes goes: on the GPU if it fits there, else in main memory."""
        if self.device.type == "cuda" and size + 2 * WORKING_MEMORY < torch.cuda.mem_get_info(self.device)[0]:
            return self.device
        require_memory(size)
        return CPU


def require_memory(replay_size: int) -> None:
    if replay_size + WORKING_MEMORY > (available := machine.available_memory()):
        raise UsageError(
            f"training with this replay needs {text.gigabytes(replay_size + WORKING_MEMORY)} of memory, but "
            f"{text.gigabytes(available)} is available; lower --replay-capacity or get more memory"
        )


def upload(values: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """`values` on `device`, without waiting for the work that is queued there."""
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(values)
    if tensor.device.type == device.type:
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)


def _flush_denormals(on: bool) -> None:
    """torch sets this for the calling thread alone. Workers inherit it as they start, so end those that exist."""
    torch.set_flush_denormal(on)
    end_workers = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)
    # One thread uses no workers, and in a forked process it would wait for the parent's for ever.
    if end_workers and torch.get_num_threads() > 1:
        end_workers(_OMP_PAUSE_SOFT)


def _choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available() and not machine.has_nvidia_gpu()):
        return CPU
    if not torch.cuda.is_available():
        if not machine.has_nvidia_gpu():
            raise UsageError(f"--device {name} needs an NVIDIA GPU, and none is visible here; use --device cpu")
        cause = "is a CPU-only build" if torch.version.cuda is None else "cannot start CUDA with this driver"
        raise UsageError(
            f"this host has an NVIDIA GPU, but torch {torch.__version__} {cause}; "
            "install a CUDA build of torch that suits the driver, or pass --device cpu"
        )
    device = torch.device("cuda", torch.device("cuda" if name == "auto" else name).index or 0)
    if device.index >= (count := torch.cuda.device_count()):
        raise UsageError(f"--device {name} does not exist; this host shows {text.plural(count, 'GPU')}, from cuda:0")
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"torch {torch.__version__} cannot run on {device} ({cause}); try --device cpu") from error
    return device
