# The library calls that a fix may trust; `purity.Kind` explains the kinds. Any other call may do anything.
# An entry `a.b c d` stands for `a.b`, `a.c` and `a.d`, and `a.*` for all of `a`. One that starts with a dot names the
# methods of Python's containers, paths and loggers, or of torch's tensors and modules, on an object of unknown class.
uniform:
  - builtins.abs all any bool dict float format getattr hasattr int isinstance len list max min range repr round set
    sorted str sum tuple vars
  - builtins.str.*
  - math.*
  - os.fspath getenv
  - os.path.abspath basename dirname join
  - pathlib.Path
  - torch.cuda.is_available
  - torch.distributed.is_available is_initialized get_world_size
  - torch.distributed.fsdp.FullStateDictConfig FullOptimStateDictConfig ShardedStateDictConfig
    ShardedOptimStateDictConfig LocalStateDictConfig
  - torch.distributed.checkpoint.state_dict.StateDictOptions
  - .endswith .format .get .items .joinpath .keys .lower .named_parameters .parameters .startswith .strip
    .unwrap_model .upper .values .with_name .with_suffix .zfill
computes:
  - builtins.enumerate zip type
  - collections.OrderedDict
  - copy.copy deepcopy
  - dataclasses.asdict
  - json.dumps
  - torch.abs all any cat isfinite isinf isnan mean ones stack sum tensor zeros
  - .all .any .bfloat16 .buffers .children .clone .contiguous .cpu .cuda .detach .double .float .half .isfinite .isinf
    .isnan .item .mean .modules .named_buffers .named_children .named_modules .norm .numel .numpy .size .std .sum .to
    .tolist
gathers:
  - torch.distributed.checkpoint.state_dict.get_model_state_dict get_optimizer_state_dict get_state_dict
  - .full_optim_state_dict .get_state_dict .lightning_module_state_dict .optim_state_dict .sharded_optim_state_dict
    .state_dict
mode:
  - torch.no_grad inference_mode autocast
  - torch.amp.autocast
  - torch.cuda.amp.autocast
  - .autocast .state_dict_type
logs:
  - builtins.print
  - accelerate.Accelerator.log
  - lightning.fabric.Fabric.log log_dict
  - lightning.fabric.utilities.rank_zero_info rank_zero_warn
  - logging.debug error info warning
  - logging.getLogger.*
  - pprint.pprint
  - torch.distributed.get_rank
  - torch.get_rng_state
  - torch.cuda.get_rng_state get_rng_state_all
  - tqdm.tqdm.write set_description set_postfix
  - warnings.warn
  - .add_scalar .add_scalars .debug .info .print .set_description .set_postfix .warning
timed:
  - datetime.datetime.now
  - gc.collect
  - time.monotonic perf_counter strftime time
  - torch.cuda.empty_cache synchronize
  - .strftime
files:
  - builtins.open.close flush write
  - glob.glob
  - json.dump
  - numpy.save savez
  - os.listdir makedirs mkdir remove rename replace symlink unlink
  - os.path.exists isdir isfile
  - pickle.dump
  - safetensors.torch.save_file
  - shutil.copy copy2 copyfile copytree move rmtree
  - torch.save
  - wandb.init log
  - yaml.dump safe_dump
  - .exists .glob .is_dir .is_file .iterdir .mkdir .symlink_to .touch .unlink .write_bytes .write_text
resource:
  - builtins.open
  - filelock.FileLock SoftFileLock
  - fsspec.open
  - pathlib.Path.open
  - tempfile.NamedTemporaryFile TemporaryDirectory
