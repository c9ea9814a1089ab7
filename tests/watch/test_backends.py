"""However the job names its backends, `watch()` reads them as torch does.

No NCCL runs here. A second gloo backend takes its place in the group, which torch then counts as it would NCCL.
"""

import textwrap

WITH_DEVICE_BACKEND = """
import functools, logging, threading
from torch.distributed import distributed_c10d as c10d

dist.init_process_group()
group, kind = dist.group.WORLD, dist.ProcessGroup.BackendType.NCCL
device_backend = dist.ProcessGroupGloo(dist.PrefixStore("device", c10d._get_default_store()), rank, 2)
group._register_backend(torch.device("cuda"), kind, device_backend)
group._set_default_backend(kind)
c10d._world.pg_backend_config[group] = "cpu:gloo,cuda:nccl"
device_backend.allreduce([torch.ones(1)]).wait()
"""


def test_a_wait_for_objects_is_no_deadlock_while_the_sender_is_in_a_long_backward(script):
    body = """
        watch(mode="raise")
        if rank == 0:
            weight = torch.ones(1, requires_grad=True)
            # The hook has no Python frame, so the rank is seen inside autograd, as it is in a long kernel.
            weight.register_hook(functools.partial(next, map(time.sleep, [4])))
            weight.sum().backward()
        dist.broadcast_object_list([rank], src=0)
    """
    ran = script(WITH_DEVICE_BACKEND + textwrap.dedent(body))
    assert ran.quiet, ran


def test_a_wait_that_keeps_the_processor_busy_is_seen_when_no_backend_was_named(script):
    body = """
        logging.getLogger("fsdplint").addFilter(lambda record: open("told", "w").close() or True)
        watch(timeout=1)

        def spin():
            while not os.path.exists("told"):
                pass

        if rank == 0:
            threading.Thread(target=spin).start()
        while rank == 1 and not os.path.exists("told"):
            time.sleep(0.1)
        dist.all_gather([torch.ones(1), torch.ones(1)], torch.ones(1))  # here
    """
    ran = script(WITH_DEVICE_BACKEND + textwrap.dedent(body))
    assert ran.findings == [("FSDP201", ran.row())], ran
