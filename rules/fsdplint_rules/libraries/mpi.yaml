hints: [MPI]
names:
  mpi4py.MPI.COMM_WORLD.Get_rank: {effect: rank, versions: optional}
  mpi4py.MPI.COMM_WORLD.rank: {effect: rank, attribute: true, versions: optional}
  mpi4py.MPI.COMM_WORLD.Get_size: {effect: world_size, versions: optional}
  mpi4py.MPI.COMM_WORLD.size: {effect: world_size, attribute: true, versions: optional}
  mpi4py.MPI.COMM_WORLD.barrier Barrier: {effect: collective, op: barrier, versions: optional}
  mpi4py.MPI.COMM_WORLD.bcast Bcast: {effect: collective, op: broadcast, versions: optional}
  mpi4py.MPI.COMM_WORLD.allreduce Allreduce: {effect: collective, op: all_reduce, versions: optional}
  mpi4py.MPI.COMM_WORLD.allgather Allgather: {effect: collective, op: all_gather, versions: optional}
