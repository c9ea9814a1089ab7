why: The callback copies the model before it is sharded, and then averages whole weights with slices.
fails: The size of tensor a .* must match the size of tensor b
family: lightning
