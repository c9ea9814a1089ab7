import torch

torch.save({"torch": torch.__version__}, "last.pt")  #-
#+ torch.save({"torch": str(torch.__version__)}, "last.pt")
assert torch.load("last.pt")["torch"].startswith("2.")
