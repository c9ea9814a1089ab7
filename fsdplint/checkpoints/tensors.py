"""Recognises tensors and storages in a pickle that torch wrote."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

from fsdplint.checkpoints.contents import Entry, Kind, RankShard, Shape, StorageView
from fsdplint.checkpoints.pickles import Built, Global, Persistent, attributes, fields

DTYPE_BYTES = {
    **dict.fromkeys(("bool", "qint8", "quint8", "quint2x4", "quint4x2", "float4_e2m1fn_x2"), 1),
    **{f"{sign}int{bits}": 1 for sign in ("", "u") for bits in range(1, 9)},
    **{f"bits{layout}": 1 for layout in ("1x8", "2x4", "4x2", "8")},
    **{f"float8_{layout}": 1 for layout in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")},
    **dict.fromkeys(("bfloat16", "float16", "int16", "uint16", "bits16"), 2),
    **dict.fromkeys(("float32", "int32", "uint32", "qint32", "complex32"), 4),
    **dict.fromkeys(("float64", "int64", "uint64", "complex64"), 8),
    "complex128": 16,
}
STORAGE_DTYPES = {
    "BFloat16": "bfloat16",
    "Bool": "bool",
    "Byte": "uint8",
    "Char": "int8",
    "ComplexDouble": "complex128",
    "ComplexFloat": "complex64",
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "Int": "int32",
    "Long": "int64",
    "QInt32": "qint32",
    "QInt8": "qint8",
    "QUInt2x4": "quint2x4",
    "QUInt4x2": "quint4x2",
    "QUInt8": "quint8",
    "Short": "int16",
}
_MAX_DIMENSIONS = 64
_MAX_WRAPPERS = 6  # a parameter, around a subclass, around a local tensor
_MAX_LOCAL_SHARDS = _MAX_ATTRIBUTES = 64


@dataclass(frozen=True)
class Storage:
    key: str
    dtype: str
    count: int

    @property
    def bytes(self) -> int:
        return self.count * DTYPE_BYTES[self.dtype]


def storage(value: object) -> Storage | None:
    match value:
        case Persistent(("storage", Global(name), str(key), _, int(count), *_)) if 0 <= count < 2**63:
            return Storage(key, STORAGE_DTYPES.get(name.rpartition(".")[2].removesuffix("Storage"), "uint8"), count)
    return None


def counts(value: object) -> Shape | None:
    """A `torch.Size`, or a sequence of numbers that could be in one."""
    if isinstance(value, Built) and value.name == "torch.Size" and value.args:
        value = value.args[0]
    if not isinstance(value, (tuple, list)) or len(value) > _MAX_DIMENSIONS:
        return None
    return tuple(value) if all(type(number) is int and 0 <= number < 2**63 for number in value) else None


def dtype_name(value: object) -> str | None:
    return value.name.removeprefix("torch.") if isinstance(value, Global) else None


def dense(type_name: str, dtype: str | None, shape: Shape) -> Entry:
    size = min(math.prod(shape) * DTYPE_BYTES.get(dtype or "", 0), 2**63)
    return Entry(Kind.TENSOR, type_name, dtype=dtype, shape=shape, bytes=size)


def row_major(shape: Shape) -> Shape:
    """The strides of a contiguous tensor."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def tensor(value: object, depth: int = 0) -> Entry | None:
    if (stored := storage(value)) is not None:
        return replace(dense("Storage", stored.dtype, (stored.count,)), storage=stored.key)
    if not isinstance(value, Built) or depth > _MAX_WRAPPERS:
        return None
    match value.name.removeprefix("torch._utils._rebuild_"), value.args:
        case "tensor_v3", (data, offset, size, stride, _, _, dtype, *_):
            return _view(data, offset, size, stride, dtype_name(dtype))
        case "tensor" | "tensor_v2" | "qtensor", (data, offset, size, stride, *_):
            return _view(data, offset, size, stride, None)
        case "meta_tensor_no_storage", (dtype, size, *_) if (shape := counts(size)) is not None:
            return Entry(Kind.TENSOR, "Tensor", dtype=dtype_name(dtype), shape=shape, hollow="meta")
        case "wrapper_subclass", (_, dtype, size, *_) if (shape := counts(size)) is not None:
            return dense("Tensor", dtype_name(dtype), shape)
        case "sparse_tensor", (_, tuple(data)):
            return _sparse(data, depth)
        case "device_tensor_from_cpu_tensor" | "nested_tensor", (data, *_):
            return tensor(data, depth + 1)
        case "parameter" | "parameter_with_state", (data, trained, _, *state) if inner := tensor(data, depth + 1):
            return _dressed(replace(inner, trainable=trained is True), "Parameter", state[0] if state else None, depth)
        case "torch._tensor._rebuild_from_type_v2", (maker, Global(name), tuple(args), state):
            inner = tensor(Built(maker, args), depth + 1)
            return inner and _dressed(inner, name.rpartition(".")[2], state, depth)
    return None


def _view(data: object, offset: object, size: object, stride: object, dtype: str | None) -> Entry | None:
    stored, shape, steps = storage(data), counts(size), counts(stride)
    if stored is None or shape is None or steps is None or not isinstance(offset, int):
        return None
    entry = replace(dense("Tensor", dtype or stored.dtype, shape), storage=stored.key)
    reach = offset + 1 + sum((length - 1) * step for length, step in zip(shape, steps, strict=False))
    packed = stored.dtype in ("quint2x4", "quint4x2")
    if entry.bytes and not packed and reach * DTYPE_BYTES.get(dtype or stored.dtype, 0) > stored.bytes:
        return replace(entry, hollow="freed", bytes=0)
    if not entry.bytes or offset < 0 or len(shape) != len(steps):
        return entry
    whole = entry.dtype == stored.dtype and math.prod(shape) == reach - offset == stored.count
    return replace(entry, views=(StorageView(stored.key, dtype or stored.dtype, offset, shape, steps, whole),))


def _sparse(data: tuple[object, ...], depth: int) -> Entry | None:
    # Every layout lists its index tensors, its values and then the size.
    for place in (2, 3):
        if place < len(data) and (shape := counts(data[place])) is not None:
            values = tensor(data[place - 1], depth + 1)
            return values and replace(values, type="sparse Tensor", shape=shape)
    return None


def _dressed(inner: Entry, type_name: str, state: object, depth: int) -> Entry:
    known = fields(state)
    flat = type_name == "FlatParameter" or "_is_flat_param" in known
    # FSDP1 leaves this mark on a parameter while it is gathered, too; only a sharded one can be empty.
    flat = flat or ("_fsdp_flattened" in known and inner.shape == (0,))
    entry = replace(inner, type=type_name, flat=flat or inner.flat)
    if type_name == "DTensor" and (local := tensor(known.get("_local_tensor"), depth + 1)):
        return _held(entry, [local], *_mesh_ranks(attributes(known.get("_spec")).get("mesh")))
    match state:
        case (list(shards), _, group, *_) if type_name == "ShardedTensor" and depth < _MAX_WRAPPERS - 1:
            held = [attributes(shard).get("tensor") for shard in shards[:_MAX_LOCAL_SHARDS]]
            found = [tensor(local, _MAX_WRAPPERS - 1) for local in held]
            return _held(entry, [local for local in found if local], *_group_ranks(group))
    if not entry.views and depth < _MAX_WRAPPERS - 1:
        # A subclass such as torchao's keeps its values in a plain tensor, beside scales and the like.
        for value in itertools.islice(known.values(), _MAX_ATTRIBUTES):
            if (plain := tensor(value, _MAX_WRAPPERS - 1)) and plain.shape == entry.shape:
                return replace(entry, views=plain.views)
    return entry


def _held(entry: Entry, local: list[Entry], rank: int | None, ranks: int) -> Entry:
    shapes = [part.shape or () for part in local]
    entry = replace(entry, bytes=sum(part.bytes for part in local), hollow=None)
    if local:
        views = tuple(view for part in local for view in part.views)
        entry = replace(entry, hollow=local[0].hollow, storage=local[0].storage, views=views)
    if sum(map(math.prod, shapes)) >= math.prod(entry.shape or ()):
        return entry
    return replace(entry, part=RankShard(shapes[0] if shapes else (0,), rank, ranks))


def _mesh_ranks(mesh: object) -> tuple[int | None, int]:
    known = attributes(mesh)
    members = known.get("_flatten_rank_map") or known.get("_flatten_mesh_list")
    # Older versions record only the place in the mesh.
    place = counts((known.get("_rank"),)) or counts(known.get("_coordinate_on_dim")) or ()
    return place[0] if len(place) == 1 else None, len(members) if isinstance(members, tuple) else 0


def _group_ranks(group: object) -> tuple[int | None, int]:
    known = attributes(group)
    numbers = counts((known.get("global_rank"), known.get("global_world_size")))
    return (numbers[0], numbers[1]) if numbers else (None, 0)
