"""A compressed copy of a ring buffer on disk, written a little at a time."""

from compression import zstd
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deepmdp.files import write_atomically
from deepmdp.runs.checkpoints import DamagedCheckpoint

CHUNK_BYTES = 32 << 20


class RingArchive:
    """Saves a tensor whose row `r % period` holds the r-th row ever written.

    Each full chunk of rows goes to a file of its own, once, from a background thread. A checkpoint then holds only the
    rows of the unfinished chunk, so it is quick however large the ring is.
    """

    def __init__(self, ring: Tensor, period: int, folder: Path) -> None:
        self._ring, self._period, self._folder = ring, period, folder
        self._chunk_rows = max(1, min(CHUNK_BYTES // ring[0].nbytes, period // 16))
        self._saved_chunks = 0
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def keep_up(self, rows: int) -> None:
        """Call after each write to the ring, with the number of rows ever written."""
        while (self._saved_chunks + 1) * self._chunk_rows <= rows:
            self._wait()
            start = self._saved_chunks * self._chunk_rows
            copy = self._copy(start, start + self._chunk_rows)
            self._writing = self._writer.submit(self._write, self._saved_chunks, copy)
            self._saved_chunks += 1

    def state_dict(self, rows: int) -> dict[str, Any]:
        self.keep_up(rows)
        self._wait()
        tail = _compress(self._copy(self._saved_chunks * self._chunk_rows, rows))
        return {"rows": rows, "chunk_rows": self._chunk_rows, "tail": torch.tensor(np.frombuffer(tail, np.uint8))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        rows, self._chunk_rows = state["rows"], state["chunk_rows"]
        self._saved_chunks = rows // self._chunk_rows
        for chunk in range(self._first_chunk(rows), self._saved_chunks):
            try:
                self._fill(chunk, self._path(chunk).read_bytes(), self._chunk_rows)
            except (FileNotFoundError, zstd.ZstdError) as error:
                raise DamagedCheckpoint(f"{self._path(chunk)} is missing or damaged") from error
        self._fill(self._saved_chunks, state["tail"].numpy().tobytes(), rows % self._chunk_rows)

    def prune(self, rows: int) -> None:
        """Delete the chunks that no checkpoint of `rows` rows or more needs."""
        for path in self._folder.glob("*.zst"):
            if int(path.stem) < self._first_chunk(rows):
                path.unlink()

    def close(self) -> None:
        self._writer.shutdown()

    def _first_chunk(self, rows: int) -> int:
        return max(0, rows - self._period) // self._chunk_rows

    def _path(self, chunk: int) -> Path:
        return self._folder / f"{chunk:08d}.zst"

    def _positions(self, start: int, stop: int) -> Tensor:
        return torch.arange(start, stop, device=self._ring.device) % self._period

    def _copy(self, start: int, stop: int) -> Tensor:
        return self._ring.index_select(0, self._positions(start, stop)).cpu()

    def _write(self, chunk: int, rows: Tensor) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self._path(chunk), _compress(rows))

    def _wait(self) -> None:
        if self._writing is not None:
            self._writing.result()  # Raises what the thread met, such as a full disk.

    def _fill(self, chunk: int, compressed: bytes, count: int) -> None:
        if count:
            values = torch.frombuffer(bytearray(zstd.decompress(compressed)), dtype=self._ring.dtype)
            positions = self._positions(chunk * self._chunk_rows, chunk * self._chunk_rows + count)
            self._ring.index_copy_(0, positions, values.view(count, *self._ring.shape[1:]).to(self._ring.device))


def _compress(rows: Tensor) -> bytes:
    return zstd.compress(rows.numpy().reshape(-1).data, options={zstd.CompressionParameter.checksum_flag: 1})
