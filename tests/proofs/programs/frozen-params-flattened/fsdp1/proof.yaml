why: One flat parameter cannot be partly frozen.
fails: Must flatten tensors with uniform `requires_grad`
fix: safe
