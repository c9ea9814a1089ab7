why: Below the wrapper, parameters are flat slices. Going through it under the guard would hang.
fails: size mismatch
fix: unsafe
