import argparse

import torch

from tiny import build_model

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
args = parser.parse_args()
torch.save({"model": build_model().state_dict(), "args": args}, "last.pt")  #-
#+ torch.save({"model": build_model().state_dict(), "args": vars(args)}, "last.pt")

checkpoint = torch.load("last.pt")
assert checkpoint["args"].lr == 0.01  #-
#+ assert checkpoint["args"]["lr"] == 0.01
