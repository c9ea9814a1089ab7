import pytest

from fsdplint_rules.intents import (
    AddEntry,
    AssignBack,
    BuildOnce,
    DropEntry,
    Enclose,
    FirstOf,
    Insert,
    MoveAfter,
    MoveBefore,
    Reimport,
    Replace,
    Resupply,
    SetKeyword,
    SetUpApart,
    SetUpTogether,
    Unrecord,
)
from tests.fixing.sources import expect

DCP = "torch.distributed.checkpoint.state_dict"


def wrap(text, template, *steps):
    return lambda s: Replace(s.part(text), template, (s.part(text, *steps),))


def calling(name):
    return wrap("x", "{{" + name + "}}({0})")


def keyword(s):
    return SetKeyword(s.site("f(..."), "flag", "True")


def restore(source):
    return lambda s: Insert(s.site("opt.load(..."), "{0}.load()", (s.part(source, "target"),))


def move(moved="Adam(...", anchor="FSDP(...", **options):
    return lambda s: MoveAfter(s.site(moved), s.site(anchor), **options)


def unrecord(s):
    return Unrecord(s.site("self.save_hyperparameters(..."), ("net",))


def in_init(*lines):
    heading = "  class Task:\n      def __init__(self, net, lr):\n"
    return heading + "\n".join(f"{line[:2]}        {line[2:]}" for line in lines)


SAFE = {
    "replace after non-ASCII text": (
        "- f('größe', model)\n+ f('größe', model.state_dict())",
        wrap("model", "{0}.state_dict()"),
    ),
    "a dict that is made for the save": (
        "- state = {'a': [x]}\n+ state = {'a': [x.state_dict()]}\n  state['b'] = 1\n  torch.save(state)",
        wrap("x", "{0}.state_dict()", "for:save"),
    ),
    "a loose part gets brackets": ("- f(a or b)\n+ f((a or b).state_dict())", wrap("a or b", "{0}.state_dict()")),
    "so does a loose result": ("- x.y\n+ (x or z).y", wrap("x", "{0} or z")),
    "the file's quotes": ("- f('a', x)\n+ f('a', x['key'])", wrap("x", '{0}["key"]')),
    "steps": (
        "- clip(model.parameters(), 1.0, norm_type=2)\n+ model.clip(1.0, norm_type=2)",
        lambda s: Replace(
            s.part("clip(..."),
            "{0}.clip({1})",
            (
                s.part("clip(...", "0:parameters", "call:parameters", "only:", "receiver"),
                s.part("clip(...", "rest:parameters"),
            ),
        ),
    ),
    "no arguments, no comma": (
        "- p = policy()\n+ p = partial(policy)",
        wrap("policy()", "partial(policy, {0})", "arguments"),
    ),
    "arguments on their own lines": (
        "- p = policy(\n+ p = partial(policy,\n      size=5,  # small\n  )",
        wrap("policy(...", "partial(policy, {0})", "arguments"),
    ),
    "a comment outlives its code": (
        "  if a:\n-     f(x,  # why\n-       y)\n+     # why\n+     g()",
        lambda s: Replace(s.part("f(..."), "g()"),
    ),
    "del": (
        "- del state['a']['b']\n+ state['a'].pop('b', None)",
        lambda s: Replace(
            s.part("state['a']['b']", "del", "statement"),
            "{0}.pop({1}, None)",
            (s.part("state['a']['b']", "receiver"), s.part("state['a']['b']", "index")),
        ),
    ),
    "the value of a name": (
        "  inner = unwrap(model)\n- f(inner.state_dict())\n+ f(whole(model))",
        wrap("inner.state_dict()", "whole({0})", "receiver", "value", "call:unwrap", "0:model"),
    ),
    "edits inside an edit": (
        "- load({'a': a, 'b': b})\n+ b.restore(load({'a': a}))",
        lambda s: (DropEntry(s.site("b")), wrap("load(...", "b.restore({0})", "alone")(s)),
    ),
    "a fresh variable": (
        "  rest = 1\n- load()\n+ rest_2 = load()\n+ use(rest_2)",
        lambda s: (wrap("load()", "{{new:rest}} = {0}")(s), Insert(s.site("load()"), "use({{new:rest}})")),
    ),
    "the first way that fits": (
        "- f(x)\n+ f(x.b)",
        lambda s: FirstOf(((wrap("x", "{0}.a", "callee")(s),), (wrap("x", "{0}.b")(s),))),
    ),
    "an alias is used": (
        "  import torch.distributed as d\n- f(x)\n+ f(d.get_rank(x))",
        calling("torch.distributed.get_rank"),
    ),
    "a standard import goes in order": (
        "  '''Train.'''\n  import argparse\n+ import copy\n  import os\n- f(x)\n+ f(copy.deepcopy(x))",
        calling("copy.deepcopy"),
    ),
    "and above other packages": (
        "+ import copy\n+ \n  import torch\n- f(x)\n+ f(copy.deepcopy(x))",
        calling("copy.deepcopy"),
    ),
    "a taken name is left alone": (
        "- from copy import copy\n+ from copy import copy, deepcopy\n- f(x)\n+ f(deepcopy(x))",
        calling("copy.deepcopy"),
    ),
    "a submodule that its package does not load": (
        f"  import torch\n+ from {DCP} import get_keys\n  import yaml\n- f(x)\n+ f(get_keys(x))",
        calling(f"{DCP}.get_keys"),
    ),
    "an import is extended": (
        f"  from {DCP} import (\n      get_keys,\n+     set_keys,\n  )\n- f(x)\n+ f(set_keys(x))",
        calling(f"{DCP}.set_keys"),
    ),
    "a lazy import stays lazy": (
        f"  def g():\n      import torch\n+     from {DCP} import get_keys\n-     f(x)\n+     f(get_keys(x))",
        calling(f"{DCP}.get_keys"),
    ),
    "a first keyword": ("- f()\n+ f(flag=True)", keyword),
    "a keyword that is there": ("- f(flag = False)\n+ f(flag = True)", keyword),
    "a keyword on its own line": ("  f(\n      a,\n-     b  # last\n+     b,  # last\n+     flag=True,\n  )", keyword),
    "a keyword on a shared line": ("  f(\n-     a, b,\n+     a, b, flag=True,\n  )", keyword),
    "drop two entries": (
        "- f({1: a, 2: b, 3: c})\n+ f({1: a})",
        lambda s: (DropEntry(s.site("b")), DropEntry(s.site("c"))),
    ),
    "add an entry": (
        "  state = {\n      'a': a.state_dict(),\n+     'b': b,\n      'c': c,\n  }",
        lambda s: AddEntry(s.site("a"), "b", "b"),
    ),
    "add to a dict call": ("- dict(a=a)\n+ dict(a=a, b=b)", lambda s: AddEntry(s.site("a"), "b", "b")),
    "insert after a whole if": (
        "  if rank == 0:\n      write()\n  elif b:\n      pass\n+ wait()",
        lambda s: Insert(s.site("rank == 0"), "wait()"),
    ),
    "insert several lines": (
        "  def f():\n+     if a:\n+         b()\n      # last\n      save()",
        lambda s: Insert(s.site("save()"), "if a:\n    b()", before=True),
    ),
    "a name that a framework wrapped since": (
        "  s = Step(opt)\n  opt, s = accelerator.prepare(opt, s)\n  opt.load()\n+ s.load()",
        restore("Step(opt)"),
    ),
    "an attribute from another method": (
        "  class T:\n      def a(self):\n          self.s = Step(opt)\n"
        "      def b(self):\n          opt.load()\n+         self.s.load()",
        restore("Step(opt)"),
    ),
    "a result of the call that made the optimizer": (
        "  def make():\n      s = Step(o)\n      return o, s\n"
        "  opt, first = make()\n  other, second = make()\n  opt.load()\n+ first.load()",
        restore("Step(o)"),
    ),
    "an argument under its parameter's name": (
        "  def resume(schedule):\n      opt.load()\n+     schedule.load()\n"
        "  def main():\n      s = Step(o)\n      resume(s)",
        restore("Step(o)"),
    ),
    "enclose": (
        "  for m in models:\n-     # done\n-     weights.pop()\n"
        "+     if weights:\n+         # done\n+         weights.pop()",
        lambda s: Enclose(s.site("weights.pop()"), "if {0}:", (s.part("weights.pop()", "receiver"),)),
    ),
    "a new rank test leaves a gather outside": (
        """
          def f():
        -     save({"model": model.state_dict()}, os.path.join(a, b))  # last
        +     saved = {"model": model.state_dict()}
        +     if rank == 0:
        +         save(saved, os.path.join(a, b))  # last
        """,
        lambda s: Enclose(s.site("save(..."), "if rank == 0:"),
    ),
    "assign back": (
        "  opt = torch.optim.SGD(p)\n- x.prepare(self.model, opt)\n+ self.model, opt = x.prepare(self.model, opt)",
        lambda s: AssignBack(s.site("x.prepare(...")),
    ),
    "build once": (
        in_init("  self.net = None") + "\n      def configure_model(self):\n"
        "+         if self.net is not None:\n+             return\n          self.net = Net()",
        lambda s: BuildOnce(s.site("Net()")),
    ),
    "reimport": (
        "- from pytorch_lightning.strategies import FSDPStrategy\n"
        "+ from lightning.pytorch.strategies import FSDPStrategy",
        lambda s: Reimport(s.site("from ..."), "pytorch_lightning", "lightning.pytorch"),
    ),
    "move below a conditional wrap": (
        """
          from torch.optim import Adam
          def main(model):
        -     # decoupled decay
        -     opt = Adam(model.parameters())
              model = model.to(device)
              if sharded:
                  model = FSDP(model)
        +     # decoupled decay
        +     opt = Adam(model.parameters())
        """,
        move(flattens=True),
    ),
    "move below the last of several shardings": (
        """
          from torch.distributed.fsdp import fully_shard
        - opt = Adam(model.parameters())
          for layer in model.layers:
              fully_shard(layer)
          fully_shard(model)
        + opt = Adam(model.parameters())
          train()
        """,
        move(anchor="fully_shard(layer)"),
    ),
    "move with its test": (
        "- if resume:\n-     x.load_state(resume)\n  model = x.prepare(model)\n"
        "+ if resume:\n+     x.load_state(resume)",
        move("x.load_state(resume)", "x.prepare(model)"),
    ),
    "move above a conditional restore": (
        "+ s = Step(opt)\n  if resume:\n      opt.load(state)\n- s = Step(opt)",
        lambda s: MoveBefore(s.site("Step(opt)"), s.site("opt.load(state)")),
    ),
    "set up apart": (
        """
          from torch.optim import Adam
        - opt = Adam(model.parameters())
        - model, opt, data = x.prepare(model, opt, data)  # shards
        + model = x.prepare(model)  # shards
        + opt = Adam(model.parameters())
        + opt, data = x.prepare(opt, data)
        """,
        lambda s: SetUpApart(s.site("Adam(..."), s.site("x.prepare(..."), "prepare", flattens=True),
    ),
    "set up an inline optimizer apart": (
        "- model, opt = x.setup(model, Adam(model.parameters()))\n"
        "+ model = x.setup(model)\n+ opt = x.setup_optimizers(Adam(model.parameters()))",
        lambda s: SetUpApart(s.site("Adam(..."), s.site("x.setup(..."), "setup_optimizers"),
    ),
    "set up together": (
        "- model = x.prepare(model)\n  opt = Adam(model.parameters())\n"
        "- opt = x.prepare(opt)\n+ model, opt = x.prepare(model, opt)",
        lambda s: SetUpTogether(s.site("x.prepare(model)"), s.site("x.prepare(opt)")),
    ),
}

UNSAFE = {
    "a collective that the rule did not declare": ("- f(x)\n+ f(gather(x))", wrap("x", "gather({0})")),
    "a call that is made twice": (
        "+ check(next_path())\n  save(next_path())",
        lambda s: Insert(s.site("save(..."), "check({0})", (s.part("next_path()"),), before=True),
    ),
    "unrecord": (in_init("- self.save_hyperparameters()", '+ self.save_hyperparameters(ignore=["net"])'), unrecord),
    "unrecord one more": (
        in_init("- self.save_hyperparameters(ignore='lr')", "+ self.save_hyperparameters(ignore=['lr', 'net'])"),
        unrecord,
    ),
    "unrecord a listed one": (
        in_init("- self.save_hyperparameters('net', 'lr')", "+ self.save_hyperparameters('lr')"),
        unrecord,
    ),
    "a load gets a new object, made like the first": (
        in_init("  self.save_hyperparameters()") + "\n  body = make(8)\n  fit(Task(body, 1))\n"
        "- Task.load_from_checkpoint(path)\n+ Task.load_from_checkpoint(path, net=make(8))",
        lambda s: Resupply(s.site("Task.load_from_checkpoint(..."), s.site("self.save_hyperparameters()"), "net"),
    ),
    "unrecord the only one": (in_init("- self.save_hyperparameters('net')", "+ pass"), unrecord),
    "the parameter list and the scheduler move too": (
        """
        - params = [p for p in model.parameters() if p.requires_grad]
          lr = 0.1
        - opt = Adam(params, lr)
        - schedule = Step(opt)
          model = FSDP(model)
        + params = [p for p in model.parameters() if p.requires_grad]
        + opt = Adam(params, lr)
        + schedule = Step(opt)
        """,
        move(flattens=True),
    ),
    "reads of a hyperparameter follow it": (
        in_init(
            "- self.save_hyperparameters()",
            "- self.body = self.hparams.net",
            '+ self.save_hyperparameters(ignore=["net"])',
            "+ self.body = net",
        )
        + "\n      def forward(self):\n-         self.hparams.net()\n+         self.body()",
        unrecord,
    ),
    "a module that is imported whole": (
        "- import pytorch_lightning\n+ import lightning.pytorch as pytorch_lightning",
        lambda s: Reimport(s.site("import ..."), "pytorch_lightning", "lightning.pytorch"),
    ),
}

REFUSED = {
    "an argument that would be lost": ("y = f(a, b)", wrap("f(...", "g({0})", "0:")),
    "a name that was asked for its type": (
        "if not hasattr(x, 'state_dict'):\n    f(x)",
        lambda s: Replace(s.part("x", index=1), "{0}.state_dict()", (s.part("x", index=1),)),
    ),
    "a dict that other code gets": ("state = {'a': x}\nfit(state)\nsave(state)", wrap("x", "y", "for:save")),
    "a dict made before a loop": ("state = {'a': x}\nfor _ in y:\n    save(state)", wrap("x", "y", "for:save")),
    "a helper that saves many things": (
        "def write(path, x):\n    torch.save(x, path)\nwrite(a, model)\nwrite(b, x=config)",
        lambda s: Replace(s.part("x", index=1), "{0}.state_dict()", (s.part("x", "for:save", index=1),)),
    ),
    "a dict that an object keeps": ("Manager({'a': x})", wrap("x", "y", "for:save")),
    "a step that does not fit": ("f(x)", wrap("x", "{0}", "receiver")),
    "an argument behind a star": ("y = f(*a, x)", wrap("f(...", "{0}", "1:obj")),
    "an unused part that is missing": ("f(x)", wrap("x", "y", "alone")),
    "a result that does not parse": ("f(x)", wrap("x", "{0} +")),
    "quotes inside an f-string": ('f"{x}"', wrap("x", '{0}["a"]')),
    "edits that overlap": ("y = f(x)", lambda s: (wrap("f(x)", "a")(s), wrap("x", "b")(s))),
    "a keyword that may be there": ("f(**options)", keyword),
    "an entry that is there": ("f({'a': a, 'b': c})", lambda s: AddEntry(s.site("a"), "b", "b")),
    "a name that is bound later": ("opt.load()\ns = Step(opt)", restore("Step(opt)")),
    "a name that is bound on one path": ("if a:\n    s = Step(opt)\nopt.load()", restore("Step(opt)")),
    "a name that was bound again": ("s = Step(opt)\ns = 3\nopt.load()", restore("Step(opt)")),
    "another function's name": ("def a():\n    s = Step(opt)\ndef b(s):\n    opt.load()", restore("Step(opt)")),
    "a target that holds nothing yet": (
        "opt = None\nopt = state['opt']",
        lambda s: Replace(s.part("state['opt']", "statement"), "{0}.load()", (s.part("state['opt']", "target"),)),
    ),
    "a target that holds the checkpoint": (
        "state = read(path)\nstate = state['opt']",
        lambda s: Replace(s.part("state['opt']", "statement"), "{0}.load()", (s.part("state['opt']", "target"),)),
    ),
    "insert after a return": ("def f():\n    return save()", lambda s: Insert(s.site("save()"), "wait()")),
    "insert into a one-line block": ("if a: save()", lambda s: Insert(s.site("save()"), "wait()")),
    "enclose an assignment": ("a = weights.pop()", lambda s: Enclose(s.site("weights.pop()"), "if weights:")),
    "assign to an outer variable": ("def f():\n    x.prepare(model)", lambda s: AssignBack(s.site("x.prepare(..."))),
    "build once with no marker": (
        "class T:\n    def __init__(self):\n        pass\n    def configure_model(self):\n        self.net = Net()",
        lambda s: BuildOnce(s.site("Net()")),
    ),
    "unrecord what only the record keeps": (
        in_init("  self.save_hyperparameters()") + "\n      def forward(self):\n          self.hparams.net()",
        unrecord,
    ),
    "move groups made by name": ("opt = Adam(groups(m.named_parameters()))\nm = FSDP(m)", move(flattens=True)),
    "move one layer's parameters": ("opt = Adam(m.head.parameters())\nm = FSDP(m)", move(flattens=True)),
    "move past training": ("opt = Adam(m.parameters())\nopt.step()\nm = FSDP(m)", move()),
    "move past a method": ("self.opt = Adam(m.parameters())\nself.warm_up()\nm = FSDP(m)", move()),
    "move past a new setting": ("opt = Adam(m.parameters(), lr)\nlr = 2\nm = FSDP(m)", move()),
    "move past a return": ("def f(m):\n    opt = Adam(m.parameters())\n    if a:\n        return\n    FSDP(m)", move()),
    "move to another function": ("def a():\n    opt = Adam(m.parameters())\ndef b():\n    FSDP(m)", move()),
    "move above what it reads": (
        "opt.load(state)\nstart = state['step']\ns = Step(opt, start)",
        lambda s: MoveBefore(s.site("Step(..."), s.site("opt.load(state)")),
    ),
    "set up together past a forward": (
        "model = x.prepare(model)\nmodel(batch)\nopt = x.prepare(opt)",
        lambda s: SetUpTogether(s.site("x.prepare(model)"), s.site("x.prepare(opt)")),
    ),
}


@pytest.mark.parametrize("name", SAFE)
def test_safe(name):
    expect(*SAFE[name])


@pytest.mark.parametrize("name", UNSAFE)
def test_unsafe(name):
    expect(*UNSAFE[name], safe=False)


@pytest.mark.parametrize("name", REFUSED)
def test_no_fix(name):
    expect(*REFUSED[name])
