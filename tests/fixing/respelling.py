"""Rewrites a program so that it does the same in another spelling."""

import ast

# By the last name of what is called, its leading parameters. A receiver tells those of one name apart.
_SIGNATURES = {
    "torch.save": "obj f",
    "accelerator.save": "obj f",
    "torch.load": "f",
    "dcp.save": "state_dict",
    "dcp.load": "state_dict",
    "fabric.save": "path state",
    "fabric.load": "path state",
    "async_save": "state_dict",
    "load_state_dict": "state_dict",
    "clip_grad_norm_": "parameters max_norm",
    "get_model_state_dict": "model",
    "unwrap_model": "model",
    "save_pretrained": "save_directory",
    "save_model": "output_dir",
    "save_state": "output_dir",
    "load_state": "input_dir",
    "save_checkpoint": "filepath",
    "load_from_checkpoint": "checkpoint_path",
    "summon_full_params": "module",
    "generate": "inputs",
    "test": "model dataloaders",
    "fit": "model train_dataloaders",
    **dict.fromkeys(("FSDP", "DDP", "fully_shard", "setup_module"), "module"),
    **dict.fromkeys(("AdamW", "SGD"), "params"),
    **dict.fromkeys(("StepLR", "LinearLR", "CosineAnnealingLR", "CyclicLR"), "optimizer"),
    "LambdaLR": "optimizer lr_lambda",
    **dict.fromkeys(("prepare", "setup", "setup_optimizers", "Trainer", "TrainingArguments"), ""),
    **dict.fromkeys(("size_based_auto_wrap_policy", "FSDPStrategy"), ""),
}


def under_the_clock(code, rows):
    """The simple statements on these rows go under a test that each rank decides alone, and that always passes."""
    lines = code.splitlines(True)
    simple = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Expr | ast.Assign | ast.Delete))
    for node in sorted(simple, key=lambda node: -node.lineno):
        if rows.intersection(own := range(node.lineno, node.end_lineno + 1)):
            header = " " * node.col_offset + "if time.time() > 0:\n"
            lines[own.start - 1 : own.stop - 1] = [header, *("    " + lines[row - 1] for row in own)]
    return "import time\n" + "".join(lines)


def respelled(code, style):
    """`keyword` names the arguments, last first. `*` and `**` unpack them from displays."""
    tree = ast.parse(code)
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        name = ast.unparse(call.func)
        signature = _SIGNATURES.get(name, _SIGNATURES.get(name.rpartition(".")[2]))
        if signature is None:
            continue
        if style == "*":
            call.args = [ast.Starred(ast.Tuple(call.args))] if call.args else []
            continue
        if len(call.args) <= len(signature.split()):
            named = [ast.keyword(*pair) for pair in zip(signature.split(), call.args, strict=False)]
            call.args, call.keywords = [], [*named, *call.keywords][::-1]
        if style == "**" and call.keywords:
            keys = [each.arg and ast.Constant(each.arg) for each in call.keywords]
            call.keywords = [ast.keyword(None, ast.Dict(keys, [each.value for each in call.keywords]))]
    return ast.unparse(tree) + "\n"
