"""Keeps on the CPU what the job makes on a GPU, or moves to one."""

from __future__ import annotations

import linecache
import sys
from types import ModuleType
from typing import Any

import torch

from fsdplint_runtime import private
from fsdplint_runtime.rehearsal.gpu import generator
from fsdplint_runtime.rehearsal.gpu.devices import HOST, Usage, is_gpu, is_host, is_misled, on_cpu, type_on_cpu
from fsdplint_runtime.rehearsal.patches import Function, around, constant, with_arguments
from fsdplint_runtime.watch.imports import ImportHooks

_LIKE = ("empty_like", "full_like", "ones_like", "zeros_like", "rand_like", "randint_like", "randn_like")
_RANDOM = ("normal", "rand", "randint", "randn", "randperm", "rand_like", "randint_like", "randn_like")
_NEW = ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros")
_TYPES = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")


def install(hooks: ImportHooks) -> None:
    _factories()
    _moves()
    _classes()
    _precision()
    private.rehearsing.redirect_devices(on_cpu)
    with_arguments(torch, "set_default_device", device=lambda device: None if is_gpu(device) else device)
    with_arguments(torch, "set_default_tensor_type", t=_type_on_cpu)
    with_arguments(torch.serialization, "default_restore_location", location=type_on_cpu)
    hooks.when_imported("safetensors", _safetensors)
    hooks.when_imported("torch.nn.attention.flex_attention", private.rehearsing.run_flex_attention_on_cpu)

    @around(torch.nn.functional, "dropout")
    def _(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        with generator.drawing(gpu=True):
            return original(*args, **kwargs)

    @around(torch.nn.Module, "to_empty")
    def _(original: Function, self: torch.nn.Module, **kwargs: Any) -> Any:
        """A job that leaves a weight uninitialized would differ from itself. New memory on a GPU mostly holds zeros."""
        original(self, **kwargs)
        recurse = kwargs.get("recurse", True)
        for tensor in (*self.parameters(recurse), *self.buffers(recurse)):
            for plain in private.rehearsing.local(tensor):
                plain.data.zero_()
        return self

    @around(torch.optim.Optimizer, "add_param_group")
    def _(original: Function, self: Any, param_group: Any) -> None:
        original(self, param_group)
        if self.param_groups and self.param_groups[-1].get("capturable"):
            self.param_groups[-1]["capturable"] = False


def _keywords(kwargs: dict[str, Any]) -> dict[str, Any]:
    if "device" in kwargs:
        kwargs["device"] = on_cpu(kwargs["device"])
    kwargs.pop("pin_memory", None)
    return kwargs


def _factories() -> None:
    """Functions are patched, since a `TorchFunctionMode` misses other threads and triples a small operation's cost."""
    listed = private.rehearsing.factories()
    for owner in (torch, torch.fft, torch.nested):
        for name, original in list(vars(owner).items()):
            if id(original) in listed or (owner is torch and name in (*_LIKE, *_RANDOM)):
                around(owner, name)(_random_factory if name in _RANDOM else _factory)
                private.rehearsing.script_as(getattr(owner, name), original)
    for name in _NEW:
        around(torch.Tensor, name)(_factory)


def _factory(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **_keywords(kwargs))


def _random_factory(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    # `device=x.device` and `randn_like(x)` are taken for draws on the GPU, although `x` is on the CPU here.
    device = kwargs.get("device")
    on_gpu = any(isinstance(value, torch.Tensor) for value in args) if device is None else not is_host(device)
    _keywords(kwargs)
    with generator.drawing(on_gpu):
        return original(*args, **kwargs)


def _moves() -> None:
    def copied(tensor: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
        """From a GPU that is a copy, and jobs rely on it for a snapshot."""
        return result.clone() if result is tensor and Usage.gpu and is_misled() else result

    @around(torch.Tensor, "to")
    def _(original: Function, self: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
        to_host = is_host(args[0] if args else kwargs.get("device"))
        result = original(self, *map(on_cpu, args[:1]), *args[1:], **_keywords(kwargs))
        return copied(self, result) if to_host else result

    around(torch.Tensor, "cpu")(lambda original, self, *args, **kwargs: copied(self, original(self, *args, **kwargs)))
    around(torch.Tensor, "type")(
        lambda original, self, *args, **kwargs: original(self, *map(_type_on_cpu, args), **kwargs)
    )
    around(torch.Tensor, "record_stream")(constant(None))
    around(torch.Tensor, "pin_memory")(lambda _, self, *args, **kwargs: self)
    for kind in (torch.Tensor, torch.UntypedStorage, torch.TypedStorage):
        around(kind, "cuda")(lambda _, self, *args, **kwargs: (on_cpu("cuda"), self)[1])
    for name in _TYPES:
        setattr(torch.cuda, f"{name}Tensor", getattr(torch, f"{name}Tensor"))

    def is_cuda(self: torch.Tensor) -> bool:
        """Only an assertion is told so. Any other test would go on to a kernel, where the truth leads to a fallback."""
        caller = sys._getframe(1)
        line = linecache.getline(caller.f_code.co_filename, caller.f_lineno) if Usage.gpu and is_misled() else ""
        return line.lstrip().startswith("assert ") and "not " not in line.partition("is_cuda")[0]

    torch.Tensor.is_cuda = property(is_cuda)  # type: ignore[assignment]


def _type_on_cpu(kind: object) -> object:
    return kind.replace("torch.cuda.", "torch.") if isinstance(kind, str) else kind


def _classes() -> None:
    """`torch.device(0)` and `torch.Generator("cuda")` raise without a GPU. torch itself keeps the real classes."""
    real_device, real_generator = torch.device, torch.Generator

    def device(*args: Any, **kwargs: Any) -> torch.device:
        # The type stays "cuda", which Lightning checks.
        made = real_device("cuda", *args) if args and type(args[0]) is int else real_device(*args, **kwargs)
        return HOST if args and is_host(args[0]) and made == HOST else made

    def standing_for(real: type, make: Function) -> property:
        members = {
            "__call__": lambda _, *args, **kwargs: make(*args, **kwargs),
            "__instancecheck__": lambda _, value: isinstance(value, real),
            "__subclasscheck__": lambda _, kind: issubclass(kind, real),
            "__getattr__": lambda _, name: getattr(real, name),
        }
        proxy = type("Proxy", (type,), members)(real.__name__, (), {"__module__": "torch"})
        return property(lambda _: proxy if is_misled() else real)

    members = {
        "device": standing_for(real_device, device),
        "Generator": standing_for(real_generator, lambda device="cpu": real_generator(type_on_cpu(device))),
    }
    sys.modules["torch"].__class__ = type("module", (type(torch),), members)


def _precision() -> None:
    @around(torch.autocast, "__init__")
    def _(original: Function, self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if is_gpu(device_type):
            device_type, dtype = "cpu", dtype or torch.float16
        original(self, device_type, dtype, *args, **kwargs)

    @around(torch.GradScaler, "__init__")
    def _(original: Function, self: Any, device: str = "cuda", *args: Any, **kwargs: Any) -> None:
        original(self, "cpu", *args, **kwargs)

    for name in (f"conv{form}{size}d" for form in ("", "_transpose") for size in (1, 2, 3)):
        original = getattr(torch.nn.functional, name)
        around(torch, name, torch.nn.functional)(_convolution)
        private.rehearsing.script_as(getattr(torch, name), original)


def _convolution(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """In half precision a CPU takes ten times as long, so it is computed in full and rounded."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else args[0].dtype if args else None
    if dtype not in (torch.float16, torch.bfloat16):
        return original(*args, **kwargs)

    def full(value: object) -> object:
        return value.float() if isinstance(value, torch.Tensor) else value

    with torch.autocast("cpu", enabled=False):
        return original(*map(full, args), **{key: full(value) for key, value in kwargs.items()}).to(dtype)


def _safetensors(module: ModuleType) -> None:
    @around(module, "safe_open")
    def _(original: Function, filename: Any, framework: str, device: Any = "cpu", **kwargs: Any) -> Any:
        return original(filename, framework, type_on_cpu(device), **kwargs)
