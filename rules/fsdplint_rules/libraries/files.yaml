# Paths, files, and the small libraries that write them.
names:
  random.getstate: {effect: per_rank, what: RNG state}
  numpy.random.get_state: {effect: per_rank, what: RNG state, foreign: numpy.ndarray}
  random.setstate: {effect: seed, state: true}
  numpy.random.set_state: {effect: seed, state: true}

  pickle.dump: {effect: save, unrestricted: true, args: {payload: "0:obj", path: "1:file"}}
  pickle.load: {effect: load, weights_only: false, args: {path: "0:file"}}
  safetensors.torch.save_file: {effect: save, sink: tensors, args: {payload: "0:tensors", path: "1:filename"}}
  huggingface_hub.save_torch_state_dict: &split_state
    {effect: save, sink: tensors, args: {payload: "0:state_dict", path: "1:save_directory"}, versions: optional}
  huggingface_hub.serialization.save_torch_state_dict: *split_state
  safetensors.torch.load_file: {effect: load, sink: tensors, args: {path: "0:filename"}}
  safetensors.torch.save_model: {effect: save_model}
  safetensors.safe_open: {effect: file, op: read, args: {path: "0:filename"}}
  safetensors.torch.load_model: {effect: load_model}
  joblib.dump: {effect: save, args: {payload: "0:value", path: "1:filename"}, versions: optional}
  joblib.load: {effect: load, weights_only: false, args: {path: "0:filename"}, versions: optional}
  huggingface_hub.ModelHubMixin.save_pretrained: {effect: save_pretrained, anywhere: true}

  os.fspath: {effect: path, op: same}
  os.path.join: {effect: path, op: join}
  os.path.abspath expanduser normpath realpath: {effect: path, op: same}
  os.path.dirname: {effect: path, op: parent}
  os.path.exists isdir lexists: {effect: file, op: test}
  os.path.isfile islink: {effect: file, op: test, not_folder: true}
  os.makedirs: {effect: file, op: mkdir, args: {path: "0:name", tolerant: "2:exist_ok"}}
  os.mkdir: {effect: file, op: mkdir}
  os.remove unlink rmdir: {effect: file, op: delete}
  os.rename replace: {effect: file, op: rename, args: {source: "0:src", path: "1:dst"}}
  os.symlink link: {effect: file, op: link, args: {source: "0:src", path: "1:dst"}}
  os.listdir scandir: {effect: file, op: list}
  glob.glob iglob: {effect: file, op: list}
  shutil.rmtree: {effect: file, op: delete, args: {path: "0:path", tolerant: "1:ignore_errors"}}
  shutil.move: {effect: file, op: rename, args: {source: "0:src", path: "1:dst"}}
  shutil.copy copy2 copyfile: {effect: file, op: write, args: {source: "0:src", path: "1:dst"}}
  shutil.copytree: {effect: file, op: write, exclusive: true, args: {source: "0:src", path: "1:dst", tolerant: "6:dirs_exist_ok"}}
  json.dump: {effect: dump, args: {payload: "0:obj", path: "1:fp"}}
  fsspec.open: {effect: open, args: {path: "0:urlpath"}, versions: optional}
  numpy.save savez: {effect: file, op: write}
  omegaconf.OmegaConf.save: {effect: file, op: write, args: {path: "1:f"}, versions: optional}

  pathlib.Path: {effect: path, op: make}
  pathlib.Path.joinpath: {effect: path, op: join, args: {path: self}, anywhere: true}
  pathlib.Path.resolve absolute expanduser as_posix: {effect: path, op: same, args: {path: self}}
  pathlib.Path.parent: {effect: path, op: parent, args: {path: self}, attribute: true}
  pathlib.Path.with_suffix with_name: {effect: path, op: derive, args: {path: self}, anywhere: true}
  pathlib.Path.open: {effect: open, args: {path: self, mode: "0:mode"}}
  pathlib.Path.is_dir: {effect: file, op: test, args: {path: self}, anywhere: true}
  pathlib.Path.is_file is_symlink: {effect: file, op: test, not_folder: true, args: {path: self}, anywhere: true}
  pathlib.Path.exists: {effect: file, op: test, args: {path: self}}
  pathlib.Path.mkdir: {effect: file, op: mkdir, args: {path: self, tolerant: "2:exist_ok"}}
  pathlib.Path.unlink rmdir: {effect: file, op: delete, args: {path: self, tolerant: "0:missing_ok"}, anywhere: true}
  pathlib.Path.rename replace: {effect: file, op: rename, args: {source: self, path: "0:target"}}
  pathlib.Path.symlink_to: {effect: file, op: link, args: {path: self, source: "0:target"}, anywhere: true}
  pathlib.Path.write_text write_bytes: {effect: file, op: write, args: {path: self, source: "0:data"}, anywhere: true}
  pathlib.Path.touch: {effect: file, op: write, tolerant: true, args: {path: self}}
  pathlib.Path.read_text read_bytes: {effect: file, op: read, args: {path: self}, anywhere: true}
  pathlib.Path.iterdir glob rglob: {effect: file, op: list, args: {path: self, pattern: "0:pattern"}}
