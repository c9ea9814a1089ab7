why: Nothing averages the gradients of an ignored layer, so each rank learns its own.
fails: the ranks have drifted apart
