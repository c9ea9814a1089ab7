import shutil


def drop_checkpoint(step):
    shutil.rmtree(f"step{step}")  #!
