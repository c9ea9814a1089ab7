import inspect

import torch.distributed as dist

from fsdplint_runtime.watch import c10d


def test_the_models_put_each_group_where_the_installed_torch_has_it():
    groups = {name: row.args["group"] for name, row in c10d.COLLECTIVES.items() if "group" in row.args}
    assert {"barrier", "all_reduce"} <= groups.keys()
    for name, group in groups.items():
        assert list(inspect.signature(getattr(dist, name)).parameters)[group.position] == group.keywords[0], name
