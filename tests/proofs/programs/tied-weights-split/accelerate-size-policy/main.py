from accelerate import Accelerator
from transformers import LlamaConfig, LlamaForCausalLM

from tiny_llama import TOKENS

accelerator = Accelerator()
config = LlamaConfig(
    vocab_size=64, hidden_size=16, intermediate_size=32, num_attention_heads=2, num_hidden_layers=1,
    tie_word_embeddings=True,  #!
)
model = accelerator.prepare(LlamaForCausalLM(config))  #!
model(TOKENS, labels=TOKENS).loss.backward()
