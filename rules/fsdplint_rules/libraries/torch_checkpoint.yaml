# Distributed checkpoints.
hints: [distributed, dist, FSDP, FullyShardedDataParallel, parallel, fully_shard, full_tensor, torchdata]
aliases:
  torch.distributed.checkpoint.hf_storage: torch.distributed.checkpoint
names:
  torch.distributed.checkpoint.save:
    {effect: save_sharded, args: &save {payload: "0:state_dict", path: checkpoint_id, writer: storage_writer, group: process_group, alone: no_dist}}
  torch.distributed.checkpoint.async_save: {effect: save_sharded, background: true, args: *save}
  torch.distributed.checkpoint.save_state_dict:
    {effect: save_sharded, args: {payload: "0:state_dict", path: "", writer: "1:storage_writer", group: "2:process_group", alone: "4:no_dist"}}
  torch.distributed.checkpoint.load:
    {effect: load_sharded, args: {payload: "0:state_dict", path: checkpoint_id, writer: storage_reader, group: process_group, alone: no_dist}}
  torch.distributed.checkpoint.load_state_dict:
    {effect: load_sharded, args: {payload: "0:state_dict", path: "", writer: "1:storage_reader", group: "2:process_group", alone: "4:no_dist"}}
  torch.distributed.checkpoint.FileSystemWriter FileSystemReader: {effect: storage}
  torch.distributed.checkpoint.HuggingFaceStorageWriter HuggingFaceStorageReader: {effect: storage}
