"""After `GuardCallback`, `load_from_checkpoint` builds the same model or names the arguments that it needs."""

import argparse
import collections
import enum
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from fsdplint.runtime import CheckpointWarning

L = pytest.importorskip("lightning")
pytestmark = pytest.mark.filterwarnings("ignore")


class Pool(str, enum.Enum):
    MEAN = "mean"
    MAX = "max"


class Base(L.LightningModule):
    def training_step(self, batch, _):
        return self(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Net(Base):
    def __init__(self, activation=nn.ReLU, pool=Pool.MEAN, scale=1.0, out=None, options=None):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(nn.Linear(4, 4), activation())
        self.pool, self.scale = pool, scale * getattr(options, "boost", 1)

    def forward(self, x):
        return (self.layers(x).amax(-1) if self.pool is Pool.MAX else self.layers(x).mean(-1)) * self.scale


class Wrapping(Base):
    def __init__(self, net):
        super().__init__()
        self.save_hyperparameters()
        self.net = net

    def forward(self, x):
        return self.net(x)


class Configured(Base):
    forward = Net.forward

    def __init__(self, settings=None):
        super().__init__()
        self.save_hyperparameters(settings)
        self.layers, self.pool, self.scale = nn.Linear(4, 4), settings["pool"], 1


def trained(model, folder, *others, **options):
    from fsdplint.runtime import GuardCallback

    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    callbacks = [*others, GuardCallback()]
    trainer = L.Trainer(max_steps=2, accelerator="cpu", callbacks=callbacks, default_root_dir=folder, **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=4), **options)
    trainer.save_checkpoint(folder / "last.ckpt")
    return folder / "last.ckpt"


def assert_alike(one, other):
    assert torch.equal(one(x := torch.randn(3, 4)), other(x))


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (Net, {"activation": nn.Tanh, "pool": Pool.MAX}),
        (Net, {"options": argparse.Namespace(boost=3)}),
        (Configured, {"settings": {"pool": Pool.MAX}}),
    ],
)
def test_arguments_that_were_changed_are_asked_for(tmp_path, kind, arguments):
    file = trained(model := kind(**arguments), tmp_path)
    for options in ({}, {"weights_only": False}):
        with pytest.raises(ValueError, match=f"as they were: {', '.join(arguments)}; pass them"):
            kind.load_from_checkpoint(file, **options)
    assert_alike(kind.load_from_checkpoint(file, **arguments, _instantiator=None), model)


def test_defaults_paths_and_numpy_numbers_need_no_arguments(tmp_path):
    file = trained(model := Net(scale=np.float64(2), out=Path("runs")), tmp_path)
    assert_alike(Net.load_from_checkpoint(file), model)


def test_a_required_argument_is_simply_missing(tmp_path):
    file = trained(model := Wrapping(nn.Linear(4, 1)), tmp_path)
    with pytest.raises(TypeError, match="'net'"):
        Wrapping.load_from_checkpoint(file)
    assert_alike(Wrapping.load_from_checkpoint(file, net=nn.Linear(4, 1)), model)


class Keeping(L.Callback):
    def __init__(self, **state):
        self.kept = state

    def state_dict(self):
        return self.kept

    def load_state_dict(self, state):
        self.kept = state


def test_a_resume_hands_a_callback_the_state_that_it_gave(tmp_path):
    state = {"norms": collections.deque([1.0], maxlen=2), Pool.MAX: Pool.MEAN, "out": Path("runs")}
    state |= {"seen": collections.defaultdict(list), "best": np.float32(0.1)}
    with pytest.warns(CheckpointWarning, match="loading will need `weights_only=False`"):
        file = trained(Net(), tmp_path, Keeping(state=state))
    trained(Net(), tmp_path, resumed := Keeping(), ckpt_path=file, weights_only=False)
    assert repr(resumed.kept) == repr({"state": state})


def test_numpys_plain_numbers_in_a_callbacks_state_load_by_default(tmp_path):
    file = trained(Net(), tmp_path, Keeping(best=np.float64(0.5), counts=[np.int64(3)]))
    trained(Net(), tmp_path, resumed := Keeping(), ckpt_path=file)
    assert resumed.kept == {"best": 0.5, "counts": [3]}


def test_a_scheduler_that_only_pickle_can_save_does_not_stop_the_fit(tmp_path):
    class Scheduled(Net):
        def configure_optimizers(self):
            scheduler = torch.optim.lr_scheduler.StepLR(optimizer := super().configure_optimizers(), 1)
            scheduler.shape = assert_alike
            return [optimizer], [scheduler]

    with pytest.warns(CheckpointWarning, match=r'weights_only=False`: checkpoint\["lr_schedulers"\]'):
        trained(Scheduled(), tmp_path)
