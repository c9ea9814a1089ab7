why: Under ZeRO-3, `save_16bit_model` writes nothing unless the config lets it gather.
fails: No such file or directory. 'final/model.bin'
family: deepspeed
pinned: deepspeed
