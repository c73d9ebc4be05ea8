"""A GPU for a machine that has none. Values stay on the CPU, and what a GPU would refuse raises.

It says nothing of half precision's accuracy, of memory or of speed.
"""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

CPU = torch.device("cpu")
# These may take tensors of two devices.
CROSSING = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}


class Refused(AssertionError):
    """Not a RuntimeError, which the code under test might catch."""


def is_there(tensor):
    """The mark is on the storage, so that views and parameters share it."""
    return not tensor.is_meta and hasattr(tensor.untyped_storage(), "is_pretended")


def marked(tensor):
    tensor.untyped_storage().is_pretended = True
    return tensor


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class Pretence(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device, self.operations = torch.device(kind), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self._attribute(function, args[0])
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        if name == "pin_memory":
            if self.device.type != "cuda" or is_there(args[0]):
                raise Refused("only CUDA pins memory, and only the CPU's")
            return args[0]
        tensors = tensors_in(args, kwargs)
        is_used = any(map(is_there, tensors))
        if is_used:
            self._check(name, args, tensors)
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            is_used, kwargs["device"] = torch.device(kwargs["device"]) != CPU, CPU
            result = function(*args, **kwargs)
            if any(result is tensor for tensor in tensors) and is_used != is_there(result):
                result = result.clone()
        else:
            result = function(*args, **kwargs)
        if not is_used or name in CROSSING:
            return result
        if kwargs.get("generator") is not None:
            raise Refused(f"{name} draws on the device from a generator of the CPU")
        self.operations += 1
        tree_map_only(Tensor, self._placed, result)
        return result

    def _placed(self, tensor):
        if self.device.type == "mps" and tensor.dtype in (torch.float64, torch.complex128):
            raise Refused("MPS has no float64")
        return marked(tensor)

    def _attribute(self, getter, tensor):
        name, kind = getter.__self__.__name__, self.device.type
        told = {"device": self.device, "is_cpu": False, f"is_{kind}": True}
        return told[name] if name in told and is_there(tensor) else getter(tensor)

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        if name in ("cpu", "cuda"):
            device, dtype = torch.device(name), None
        elif args and isinstance(args[0], Tensor):
            device, dtype = self.device if is_there(args[0]) else CPU, args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        if tensor.is_meta or (device and device.type == "meta"):
            return tensor.to(device, dtype)
        goes_there = is_there(tensor) if device is None else device != CPU
        result = tensor.to(dtype=dtype, copy=copy or goes_there != is_there(tensor))
        return self._placed(result) if goes_there else result

    def _check(self, name, args, tensors):
        if name in ("numpy", "__array__"):
            raise Refused("NumPy cannot read the device's memory")
        if name in ("__getitem__", "__setitem__"):
            if any(map(is_there, tensors_in(args[1]))) and not is_there(args[0]):
                raise Refused("a tensor on the CPU has an index on the device")
            # An index may be on the CPU, and a plain slice is filled by a copy.
            tensors = tensors_in(args[0], args[2:]) if tensors_in(args[1]) else []
        if (
            name not in CROSSING
            and any(map(is_there, tensors))
            and any(t.dim() and t.numel() and not is_there(t) for t in tensors)
        ):
            raise Refused(f"{name} mixes the device's tensors with the CPU's")


@contextmanager
def pretended(kind):
    """`kind` is "cuda" or "mps"."""
    memory = 24 * 2**30
    queries = {
        "mem_get_info": (memory, memory),
        "memory_reserved": 0,
        "get_device_properties": SimpleNamespace(total_memory=memory),
    }
    with ExitStack() as stack:
        for name, answer in queries.items() if kind == "cuda" else ():
            stack.enter_context(mock.patch.object(torch.cuda, name, return_value=answer))
        yield stack.enter_context(Pretence(kind))
