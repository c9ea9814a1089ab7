# Bugs to plant in the corpus, one at a time. Rows are those of the wheels that corpus.txt pins.
#
# Sites are hits of the searches below, or lie in the code around one. They were chosen before the analysis had run on
# the corpus. `why` is a model-labelled reason, from reading the mutant in its context; none was run. A mutant stays
# when it is missed.
# mutants_edits.py describes the edits. `at` lists further rows at which a finding counts: where the harm is done.

searches:
  - '(torch|fabric|dcp|dist_cp|DCP|accelerator)\.(async_)?save(_state|_state_dict|_model)?\(|\.save_model\(|save_checkpoint\('
  - '^\s*[a-zA-Z_.]*(barrier|wait_for_everyone)\('
  - 'clip_grad_norm_\(|clip_gradients\('
  - '\bFSDP\(|FullyShardedDataParallel\(|fully_shard\(|fabric\.setup(_module|_optimizers)?\(|accelerator\.prepare\('
  - 'gather_cpu_state_dict\(|all_reduce\(|shard_model\(|fsdp_config'

# The codes that fit each kind.
kinds:
  guarded-save: [FSDP201]
  guarded-gather: [FSDP201]
  guarded-barrier: [FSDP201]
  guarded-step: [FSDP201]
  early-return: [FSDP201]
  local-decision: [FSDP202]
  unguarded-write: [FSDP203, FSDP111]
  local-rank-write: [FSDP203, FSDP111]
  rankless-path: [FSDP203, FSDP105, FSDP106, FSDP110]
  clock-in-path: [FSDP205]
  async-race: [FSDP206]
  object-pickled: [FSDP101, FSDP102, FSDP103, FSDP106, FSDP108]
  gather-skipped: [FSDP105, FSDP106, FSDP107]
  resume-broken: [FSDP301, FSDP302, FSDP303, FSDP305, FSDP307]
  optimizer-before-wrap: [FSDP401]
  stock-clip: [FSDP408]
  wrap-dropped: [FSDP409, FSDP107]
  bad-setting: [FSDP501, FSDP502, FSDP503, FSDP504]

mutants:
  litgpt/litgpt/finetune/full.py:
    - {kind: guarded-save, edits: [[guard, 201, fabric.global_rank == 0]], why: "fabric.save gathers the FSDP1 weights, and only rank 0 comes"}
    - {kind: guarded-save, edits: [[guard, 347, fabric.is_global_zero]], why: "the periodic fabric.save gathers, and only rank 0 comes"}
    - {kind: guarded-gather, edits: [[guard, 168, fabric.global_rank == 0]], why: "fabric.load is a collective under FSDP"}
    - {kind: guarded-step, edits: [[guard, 328, fabric.global_rank == 0]], why: "generation runs the sharded forward on rank 0 alone"}
    - {kind: guarded-step, edits: [[guard, 334, fabric.is_global_zero]], why: "only rank 0 enters the all-reduce of the validation loss"}
    - {kind: guarded-barrier, edits: [[guard, 342, fabric.global_rank == 0]], why: "rank 0 waits alone after validation"}
    - {kind: local-decision, edits: [[test, 343, not is_accumulating and loss.item() < 0.5]], at: [347], why: "each rank's own loss decides whether it enters the save"}
    - {kind: unguarded-write, edits: [[unguard, 202]], why: "all ranks copy and write the same side files"}
    - {kind: object-pickled, edits: [[set, 347, "torch.save(state, checkpoint_file)"]], at: [163], why: "the state holds the live FSDP module, optimizer and scheduler"}
    - {kind: resume-broken, edits: [[swap, 168, state), dict(state))]], why: "the step counters are restored into a copy, so the run starts again"}
    - {kind: wrap-dropped, edits: [[swap, 158, "model = ", ""]], why: "training goes on with the module inside the root FSDP wrapper"}
  litgpt/litgpt/pretrain.py:
    - {kind: guarded-save, edits: [[guard, 415, fabric.global_rank == 0]], why: "the helper calls fabric.save, which gathers"}
    - {kind: guarded-save, edits: [[move, 503, 505]], why: "fabric.save joins the rank-0 block of side files"}
    - {kind: guarded-step, edits: [[test, 418, eval.final_validation and fabric.is_global_zero]], why: "validation has a barrier and a sharded forward"}
    - {kind: early-return, edits: [[insert, 501, "if fabric.global_rank != 0:\n    return"]], at: [503], why: "the other ranks leave before fabric.save"}
    - {kind: local-decision, edits: [[test, 414, not is_accumulating and time.perf_counter() - total_t0 > 3600]], why: "each rank's own clock decides whether it enters the save"}
    - {kind: unguarded-write, edits: [[unguard, 504]], why: "all ranks write the same config files"}
    - {kind: object-pickled, edits: [[set, 503, "torch.save(state, checkpoint_file)"]], at: [226], why: "the state holds the live FSDP module, optimizer and data loader"}
    - {kind: resume-broken, edits: [[swap, 237, state), "{**state})"]], why: "the step counters are restored into a copy, so the run starts again"}
    - {kind: stock-clip, edits: [[set, 360, "torch.nn.utils.clip_grad_norm_(model.parameters(), train.max_norm)"]], why: "under FSDP1 each rank clips by its shard's norm"}
  litgpt/litgpt/finetune/lora.py:
    - {kind: guarded-save, edits: [[move, 428, 430]], why: "the helper gathers each parameter and has a barrier"}
    - {kind: guarded-gather, edits: [[guard, 555, fabric.is_global_zero]], why: "full_tensor is an all-gather"}
    - {kind: guarded-barrier, edits: [[move, 271, 274]], why: "rank 0 makes one barrier more than the others"}
    - {kind: early-return, edits: [[insert, 547, "if not fabric.is_global_zero:\n    return"]], at: [555, 558], why: "the other ranks leave before the gathers and barriers"}
    - {kind: unguarded-write, edits: [[unguard, 559]], why: "other ranks overwrite the adapter with an empty dict"}
    - {kind: local-rank-write, edits: [[test, 559, fabric.local_rank == 0]], why: "a second node overwrites the adapter with an empty dict"}
    - {kind: gather-skipped, edits: [[drop, 555]], at: [560], why: "rank 0's DTensor shards are written as the adapter"}
    - {kind: optimizer-before-wrap, edits: [[move, 218, 217]], at: [217, 233], why: "fully_shard replaces the parameters that the optimizer holds"}
  litgpt/litgpt/finetune/adapter.py:
    - {kind: guarded-save, edits: [[move, 375, 377]], why: "the helper calls fabric.save, which gathers"}
    - {kind: wrap-dropped, edits: [[swap, 184, "model = ", ""]], why: "training goes on with the module inside the root FSDP wrapper"}
  litgpt/litgpt/finetune/adapter_v2.py:
    - {kind: guarded-barrier, edits: [[guard, 397, fabric.is_global_zero]], why: "rank 0 waits alone after validation"}

  llama_cookbook/llama_cookbook/utils/train_utils.py:
    - {kind: guarded-save, edits: [[guard, 255, rank == 0]], why: "the helper gathers the full FSDP1 state dict"}
    - {kind: guarded-save, edits: [[test, 259, train_config.save_optimizer and rank == 0]], why: "the helper gathers the optimizer state"}
    - {kind: guarded-save, edits: [[guard, 271, rank == 0]], why: "the helper makes a distributed save and has a barrier"}
    - {kind: guarded-save, edits: [[guard, 241, not train_config.enable_fsdp or rank == 0]], why: "the helper gathers the weights under FSDP"}
    - {kind: guarded-barrier, edits: [[test, 278, train_config.enable_fsdp and rank == 0]], why: "rank 0 waits alone after the save"}
    - {kind: guarded-step, edits: [[test, 224, train_config.run_validation and (not train_config.enable_fsdp or rank == 0)]], why: "evaluation runs the sharded forward and an all-reduce"}
    - {kind: local-decision, edits: [[swap, 229, eval_epoch_loss, loss]], at: [232], why: "each rank's last batch decides whether it enters the save"}
    - {kind: local-rank-write, edits: [[swap, 256, " rank,", " local_rank,"]], at: ["llama_cookbook/model_checkpointing/checkpoint_handler.py:159"], why: "a second node overwrites the checkpoint with its empty state dict"}
    - {kind: stock-clip, edits: [[swap, 166, model.clip_grad_norm_(, "torch.nn.utils.clip_grad_norm_(model.parameters(), "]], why: "this is the FSDP1 branch, in mixed precision"}
    - {kind: stock-clip, edits: [[test, 178, "False"]], why: "the stock function now also clips the FSDP1 model"}
  llama_cookbook/llama_cookbook/model_checkpointing/checkpoint_handler.py:
    - {kind: guarded-gather, edits: [[guard, 138, rank == 0]], why: "a full FSDP1 state dict is gathered, even with rank0_only"}
    - {kind: guarded-gather, edits: [[drop, 204], [move, 201, 207]], why: "full_optim_state_dict is a collective"}
    - {kind: guarded-save, edits: [[guard, 113, rank == 0]], why: "the distributed save waits for every rank's plan"}
    - {kind: guarded-barrier, edits: [[move, 119, 122]], why: "the barrier joins rank 0's prints"}
    - {kind: early-return, edits: [[insert, 135, "if rank != 0:\n    return"]], at: [138], why: "the other ranks leave before the gather"}
    - {kind: unguarded-write, edits: [[unguard, 143]], why: "other ranks overwrite the checkpoint with an empty state dict"}
    - {kind: unguarded-write, edits: [[unguard, 206]], why: "other ranks overwrite the optimizer file with an empty state dict"}
    - {kind: object-pickled, edits: [[swap, 159, cpu_state, model]], why: "the FSDP wrapper is pickled"}
    - {kind: object-pickled, edits: [[swap, 224, optim_state, optimizer]], why: "the optimizer object is pickled, with rank 0's shards"}
    - {kind: gather-skipped, edits: [[set, 201, optim_state = optimizer.state_dict()]], at: [224], why: "rank 0's shard of the moments is written as the whole"}
    - {kind: gather-skipped, edits: [[swap, 136, "FULL_STATE_DICT, fullstate_save_policy", SHARDED_STATE_DICT]], at: [159], why: "rank 0's shards are written as the model"}
    - {kind: gather-skipped, edits: [[swap, 138, model., model.module.]], at: [159], why: "going around the wrapper leaves the root's parameters flat"}
    - {kind: clock-in-path, edits: [[swap, 98, folder_name, 'f"{folder_name}-{time.time()}"']], at: [113], why: "each rank writes its shards to a folder of its own"}
    - {kind: resume-broken, edits: [[drop, 82]], at: [69, 74], why: "an FSDP1 sharded state dict is a copy, so the weights stay as they were"}
  llama_cookbook/llama_cookbook/finetuning.py:
    - {kind: optimizer-before-wrap, edits: [[move, 390, 235]], at: [272], why: "FSDP1 without use_orig_params replaces the parameters"}

  torchtune/recipes/lora_finetune_distributed.py:
    - {kind: guarded-save, edits: [[guard, 894, self._is_rank_zero]], why: "the method gathers and ends in a barrier"}
    - {kind: guarded-gather, edits: [[move, 665, 694]], why: "the helper gathers each parameter"}
    - {kind: guarded-barrier, edits: [[move, 548, 544]], why: "the barrier joins rank 0's memory report"}
    - {kind: guarded-step, edits: [[guard, 817, self._is_rank_zero]], why: "only rank 0 enters the all-reduce of the token count"}
    - {kind: early-return, edits: [[insert, 661, "if not self._is_rank_zero:\n    return"]], at: [665, 678, 745], why: "the other ranks leave before the gathers and the barrier"}
    - {kind: object-pickled, edits: [[swap, 722, .state_dict(), ""]], at: [737], why: "the live data loader goes into the recipe state"}
    - {kind: optimizer-before-wrap, edits: [[insert, 479, self._parameters = list(model.parameters())], [swap, 555, self._model.parameters(), self._parameters]], at: [479], why: "the optimizer gets the parameters from before fully_shard"}
  torchtune/recipes/qat_distributed.py:
    - {kind: guarded-save, edits: [[guard, 926, self._is_rank_zero]], why: "the method gathers and ends in a barrier"}
    - {kind: guarded-gather, edits: [[move, 671, 709]], why: "the helper gathers each parameter"}
    - {kind: guarded-barrier, edits: [[guard, 732, self._is_rank_zero]], why: "rank 0 waits alone after the save"}
    - {kind: unguarded-write, edits: [[unguard, 708]], why: "all ranks give the checkpointer the same folder, most with an empty state"}
    - {kind: gather-skipped, edits: [[set, 671, cpu_state_dict = self._model.state_dict()]], at: [710, 725], why: "rank 0's DTensor shards are written as the model"}
  torchtune/recipes/full_dpo_distributed.py:
    - {kind: guarded-save, edits: [[guard, 1043, self._is_rank_zero]], why: "the method gathers and ends in a barrier"}
    - {kind: guarded-gather, edits: [[test, 743, intermediate_checkpoint and self._is_rank_zero]], why: "the full optimizer state is gathered"}
  torchtune/recipes/knowledge_distillation_distributed.py:
    - {kind: early-return, edits: [[insert, 701, "if not self._is_rank_zero:\n    return"]], at: [706, 713], why: "the other ranks leave before the gathers"}
  torchtune/recipes/lora_dpo_distributed.py:
    - {kind: optimizer-before-wrap, edits: [[insert, 378, "self._early = torch.optim.AdamW(model.parameters())"], [set, 458, optimizer = self._early]], at: [378], why: "fully_shard replaces the parameters that the optimizer holds"}
  torchtune/recipes/full_finetune_distributed.py:
    - {kind: guarded-save, edits: [[guard, 912, self._is_rank_zero]], why: "the client gathers, or makes a distributed save"}
  torchtune/torchtune/training/checkpointing/_checkpoint_client.py:
    - {kind: guarded-gather, edits: [[guard, 192, self._is_rank_zero]], why: "the helper gathers each parameter"}
    - {kind: guarded-barrier, edits: [[move, 260, 258]], why: "the barrier joins rank 0's write"}
    - {kind: unguarded-write, edits: [[unguard, 257]], at: [243], why: "all ranks give the checkpointer the same folder, most with an empty state"}
  torchtune/torchtune/training/_distributed.py:
    - {kind: guarded-gather, edits: [[guard, 376, is_rank_zero]], why: "full_tensor is an all-gather"}
    - {kind: early-return, edits: [[insert, 400, "if not is_rank_zero:\n    return {}"]], at: [403], why: "the other ranks leave before the optimizer state is gathered"}

  open_clip_torch/open_clip_train/main.py:
    - {kind: guarded-save, edits: [[test, 717, args.save_logs]], why: "under FSDP the helper gathers, and save_logs holds only on the master"}
    - {kind: guarded-save, edits: [[test, 674, save_epoch and args.save_logs]], why: "the distributed save waits for every rank"}
    - {kind: guarded-barrier, edits: [[test, 745, args.distributed and is_master(args)]], why: "the master waits alone at the end of the epoch"}
    - {kind: guarded-barrier, edits: [[move, 693, 698]], why: "the barrier joins the master's renames"}
    - {kind: unguarded-write, edits: [[unguard, 725]], why: "all ranks write, rename and delete the same checkpoints"}
    - {kind: unguarded-write, edits: [[unguard, 694]], why: "all ranks rename and delete the latest checkpoint"}
    - {kind: unguarded-write, edits: [[swap, 706, " and args.save_logs", ""]], at: [710], why: "all ranks test for the old checkpoint and then delete it"}
    - {kind: clock-in-path, edits: [[swap, 677, "{completed_epoch}", "{datetime.now():%H%M%S}"]], at: ["open_clip/task/checkpoint.py:156"], why: "ranks that straddle a second write to different folders"}
    - {kind: optimizer-before-wrap, edits: [[move, 456, 428, 459]], at: [441], why: "fully_shard replaces the parameters that the optimizer holds"}
  open_clip_torch/open_clip/task/checkpoint.py:
    - {kind: guarded-save, edits: [[move, 156, 160]], why: "the distributed save joins the master's block"}
    - {kind: unguarded-write, edits: [[unguard, 159]], why: "all ranks write one metadata file"}
    - {kind: async-race, edits: [[swap, 156, dcp.save, dcp.async_save]], why: "nothing waits for the save, and the caller renames its folder"}
    - {kind: object-pickled, edits: [[swap, 84, .state_dict(), ""]], why: "the gradient scaler is pickled, and load_state_dict cannot take it"}
    - {kind: object-pickled, edits: [[swap, 162, .state_dict(), ""]], at: [167], why: "the weights_only load rejects a pickled scaler"}
    - {kind: gather-skipped, edits: [[set, 73, optim_sd = optimizer.state_dict()]], at: [79, "open_clip_train/main.py:727"], why: "under FSDP2 the master writes its own shard of the moments"}
    - {kind: resume-broken, edits: [[set, 188, "model_sd, optim_sd = model.state_dict(), optimizer.state_dict()"]], at: [189], why: "a fresh optimizer's state dict has no moments to load into"}
  open_clip_torch/open_clip/task/base_task.py:
    - {kind: gather-skipped, edits: [[set, 402, model_sd = self.trainable_module.state_dict()]], at: ["open_clip/task/checkpoint.py:78", "open_clip_train/main.py:727"], why: "under FSDP2 the master writes its own shards"}
  open_clip_torch/open_clip_train/legacy_main.py:
    - {kind: guarded-barrier, edits: [[test, 531, args.distributed and args.save_logs]], why: "the master waits alone at the end of the epoch"}
    - {kind: unguarded-write, edits: [[unguard, 501]], why: "all ranks write, rename and delete the same checkpoints"}
    - {kind: object-pickled, edits: [[swap, 505, .state_dict(), ""]], at: [514], why: "the DDP wrapper is pickled"}
    - {kind: object-pickled, edits: [[swap, 506, .state_dict(), ""]], at: [514], why: "the optimizer is pickled, and load_state_dict cannot take it"}
    - {kind: resume-broken, edits: [[swap, 505, original_model, model]], at: [359], why: "compiled keys begin with _orig_mod., and the load comes before compiling"}
    - {kind: resume-broken, edits: [[guard, 359, is_master(args)]], why: "DDP has already synchronised, so only the master gets the weights"}

  verl/verl/trainer/sft_trainer.py:
    - {kind: guarded-save, edits: [[guard, 443, self.rank == 0]], why: "every rank writes its shard and meets barriers"}
  verl/verl/utils/checkpoint/checkpoint_handler.py:
    - {kind: guarded-save, edits: [[guard, 103, self.rank == 0]], why: "the engine's save has barriers on every backend"}
    - {kind: unguarded-write, edits: [[unguard, 126]], why: "all ranks write and rename one tracker file"}
    - {kind: rankless-path, edits: [[swap, 119, "_{dp_rank}", ""]], at: [123], why: "each data-parallel rank writes its own position to one file"}
  verl/verl/workers/engine/fsdp/transformer_impl.py:
    - {kind: guarded-save, edits: [[guard, 888, self.rank == 0]], why: "the manager has barriers, and each rank has a shard to write"}
    - {kind: guarded-barrier, edits: [[move, 606, 608]], why: "the barrier joins rank 0's print"}
    - {kind: stock-clip, edits: [[swap, 806, self.module.clip_grad_norm_(, "torch.nn.utils.clip_grad_norm_(self.module.parameters(), "]], why: "this is the FSDP1 branch"}
    - {kind: optimizer-before-wrap, edits: [[move, 618, 612]], at: [613], why: "FSDP2, and FSDP1 without use_orig_params, replace the parameters"}
  verl/verl/utils/checkpoint/fsdp_checkpoint_manager.py:
    - {kind: guarded-gather, edits: [[move, 425, 428]], why: "the helper gathers the full state dict"}
    - {kind: guarded-barrier, edits: [[guard, 473, self.rank == 0]], why: "rank 0 waits alone after the export"}
    - {kind: early-return, edits: [[insert, 294, "if self.rank != 0:\n    return"]], at: [300, 420], why: "the other ranks leave before the barriers"}
    - {kind: unguarded-write, edits: [[unguard, 364]], why: "all ranks write the same config files"}
    - {kind: rankless-path, edits: [[swap, 316, "_rank_{self.rank}", ""]], at: [347], why: "every rank writes its model shard to one file"}
    - {kind: rankless-path, edits: [[swap, 317, "_rank_{self.rank}", ""]], at: [352], why: "every rank writes its optimizer shard to one file"}
    - {kind: object-pickled, edits: [[swap, 356, .state_dict(), ""]], at: [358, 361], why: "the scheduler is pickled with its optimizer"}
    - {kind: object-pickled, edits: [[swap, 351, .state_dict(), ""]], at: [352], why: "the optimizer is pickled, and load_state_dict cannot take it"}

  ai2_olmo/olmo/train.py:
    - {kind: guarded-save, edits: [[guard, 1293, get_global_rank() == 0]], why: "the unsharded save gathers and has barriers"}
    - {kind: guarded-save, edits: [[guard, 472, get_global_rank() == 0]], why: "every checkpointer has barriers"}
    - {kind: guarded-barrier, edits: [[move, 503, 486]], why: "only the ranks that link `latest` reach the barrier"}
  ai2_olmo/olmo/checkpoint.py:
    - {kind: guarded-save, edits: [[guard, 139, get_global_rank() == 0]], why: "the distributed save waits for every rank's plan"}
    - {kind: guarded-gather, edits: [[set, 644, "optim_state_dict = FSDP.optim_state_dict(dist_model, optim) if get_global_rank() == 0 else {}"]], why: "optim_state_dict is a collective, even with rank0_only"}
    - {kind: guarded-barrier, edits: [[move, 820, 809]], why: "the barrier joins rank 0's write"}
    - {kind: early-return, edits: [[insert, 628, "if get_global_rank() != 0:\n    return"]], at: [628, 638], why: "the other ranks leave before the barriers and gathers"}
    - {kind: unguarded-write, edits: [[unguard, 808]], why: "other ranks overwrite the optimizer file with an empty state dict"}
    - {kind: rankless-path, edits: [[swap, 921, "{get_global_rank()}", "0"]], why: "every rank writes its RNG state and data position to one file"}
    - {kind: gather-skipped, edits: [[set, 644, optim_state_dict = optim.state_dict()]], at: [645, 810], why: "rank 0's shard of the moments is written as the whole"}
    - {kind: gather-skipped, edits: [[swap, 638, dist_model., dist_model.module.]], at: [639, 795], why: "going around the wrapper leaves the root's parameters flat"}
    - {kind: object-pickled, edits: [[swap, 657, .state_dict(), ""]], at: [658, 810], why: "the optimizer is pickled, and load_state_dict cannot take it"}
    - {kind: resume-broken, edits: [[drop, 188]], at: [180, 181], why: "an FSDP1 sharded state dict is a copy, so the weights stay as they were"}

  nanotron/nanotron/trainer.py:
    - {kind: guarded-save, edits: [[guard, 307, dist.get_rank(self.parallel_context.world_pg) == 0]], why: "the method has a barrier on the world's group"}
  nanotron/nanotron/serialize/optimizer.py:
    - {kind: unguarded-write, edits: [[drop, 112]], at: [120], why: "all ranks write one scheduler file"}
    - {kind: object-pickled, edits: [[swap, 121, .state_dict(), ""]], why: "the scheduler is pickled with its optimizer"}

  torchtitan/torchtitan/trainer.py:
    - {kind: guarded-save, edits: [[guard, 483, torch.distributed.get_rank() == 0]], why: "the checkpointer makes a distributed save"}
  torchtitan/torchtitan/components/checkpointer/dcp.py:
    - {kind: guarded-save, edits: [[guard, 491, dist.get_rank() == 0]], why: "the method calls dcp.save"}
    - {kind: early-return, edits: [[insert, 431, "if dist.get_rank() != 0:\n    return False"]], at: [443, 466, 480, 491], why: "the other ranks leave before the distributed save"}
    - {kind: async-race, edits: [[swap, 322, "process_group=self.pg,", ""]], why: "the background save's collectives mix with training's"}
    - {kind: async-race, edits: [[drop, 433]], at: [434, 466, 480], why: "old checkpoints are purged, and a new save starts, while the last still runs"}

  torchtnt/torchtnt/framework/callbacks/dcp_saver.py:
    - {kind: guarded-save, edits: [[guard, 227, dist.get_rank() == 0]], why: "the distributed save waits for every rank's plan"}
    - {kind: async-race, edits: [[swap, 202, "self._prev_snapshot = ", ""]], why: "the future is dropped, so nothing waits for the save"}
    - {kind: resume-broken, edits: [[drop, 317]], at: [320], why: "a fresh optimizer's state dict has no moments to load into"}
  torchtnt/torchtnt/framework/auto_unit.py:
    - {kind: stock-clip, edits: [[swap, 765, module.clip_grad_norm_(, "torch.nn.utils.clip_grad_norm_(module.parameters(),"]], why: "this is the FSDP1 branch"}

  mosaicml/composer/utils/checkpoint.py:
    - {kind: guarded-save, edits: [[test, 1086, dist.get_global_rank() == 0]], why: "the distributed save waits for its whole group"}
    - {kind: guarded-barrier, edits: [[move, 1106, 1102]], why: "only the rank that wrote reaches the barrier"}
  mosaicml/composer/callbacks/checkpoint_saver.py:
    - {kind: guarded-save, edits: [[guard, 374, dist.get_global_rank() == 0]], why: "the save gathers and ends in a barrier"}
    - {kind: guarded-barrier, edits: [[guard, 367, dist.get_global_rank() == 0]], why: "rank 0 waits alone at the start of fit"}
  mosaicml/composer/checkpoint/save.py:
    - {kind: guarded-save, edits: [[guard, 360, dist.get_global_rank() == 0]], why: "the distributed save waits for every rank's plan"}
  mosaicml/composer/algorithms/gradient_clipping/gradient_clipping.py:
    - {kind: stock-clip, edits: [[swap, 49, module.clip_grad_norm_(, "torch.nn.utils.clip_grad_norm_(module.parameters(), "]], why: "this is the FSDP1 branch"}

  axolotl/axolotl/train.py:
    - {kind: guarded-save, edits: [[guard, 337, trainer.accelerator.is_main_process]], why: "in this FSDP branch save_model gathers"}
    - {kind: guarded-save, edits: [[guard, 390, trainer.is_world_process_zero()]], why: "in this ZeRO-3 branch save_model gathers"}
    - {kind: guarded-barrier, edits: [[move, 357, 361]], why: "the barrier joins the main process's renames"}
    - {kind: unguarded-write, edits: [[unguard, 372]], why: "all ranks read and rewrite one config.json"}
    - {kind: gather-skipped, edits: [[swap, 337, save_model, model.save_pretrained]], why: "under FSDP, save_pretrained without a state dict writes flat tensors or raises"}
  axolotl/axolotl/loaders/tokenizer.py:
    - {kind: guarded-barrier, edits: [[guard, 125, is_local_main_process()]], why: "one rank of each node waits for all"}

  trl/trl/scripts/sft.py:
    - {kind: guarded-save, edits: [[guard, 80, trainer.accelerator.is_main_process]], why: "save_model gathers under the FSDP and ZeRO-3 configs that the package ships"}
  trl/trl/scripts/dpo.py:
    - {kind: guarded-save, edits: [[guard, 88, trainer.is_world_process_zero()]], why: "save_model gathers under the FSDP and ZeRO-3 configs that the package ships"}
  trl/trl/scripts/kto.py:
    - {kind: gather-skipped, edits: [[swap, 80, save_model, model.save_pretrained]], why: "under the shipped FSDP configs this writes flat tensors or raises"}
  trl/trl/trainer/dpo_trainer.py:
    - {kind: guarded-step, edits: [[guard, 1344, self.accelerator.is_main_process]], why: "only the main process enters the gather"}
    - {kind: guarded-barrier, edits: [[move, 1370, 1361]], why: "the barrier joins the main process's block"}
  trl/trl/accelerate_configs/fsdp1.yaml:
    - {kind: bad-setting, edits: [[swap, 9, prefetch, prefetch_policy]], why: "the launcher no longer reads this name"}
    - {kind: bad-setting, edits: [[swap, 15, "true", "false"]], why: "the launcher refuses RAM-efficient loading without the sync"}
  trl/trl/accelerate_configs/fsdp2.yaml:
    - {kind: bad-setting, edits: [[swap, 12, "true", FULL_SHARD]], why: "FSDP2 takes a boolean here, and raises"}
