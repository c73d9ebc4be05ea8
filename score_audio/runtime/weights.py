"""Read checkpoints without running them, and check that they are what they should be."""

import hashlib
import pickle
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn, serialization

from ..errors import ScoreError, first_line, is_out_of_memory
from .keys import digest
from .old_checkpoints import read_old_checkpoint

Weights = dict[str, Tensor]

# Training checkpoints keep such values beside their weights. They are read as placeholders.
_BYSTANDERS = (
    "numpy.dtype",
    "numpy.ndarray",
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
    *(
        f"{module}.{name}"
        for module in ("pathlib", "pathlib._local")
        for name in ("PosixPath", "WindowsPath")
    ),
    "argparse.Namespace",
)


class _Placeholder:
    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn whatever a damaged or foreign model makes its loader raise into one message."""
    try:
        yield
    except (
        OSError, RuntimeError, ValueError, TypeError, LookupError, EOFError, AttributeError,
        pickle.UnpicklingError, struct.error, SafetensorError, MemoryError,
    ) as error:  # fmt: skip
        if is_out_of_memory(error):
            raise ScoreError(
                f"There is not enough RAM to load {what}. Close other programs, or choose a "
                "smaller model."
            ) from None
        raise ScoreError(
            f"{path} cannot be read as {what}: it is cut off, damaged or another kind of model "
            f"({first_line(error).split('. ')[0]}). Download it again or choose another."
        ) from None


@contextmanager
def _allowing_only_bystanders() -> Iterator[None]:
    """ComfyUI allows NumPy's real dtype, and torch would pick between it and ours at random."""
    others = serialization.get_safe_globals()
    serialization.clear_safe_globals()
    try:
        with serialization.safe_globals([(_Placeholder, name) for name in _BYSTANDERS]):
            yield
    finally:
        serialization.add_safe_globals(others)


def _unpickled(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        return read_old_checkpoint(path, dict.fromkeys(_BYSTANDERS, _Placeholder))
    with _allowing_only_bystanders():
        return torch.load(path, "cpu", weights_only=True, mmap=True)


def read_weights(path: Path, entry: str) -> Weights:
    """The tensors of a safetensors file, or of a pickle, under `entry` if it has one."""
    if path.suffix.lower() == ".safetensors":
        return load_file(path)
    try:
        content = _unpickled(path)
    except pickle.UnpicklingError as error:
        if code := re.search(r"GLOBAL (\S+)", str(error)):
            raise ScoreError(
                f"{path} carries code ({code[1]}), so it was not loaded. "
                "Use a checkpoint that holds only weights."
            ) from None
        raise ValueError("not a PyTorch file") from None  # torch's text suggests running it anyway
    if not isinstance(content, Mapping) or not isinstance(content.get(entry, content), Mapping):
        raise ValueError("no named tensors")
    return {k: v for k, v in content.get(entry, content).items() if isinstance(v, Tensor)}


def under(prefix: str, weights: Weights) -> Weights:
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}


def assign(module: nn.Module, weights: Weights) -> None:
    """Give a module, which may be on the meta device, exactly its weights in fp32."""
    expected = module.state_dict()
    if odd := sorted(expected.keys() ^ weights.keys()):
        raise ValueError(f"{'no' if odd[0] in expected else 'unexpected'} tensor {odd[0]}")
    if odd := [name for name in expected if expected[name].shape != weights[name].shape]:
        raise ValueError(f"tensor {odd[0]} has the wrong shape")
    module.load_state_dict({k: v.float() for k, v in weights.items()}, assign=True)


def load_pretrained(model_class: Any, folder: Path | None, **options: Any) -> Any:
    """transformers' loader, quiet, and strict where it would fill gaps with random weights."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            model, report = model_class.from_pretrained(folder, output_loading_info=True, **options)
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    if missing := sorted(set(report["missing_keys"]) & dict(model.named_parameters()).keys()):
        raise ValueError(f"no tensor {missing[0]}")
    return model


def fingerprint(module: nn.Module, *settings: str) -> str:
    """Names a set of weights by the start of each tensor, whatever its file, format and name."""
    digests = [
        hashlib.sha256(parameter.detach().flatten()[:16384].float().numpy().tobytes()).digest()
        for parameter in module.parameters()
        if parameter.dim() > 0
    ]
    return hashlib.sha256(b"".join([*sorted(digests), "\n".join(settings).encode()])).hexdigest()[
        :16
    ]


def checksum(tensors: Iterable[Tensor]) -> str:
    """Changes with any value, so that the store never takes one set of weights for another."""

    def crc(tensor: Tensor) -> int:
        values = tensor.detach().cpu().flatten().contiguous()
        return zlib.crc32(values.view(torch.uint8).numpy().data)

    with ThreadPoolExecutor() as threads:
        return digest(sorted(threads.map(crc, (tensor for tensor in tensors if tensor.numel()))))
