"""Lets libraries that insist on a GPU shard on CPU ranks. All of the harness's private library names are here.

Imports are inside the functions because an environment for old versions holds only some of the libraries.
"""

import collections
import contextlib
import datetime
import functools
import importlib
import os
import sys

_TORCH = (
    "torch._dynamo",  # the first optimizer imports it
    "torch.distributed.fsdp",
    "torch.distributed.tensor",
    "torch.distributed.checkpoint.state_dict",
    "torch.distributed.checkpoint.format_utils",
)
_PRELOADED = {
    "torch": (),
    "lightning": ("lightning", "lightning.pytorch.cli", "lightning.pytorch.demos", "pytorch_lightning"),
    "accelerate": ("accelerate.commands.launch", "transformers.trainer", "transformers.models.llama.modeling_llama"),
    "fairscale": ("fairscale.nn",),
    "deepspeed": ("deepspeed",),
}
_CONNECTORS = {
    "lightning.fabric.connector": "_Connector",
    "lightning.pytorch.trainer.connectors.accelerator_connector": "_AcceleratorConnector",
    "pytorch_lightning.trainer.connectors.accelerator_connector": "_AcceleratorConnector",
}


@functools.cache
def preload(family):
    importlib.import_module("torch").set_num_threads(1)
    for module in (*_TORCH, *_PRELOADED[family], *(["peft"] if family == "accelerate" else [])):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)


def adapt(family, timeout):
    import torch.distributed as dist

    _force(dist, "init_process_group", timeout=datetime.timedelta(seconds=timeout))
    _copy_when_offloading()
    _run_old_fsdp2_on_cpu()
    if family == "lightning":
        _adapt_lightning()
    elif family in ("accelerate", "deepspeed"):
        _adapt_accelerate()
    elif family == "fairscale":
        _adapt_fairscale()


def connect(family):
    """Accelerate would choose NCCL, but joins a group that is there already."""
    import torch.distributed as dist

    if family in ("accelerate", "deepspeed"):
        dist.init_process_group("gloo")
        # Rank 0 hosts the store, and a short program may end before the others have joined.
        dist.barrier()


def launcher_environment(config, script, ranks):
    """What `accelerate launch` gives its workers, from its own code, so that its defaults and checks apply."""
    from accelerate.commands.launch import _validate_launch_command, launch_command_parser
    from accelerate.utils import prepare_multi_gpu_env

    # The launcher probes its port. Rank 0 may hold the job's by now, so it is given port 0, which is always free.
    argv = ["--config_file", config, "--num_processes", str(ranks), "--main_process_port", "0", script]
    sys.argv = ["accelerate", *argv]
    args, _, _ = _validate_launch_command(launch_command_parser().parse_args(argv))
    return prepare_multi_gpu_env(args)


def _force(owner, name, **forced):
    original = getattr(owner, name)

    @functools.wraps(original)
    def forcing(*args, **kwargs):
        return original(*args, **{**kwargs, **forced})

    setattr(owner, name, forcing)


def _copy_when_offloading():
    """Offloading from CPU to CPU copies nothing, yet FSDP1 frees or reuses the source. Without it, FSDP1 clones."""
    try:
        from torch.distributed.fsdp import _flat_param, _optim_utils
    except ImportError:  # torch < 2.2, on which no proof runs FSDP1
        return
    _flat_param.FlatParamHandle.to_cpu = lambda self: contextlib.nullcontext()
    unflatten = _optim_utils._unflatten_orig_param_states
    _optim_utils._unflatten_orig_param_states = lambda *args: unflatten(*args[:-1], cpu_offload=False)


def _run_old_fsdp2_on_cpu():
    """In torch 2.6, CPU streams have no events, gloo cannot average, and a gather counts as a change to the weights."""
    import torch
    import torch.distributed as dist

    def average_by_sum(tensor, op=dist.ReduceOp.SUM, group=None, async_op=False):
        if op != dist.ReduceOp.AVG:
            return all_reduce(tensor, op, group, async_op)
        return all_reduce(tensor.div_(dist.get_world_size(group)), dist.ReduceOp.SUM, group, async_op)

    if torch.__version__.startswith("2.6."):
        torch.cpu.Stream.record_event = lambda *_: _Stream()
        torch.cpu.Stream.wait_event = lambda *_: None
        all_reduce, dist.all_reduce = dist.all_reduce, average_by_sum
        copy = torch.split_with_sizes_copy
        torch.split_with_sizes_copy = lambda *args, dim, out: copy(*args, dim=dim, out=[t.data for t in out])


@functools.cache
def gather_float8_as_bytes():
    """Gloo knows no float8."""
    import torch
    import torch.distributed as dist

    name = "all_gather_single" if hasattr(dist, "all_gather_single") else "all_gather_into_tensor"
    gather = getattr(dist, name)

    def as_bytes(*args, **kwargs):
        def plain(value):
            return value.view(torch.uint8) if isinstance(value, torch.Tensor) and value.itemsize == 1 else value

        return gather(*map(plain, args), **{key: plain(value) for key, value in kwargs.items()})

    setattr(dist, name, as_bytes)


def _adapt_lightning():
    import torch
    from lightning_utilities.core.rank_zero import rank_zero_only
    from torch.distributed.fsdp import FullyShardedDataParallel

    rank_zero_only.rank = int(os.environ["RANK"])  # it was read at import, before the fork
    _force(FullyShardedDataParallel, "__init__", device_id=torch.device("cpu"))
    for module, name in _CONNECTORS.items():
        if module in sys.modules:
            _allow_fsdp_on_cpu(getattr(sys.modules[module], name))


def _allow_fsdp_on_cpu(connector):
    check = connector._check_strategy_and_fallback

    def check_as_gpu(self):
        self._accelerator_flag = "cuda"
        check(self)
        self._accelerator_flag = "cpu"

    connector._check_strategy_and_fallback = check_as_gpu
    _force(connector, "__init__", accelerator="cpu")


def _adapt_accelerate():
    import torch
    import torch.distributed as dist
    from accelerate import DistributedType, PartialState
    from accelerate.utils import dataclasses as plugins
    from torch.distributed.fsdp import _init_utils

    os.environ.update(ACCELERATE_TORCH_DEVICE="cpu", ACCELERATE_BYPASS_DEVICE_MAP="true")
    PartialState._prepare_backend = lambda *args, **kwargs: ("gloo", DistributedType.MULTI_GPU)
    # "cpu:0" is still the CPU, but gets past a check that refuses plain "cpu".
    plugins.get_torch_accelerator_backend = lambda *args, **kwargs: ("cpu:0", torch.cpu)
    _init_utils._check_module_states_for_sync_module_states = lambda states: None
    _force(dist, "barrier", device_ids=None)


class _Stream:
    def __getattr__(self, name):
        return lambda *args: None

    def __eq__(self, other):
        return True  # fairscale asserts which stream is current


def _adapt_fairscale():
    """CUDA streams do nothing and reduce-scatter is made of all-reduce; the rest is fairscale's own code."""
    import torch
    import torch.distributed as dist
    from fairscale.nn.data_parallel import fully_sharded_data_parallel as fsdp

    def reduce_scatter(output, inputs, group=None, **_):
        total = torch.cat([chunk.flatten() for chunk in inputs])
        dist.all_reduce(total, group=group)
        output.copy_(total.chunk(len(inputs))[dist.get_rank(group)])

    def share_streams(self):
        self._streams = collections.defaultdict(_Stream, all_gather=_Stream())
        streams, self._streams = self._streams, collections.defaultdict(_Stream)
        setup_streams(self)
        self._streams = streams

    setup_streams, init = fsdp.FullyShardedDataParallel._setup_streams, dist.init_process_group
    torch.cuda.current_stream = lambda *_: _Stream()
    torch.cuda.stream = lambda _: contextlib.nullcontext()
    torch.cuda.set_device = torch.cuda.synchronize = torch.Tensor.record_stream = lambda *_: None
    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_: self
    fsdp._get_default_cuda_device = lambda _: torch.device("cpu")
    fsdp.validate_process_group = lambda *_: None
    fsdp.enable_nccl_base_collectives = False
    sys.modules["fairscale.internal.reduce_scatter_bucketer"].enable_nccl_base_collectives = False
    fsdp.FullyShardedDataParallel._setup_streams = share_streams
    dist.reduce_scatter = reduce_scatter
    dist.init_process_group = lambda *_, **__: init("gloo")
