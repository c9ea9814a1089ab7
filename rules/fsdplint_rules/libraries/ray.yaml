hints: [ray]
names:
  ray.remote: {effect: remote}
  ray.train.torch.TorchTrainer:
    effect: spawn
    first: nothing
    starts_group: true
    args: {function: "0:train_loop_per_worker", config: train_loop_config, processes: scaling_config}
  ray.train.ScalingConfig: {effect: new, fields: true}
  ray.train.get_context: {effect: part, kind: ray.train.TrainContext}
  ray.train.TrainContext.get_world_rank: {effect: rank}
  ray.train.TrainContext.get_local_rank: {effect: rank, scope: local}
  ray.train.TrainContext.get_node_rank: {effect: rank, scope: node}
  ray.train.TrainContext.get_world_size: {effect: world_size}
  ray.air.session.get_world_rank: {effect: rank}
  ray.air.session.get_local_rank: {effect: rank, scope: local}
  ray.air.session.get_world_size: {effect: world_size}
  ray.train.report: {effect: collective, op: report, keeps: true}
  ray.train.collective.barrier: {effect: collective, op: barrier}
  ray.train.collective.broadcast_from_rank_zero: {effect: collective, op: broadcast}
