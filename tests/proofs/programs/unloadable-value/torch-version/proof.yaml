why: Torch's version looks like a string, but has a class of its own.
fails: Unsupported global. GLOBAL torch.torch_version.TorchVersion
fix: safe
ranks: 1
