"""Read torch's format from before 1.6, such as PANNs' Cnn14, without running it.

Newer releases of torch read that format only if it may run the code in it.
"""

import pickle
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "torch.FloatStorage": torch.float32,
    "torch.DoubleStorage": torch.float64,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
}


def _view(storage: Tensor, offset: int, shape: list[int], strides: list[int]) -> Tensor:
    return storage.as_strided(shape, strides, offset)


class _Reader(pickle.Unpickler):
    """It calls nothing that the file names. Tensors are views of storages that are filled later."""

    def __init__(self, file: IO[bytes], stand_ins: Mapping[str, object], room: int) -> None:
        super().__init__(file, encoding="latin1")
        self.storages: dict[str, Tensor] = {}
        self._room = room
        self._known = {
            **stand_ins,
            **_STORAGES,
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *given: _view(*given[:4]),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "_codecs.encode": lambda *_: b"",  # the content of an array beside the weights
        }

    def find_class(self, module: str, name: str) -> Any:
        if (named := f"{module}.{name}") not in self._known:
            raise pickle.UnpicklingError(f"GLOBAL {named}")
        return self._known[named]

    def persistent_load(self, saved: Any) -> Tensor:
        _, dtype, key, _, length, _ = saved
        if dtype not in _STORAGES.values():
            raise ValueError("an unknown kind of tensor")
        if key not in self.storages:
            self._room -= abs(length) * dtype.itemsize
            if self._room < 0:
                raise EOFError("its tensors are larger than the file")
            self.storages[key] = torch.empty(length, dtype=dtype)
        return self.storages[key]


def read_old_checkpoint(path: Path, stand_ins: Mapping[str, object]) -> Any:
    """It holds five pickles, the fourth its content, then each storage's length and bytes."""
    with path.open("rb") as file:

        def reader() -> _Reader:
            return _Reader(file, stand_ins, path.stat().st_size)

        if reader().load() != _MAGIC:
            raise ValueError("not a PyTorch file")
        for _ in ("its version", "its system"):
            reader().load()
        main = reader()
        content, keys = main.load(), reader().load()
        if sorted(keys) != sorted(main.storages):
            raise ValueError("its tensors are not listed")
        for storage in map(main.storages.__getitem__, keys):
            length = file.read(8)
            filled = file.readinto(storage.view(torch.uint8).numpy().data)
            if (length, filled) != (len(storage).to_bytes(8, "little"), storage.nbytes):
                raise EOFError("a tensor is cut off")
    return content
