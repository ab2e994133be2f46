#include "spec/resolve.h"

behaviours behaviours_of(const job *j)
{
    bool up_to_4_48 = j->loss == LOSS_SLICED;
    return (behaviours){.loss_copies_logits = j->loss == LOSS_SLICED,
                        .linear_experts = j->experts == EXPERTS_LINEAR,
                        .fsdp_holds_layer_inputs = up_to_4_48 && j->sharding == SHARDING_FSDP1 &&
                                                   j->checkpointing && j->reentrant &&
                                                   job_has_adapters(j)};
}

static void resolve_types(const job *j, int precision, spec *s)
{
    static const dtype adapter_types[] = {
        [ADAPTER_FP32] = F32, [ADAPTER_BF16] = BF16, [ADAPTER_FP16] = F16};
    bool mixed = precision == PRECISION_BF16_MIXED || precision == PRECISION_FP16_MIXED;
    bool fp32 = precision == PRECISION_FP32;
    s->half_type = precision == PRECISION_FP16 || precision == PRECISION_FP16_MIXED ? F16 : BF16;
    s->fp32_masters = is_zero(j->sharding) ? !fp32 : is_fsdp(j->sharding) && mixed;
    s->weight_type = fp32 || (mixed && !s->fp32_masters) ? F32 : s->half_type;
    s->autocast = j->autocast && !fp32;
    s->lora.type = s->fp32_masters ? s->half_type : adapter_types[j->adapter_precision];
    s->quant.compute_type = fp32 ? F32 : s->half_type;
    s->quant.upcast = j->kbit_upcast && !s->fp32_masters;
}

spec spec_of(const job *j, run_conditions on)
{
    spec s = {.trainer = j->trainer,
              .task = j->task,
              .library = behaviours_of(j),
              .batch = {j->seq, j->padded},
              .one_sequence = on.one_sample && job_sequences(j) == 1,
              .sequences = job_sequences(j),
              .grad_accum = j->grad_accum,
              .keep_outputs = j->keep_outputs,
              .eval = {j->eval_batch, j->eval_follows_batch, j->eval_logits},
              .sdpa = on.sdpa,
              .attention = j->attention,
              .loss = j->loss == LOSS_SLICED ? LOSS_STANDARD : j->loss,
              .fused_kernels = (unsigned)j->fused_kernels,
              .checkpointing = j->checkpointing,
              .reentrant = j->reentrant,
              .activation_offload = j->activation_offload,
              .frozen_layers = j->frozen_layers,
              .lora = {.targets = "", .trained_whole = ""},
              .quant = {j->quant, .double_quant = j->double_quant, .as_stored = j->loads_as_stored},
              .optimizer = j->optimizer,
              .optimizer_in_backward = j->optimizer_in_backward,
              .fp32_embedding_state = j->fp32_embedding_state,
              .mesh = {job_data_ranks(j), j->tensor_parallel},
              .sharding = j->sharding,
              .state_shards = job_state_shards(j),
              .offload = j->offload,
              .load_whole = j->load_whole,
              .fsdp = fsdp_spec_of(j),
              .zero = zero_spec_of(j)};
    if (job_has_adapters(j)) {
        s.lora.rank = j->lora_rank;
        s.lora.dropout = j->lora_dropout > 0;
        s.lora.dora = j->dora;
        s.lora.targets = j->lora_targets;
        s.lora.trained_whole = j->train_modules;
    }
    resolve_types(j, on.precision, &s);
    return s;
}
