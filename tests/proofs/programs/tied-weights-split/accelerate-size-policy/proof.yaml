why: The size policy gives the embedding a unit of its own, so the head sees a flat slice.
fails: size mismatch
family: accelerate
config: accelerate.yaml
