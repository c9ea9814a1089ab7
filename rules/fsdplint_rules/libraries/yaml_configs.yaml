# Libraries that read a config, or build objects from one.
names:
  hydra.main:
    effect: configured_main
    kind: omegaconf.DictConfig
    args: {folder: "0:config_path", name: "1:config_name"}
    versions: optional
  hydra.utils.instantiate call: {effect: instantiate, targets: [_target_], versions: optional}
  torchtune.config.parse: {effect: configured_main, kind: omegaconf.DictConfig, args: {function: 0}, versions: optional}
  torchtune.config.instantiate: {effect: instantiate, targets: [_component_], versions: optional}
  omegaconf.OmegaConf.load: {effect: read_config, kind: omegaconf.DictConfig, args: {path: "0:file_"}, versions: optional}
  omegaconf.OmegaConf.create merge unsafe_merge: {effect: merge_configs, kind: omegaconf.DictConfig, versions: optional}
  omegaconf.OmegaConf.to_container: {effect: merge_configs, versions: optional}
  yaml.load safe_load full_load: {effect: read_config, args: {path: "0:stream"}}
