"""Detect, on a CPU, the operations that would make the host wait for an accelerator."""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
# An index operation is tagged as dynamic in any case, but only a boolean index makes it so.
INDEX_OPERATORS = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
DATA_DEPENDENT_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
HOST_READS = (Tensor.cpu, Tensor.numpy, Tensor.tolist)
FACTORIES = (
    *(torch.arange, torch.linspace, torch.eye, torch.empty, torch.zeros, torch.ones, torch.full),
    *(torch.rand, torch.randn, torch.randint, torch.randperm),
)


def _get_tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class _OperatorRecorder(TorchDispatchMode):
    """Records data-dependent operators, and inputs that would have to come from the host."""

    def __init__(self, causes, device_tensors):
        super().__init__()
        self.causes, self.device_storages = causes, set()
        self._add_device_tensors(device_tensors)

    def _add_device_tensors(self, tree):
        self.device_storages.update(tensor.untyped_storage() for tensor in _get_tensors(tree))

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket in INDEX_OPERATORS:
            if any(index.dtype == torch.bool for index in _get_tensors(args[1])):
                self.causes.append(f"{operator} with a boolean index")
        elif DATA_DEPENDENT_TAGS.intersection(operator.tags):
            self.causes.append(str(operator))
        for tensor in _get_tensors((args, kwargs)):
            # A kernel receives a scalar by value.
            if tensor.ndim and tensor.untyped_storage() not in self.device_storages:
                self.causes.append(f"{operator} of a host constant")
        outputs = operator(*args, **kwargs or {})
        self._add_device_tensors(outputs)
        return outputs


class _FunctionRecorder(TorchFunctionMode):
    """Records the transfers that dispatch no operator on a CPU."""

    def __init__(self, causes):
        super().__init__()
        self.causes = causes

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in HOST_READS or (function in FACTORIES and kwargs.get("device") is None):
            self.causes.append(f"{function.__name__} on the host")
        return function(*args, **kwargs)


@contextmanager
def record_host_synchronizations(device_tensors):
    """Yield a list that receives one cause per synchronization.

    `device_tensors` nests all existing tensors that would be on the accelerator.
    """
    causes = []
    with _FunctionRecorder(causes), _OperatorRecorder(causes, device_tensors):
        yield causes
