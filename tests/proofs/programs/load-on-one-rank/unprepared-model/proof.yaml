why: With RAM-efficient loading only rank 0 reads weights, and nothing sends the teacher's to the others.
fails: the teacher has no weights on this rank
family: accelerate
config: accelerate.yaml
pinned: transformers-4
