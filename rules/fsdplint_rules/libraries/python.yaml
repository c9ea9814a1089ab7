# The standard library, and small libraries that training code leans on.
# A key `a.b c d` stands for `a.b`, `a.c` and `a.d`.
packages: [builtins, abc, argparse, collections, contextlib, copy, dataclasses, datetime, enum, functools, gc, glob,
  inspect, itertools, json, logging, math, numpy, operator, os, pathlib, pprint, random, re, shutil, statistics, sys,
  time, tqdm, typing, warnings, yaml]
aliases:
  posixpath: os.path
  typing_extensions: typing
  pathlib.PosixPath: pathlib.Path
  pathlib.PurePath: pathlib.Path
  dill: pickle
  cloudpickle: pickle
  tqdm.auto: tqdm
environment:
  RANK: global
  SLURM_PROCID: global
  OMPI_COMM_WORLD_RANK: global
  PMI_RANK: global
  LOCAL_RANK: local
  SLURM_LOCALID: local
  OMPI_COMM_WORLD_LOCAL_RANK: local
  NODE_RANK: node
  GROUP_RANK: node
  SLURM_NODEID: node
  WORLD_SIZE: size
  SLURM_NTASKS: size
  OMPI_COMM_WORLD_SIZE: size
# What a value from outside the analysed code is taken to be, by its name. Findings that rest on this are warnings.
guesses:
  rank: global
  global_rank: global
  world_rank: global
  get_rank: global
  get_global_rank: global
  local_rank: local
  get_local_rank: local
  is_master: first
  is_main: first
  is_rank0: first
  is_rank_0: first
  is_rank_zero: first
  master_process: first
  world_size: size
  get_world_size: size
names:
  builtins.isinstance hasattr getattr setattr super bool int str type callable vars exec: {effect: builtin}
  builtins.dict list tuple set frozenset sorted reversed iter next enumerate zip map len any all range max min: {effect: builtin}
  builtins.exit quit: {effect: exit}
  builtins.open: {effect: open}
  sys.exit: {effect: exit}
  typing.TYPE_CHECKING: {effect: constant, value: true, attribute: true}
  typing.cast: {effect: same, args: {value: 1}}
  tqdm.tqdm: {effect: progress}
  dataclasses.asdict: {effect: builtin}
  dataclasses.replace: {effect: replace}
  itertools.chain count: {effect: builtin}
  builtins.filter: {effect: same, args: {value: 1}}
  collections.OrderedDict: {effect: builtin}
  collections.defaultdict: {effect: new, data: true, foreign: true}
  collections.deque: {effect: builtin}
  functools.partial: {effect: partial}
  copy.copy: {effect: copy}
  copy.deepcopy: {effect: copy, deep: true}
  contextlib.ExitStack: {effect: exit_stack}
  contextlib.suppress: {effect: tolerate}
  filelock.FileLock SoftFileLock: {effect: tolerate, versions: optional}
  threading.Thread: {effect: spawn, background: true, args: {function: target, args: args}}
  concurrent.futures.ThreadPoolExecutor: {effect: new}
  concurrent.futures.ThreadPoolExecutor.submit: {effect: submit}

  argparse.ArgumentParser: {effect: new}
  argparse.ArgumentParser.add_argument: {effect: option}
  argparse.ArgumentParser.add_argument_group add_mutually_exclusive_group: {effect: same, args: {value: self}}
  argparse.ArgumentParser.parse_args: {effect: options}
  argparse.ArgumentParser.parse_known_args: {effect: options, rest: true}
  importlib.import_module: {effect: import_module}
  argparse.Namespace: {effect: new, data: true, foreign: true, fields: true}
  types.SimpleNamespace: {effect: new, foreign: true, fields: true}
  omegaconf.DictConfig: {effect: new, data: true, foreign: true, versions: optional}
  numpy.ndarray float32 float64 int32 int64: {effect: new, foreign: true}
  numpy.array asarray zeros ones arange: {effect: part, kind: numpy.ndarray}
  numpy.mean median std: {effect: part, kind: numpy.float64}

  os.getenv: {effect: environment}
  os.environ.get: {effect: environment}
  time.time time_ns monotonic perf_counter: {effect: unstable, source: clock}
  time.localtime gmtime ctime: {effect: unstable, source: clock, args: {moment: 0}}
  time.strftime: {effect: unstable, source: clock, args: {moment: 1}}
  datetime.datetime.now utcnow today: {effect: unstable, source: clock}
  # Each process has its own, though with one seed they may agree.
  random.rand* choice* uniform sample gauss: {effect: unstable, source: process}
  numpy.random.rand* choice uniform normal permutation: {effect: unstable, source: process}
  torch.rand*: {effect: unstable, source: process}
  torch.cuda.*memory_* mem_get_info: {effect: unstable, source: process}
  uuid.uuid1 uuid4: {effect: unstable, source: random}
  secrets.token_hex token_urlsafe: {effect: unstable, source: random}
  os.getpid urandom: {effect: unstable, source: random}
  tempfile.mkdtemp mkstemp mktemp TemporaryDirectory NamedTemporaryFile: {effect: unstable, source: random}
