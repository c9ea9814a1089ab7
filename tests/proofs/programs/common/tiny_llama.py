"""A small language model and its data."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

TOKENS = torch.arange(16).reshape(2, 8)
DATASET = [{"input_ids": row, "labels": row} for row in TOKENS.repeat(2, 1)]
SIZES = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def build_llama():
    torch.manual_seed(0)
    return LlamaForCausalLM(LlamaConfig(**SIZES))
