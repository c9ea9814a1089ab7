# Libraries that read a config or a command line, or build objects from one.
names:
  hydra.main:
    effect: configured_main
    kind: omegaconf.DictConfig
    args: {folder: "0:config_path", name: "1:config_name"}
    versions: optional
  hydra.utils.instantiate call: {effect: instantiate, targets: [_target_], versions: optional}
  torchtune.config.parse: {effect: configured_main, kind: omegaconf.DictConfig, attribute: true, versions: optional}
  torchtune.config.instantiate: {effect: instantiate, targets: [_component_], versions: optional}
  omegaconf.OmegaConf.load: {effect: read_config, kind: omegaconf.DictConfig, args: {path: "0:file_"}, versions: optional}
  omegaconf.OmegaConf.create merge unsafe_merge: {effect: merge_configs, kind: omegaconf.DictConfig, versions: optional}
  omegaconf.OmegaConf.to_container: {effect: merge_configs, versions: optional}
  yaml.load safe_load full_load: {effect: read_config, args: {path: "0:stream"}}

  transformers.HfArgumentParser: {effect: dataclass_parser}
  trl.TrlParser: {effect: dataclass_parser, bases: [transformers.HfArgumentParser], versions: optional}
  transformers.HfArgumentParser.parse_args_into_dataclasses parse_dict parse_json_file parse_yaml_file: {effect: parse_dataclasses}
  trl.TrlParser.parse_args_and_config: {effect: parse_dataclasses, versions: optional}
  tyro.cli: {effect: command_line, builds: true, args: {target: "0:f"}, versions: optional}
  fire.Fire: {effect: command_line, args: {target: "0:component"}, versions: optional}
  jsonargparse.CLI auto_cli: {effect: command_line, args: {target: "0:components"}, versions: optional}
