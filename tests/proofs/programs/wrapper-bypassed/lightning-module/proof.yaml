why: A LightningModule lies inside the Trainer's wrapper, so its own state dict holds slices.
fails: size mismatch
family: lightning
