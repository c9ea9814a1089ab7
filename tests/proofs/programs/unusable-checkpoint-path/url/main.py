import fsspec
import lightning as L

from tiny import build_model

fabric = L.Fabric(devices=2, strategy="fsdp")
fabric.launch()
model = fabric.setup(build_model())
store = fsspec.filesystem("memory")
fabric.save("memory://bucket/last", {"model": model})  #-
#+ fabric.save("last", {"model": model})
if fabric.is_global_zero:
    #+ store.put("last", "memory://bucket/last", recursive=True)
    assert store.exists("memory://bucket/last/meta.pt"), "nothing reached the bucket"
