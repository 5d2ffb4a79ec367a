"""A device that stands in for a GPU: PyTorch's spare backend, with its kernels written in Python.

Its tensors are ordinary ones, whose values lie in a hidden CPU storage. As on CUDA, an operator
refuses tensors of two devices, and NumPy refuses them all. Whatever makes the host wait for a value
is noted in `reads`. Importing this changes the process for good, so tests use a process of its own.
"""

import traceback

import torch
from lightning.pytorch.accelerators import AcceleratorRegistry, CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.trainer.connectors.accelerator_connector import _AcceleratorConnector
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map

from cnnlab.devices import hardware, ranks

NAME = "standin"
reads: list[str] = []  # The operator, and the line that called it.
computed: set[str] = set()

aten = torch.ops.aten
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_INDEXING = ("index", "_index_put_impl_")  # CUDA takes the indices from the host too.
# The result is a value for the host, or its size depends on values, or failure is checked.
_WAITING = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique2"}
_WAITING |= {"unique_dim", "unique_consecutive", "repeat_interleave", "_linalg_eigh"}


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
DEVICE = torch.device(NAME, 0)


def _is_ours(value):
    return isinstance(value, torch.Tensor) and value.device.type == NAME


def _hidden(value):
    """The CPU tensor that shares a tensor's values."""
    if not _is_ours(value):
        return value
    storage = getattr(value.untyped_storage(), "hidden", torch.UntypedStorage())
    return torch.empty(0, dtype=value.dtype).set_(storage, *_layout(value))


def _layout(tensor):
    return tensor.storage_offset(), tensor.shape, tensor.stride()


def _shown(value, tensor=None):
    """A tensor of the device with these values: a new one, or the one given."""
    if not isinstance(value, torch.Tensor):
        return value
    hidden = value.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        hidden.data_ptr(), DEVICE, hidden.nbytes()
    )
    storage.hidden = hidden
    if tensor is None:
        tensor = torch._C._acc.create_empty_tensor((0,), value.dtype)
    aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, storage, *_layout(value))
    return tensor


def _note_read(name):
    frames = [each for each in traceback.extract_stack() if "site-packages" not in each.filename]
    caller = next((each for each in reversed(frames) if each.filename != __file__), frames[-1])
    reads.append(f"{name} at {caller.filename}:{caller.lineno}")


def _check(name, args, tensors):
    on_host = [each for each in tensors if not _is_ours(each)]
    indices = args[1] if name in _INDEXING else ()
    strays = [each for each in on_host if not any(each is index for index in indices)]
    writes_to_host = name.endswith("_") and any(not _is_ours(x) for x in tree_leaves(args[0]))
    # A single number may come from the host, but cannot take a result.
    if name != "copy_" and (writes_to_host or any(each.ndim for each in strays)):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
    by_mask = any(_is_ours(each) and each.dtype == torch.bool for each in indices)
    if name in _WAITING or by_mask or (name == "copy_" and not _is_ours(args[0])):
        _note_read(name)


def _kernel(operator):
    name = operator.overloadpacket.__name__

    def run(*args, **kwargs):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        _check(name, args, tensors)
        computed.add(name)
        twins = {id(each): _hidden(each) for each in tensors}
        before = {key: (_layout(twin), twin.data_ptr()) for key, twin in twins.items()}
        args, kwargs = tree_map(lambda each: twins.get(id(each), each), (args, kwargs))
        kwargs |= {"device": "cpu"} if "device" in kwargs else {}
        with torch.autocast("cpu", enabled=False):
            result = operator(*args, **kwargs)
        given = {}
        for tensor in tensors:
            twin = twins[id(tensor)]
            given[id(twin)] = tensor
            if _is_ours(tensor) and before[id(tensor)] != (_layout(twin), twin.data_ptr()):
                _shown(twin, tensor)  # It was resized.
        return tree_map(lambda x: given[id(x)] if id(x) in given else _shown(x), result)

    return run


def _register_kernels():
    library = torch.library.Library("aten", "IMPL")
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    # These have one kernel for all devices, which asks which device it is on.
    also = {"aten::convolution", "aten::convolution_backward", "aten::copy_"}
    for full_name in torch._C._dispatch_get_all_op_names():
        if not full_name.startswith("aten::") or has_kernel(full_name, "CompositeImplicitAutograd"):
            continue
        if full_name in also or has_kernel(full_name, "CPU"):
            name, _, overload = full_name.removeprefix("aten::").partition(".")
            operator = getattr(getattr(aten, name), overload or "default")
            if operator.is_view or name == "set_":  # They touch no values.
                library.impl(operator, _on_layout(operator), "PrivateUse1")
            else:
                library.impl(operator, _kernel(operator), "PrivateUse1")
    return library


def _on_layout(operator):
    return lambda *args, **kwargs: operator.redispatch(_CPU, *args, **kwargs)


def _clone_storage(storage, clone=torch.UntypedStorage.clone):
    """For `deepcopy`: a backend in Python has no allocator."""
    if storage.device.type != NAME:
        return clone(storage)
    return _shown(torch.empty(0, dtype=torch.uint8).set_(storage.hidden.clone())).untyped_storage()


class _Accelerator(CPUAccelerator):
    def setup_device(self, device):
        assert device == DEVICE

    @staticmethod
    def get_parallel_devices(devices):
        return [DEVICE]


def become_the_gpu():
    """Be what `trainer.accelerator=auto` finds, to cnnlab and to Lightning."""

    def device_type(trainer):
        return "cpu" if trainer.accelerator == "cpu" else NAME

    hardware.device_type = ranks.device_type = device_type
    AcceleratorRegistry.register(NAME, _Accelerator)
    _AcceleratorConnector._choose_strategy = lambda self: SingleDeviceStrategy(
        self._parallel_devices[0]
    )


_library = _register_kernels()
torch.UntypedStorage.clone = _clone_storage
