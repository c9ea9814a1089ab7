why: An FSDP2 model takes only DTensors through `load_state_dict`.
fails: got mixed torch.Tensor and DTensor
fix: unsafe
