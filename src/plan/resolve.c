#include "plan/resolve.h"

#include <math.h>

#include "base/strings.h"
#include "base/units.h"

enum { DEFAULT_SEQ = 2048 };

static void adopt_stored_quantization(job *j, const model *m, bool *doubtful, notes *said)
{
    int stored = m->stored.bits == 4 ? QUANT_4BIT : QUANT_8BIT;
    if (!job_has_adapters(j)) {
        add_note(said, NOTE_WARNING,
                 "This checkpoint is stored quantized (%s), and full tuning needs the original "
                 "weights: the plan is for those.",
                 m->stored.method);
    } else if (!m->stored.bits || m->stored.skips_layers) {
        *doubtful = true;
        add_note(said, NOTE_NOT_MODELLED,
                 "The checkpoint's own quantization (%s%s) is not modelled; the figures follow "
                 "--quant alone.",
                 m->stored.method, m->stored.bits ? " with some layers skipped" : "");
    } else {
        bool overruled =
            (job_given(j, "quant") && j->quant != stored) ||
            (job_given(j, "double-quant") && j->double_quant != m->stored.double_quant);
        j->quant = stored;
        j->double_quant = m->stored.double_quant;
        add_note(said, overruled ? NOTE_WARNING : NOTE_ASSUMPTION,
                 "The checkpoint is stored in %d bits and loads as it is, whatever the flags say.",
                 m->stored.bits);
    }
}

static void warn_if_unused(const job *j, bool used, const char *names, const char *needs,
                           notes *said)
{
    char name[32];
    char given[256] = "";
    while (!used && next_item(&names, '|', name, sizeof name))
        if (job_given(j, name))
            append_item(given, sizeof given, ", --", name);
    if (*given)
        add_note(said, NOTE_WARNING, "No effect without %s: --%s.", needs, given);
}

static void note_doubts(const job *j, notes *said)
{
    warn_if_unused(j, job_has_adapters(j),
                   "lora-rank|lora-alpha|lora-dropout|lora-targets|adapter-precision",
                   "--method lora or qlora", said);
    warn_if_unused(j, j->quant == QUANT_4BIT, "double-quant", "4-bit weights", said);
    warn_if_unused(j, j->quant != QUANT_NONE, "kbit-upcast", "quantized weights", said);
    warn_if_unused(j, j->checkpointing || !j->reentrant, "reentrant", "--checkpointing", said);
    if (!job_has_adapters(j) && j->precision == PRECISION_FP16)
        add_note(said, NOTE_WARNING,
                 "Training fp16 weights directly usually diverges; fp16-mixed is the usual way.");
    if (!job_has_adapters(j) &&
        (j->optimizer == OPTIMIZER_ADAMW_8BIT || j->optimizer == OPTIMIZER_PAGED_ADAMW_8BIT))
        add_note(said, NOTE_ASSUMPTION,
                 "The embedding's state is 8-bit too; transformers' Trainer keeps it in 32 bits.");
    if (j->quant == QUANT_8BIT)
        add_note(said, NOTE_ASSUMPTION,
                 "LLM.int8()'s outlier columns are few, and take no memory.");
}

trainfit_status resolve_for_model(job *j, const model *m, bool *doubtful, notes *said,
                                  trainfit_error *err)
{
    if (*m->stored.method)
        adopt_stored_quantization(j, m, doubtful, said);
    if (!j->seq)
        j->seq = min64(DEFAULT_SEQ, m->max_positions);
    if (j->seq < 2 && j->loss == LOSS_SLICED)
        return refuse(err,
                      "--seq 1 leaves no token to predict under --loss sliced; give 2 or more");
    if (j->seq > m->max_positions && m->family->layout == LAYOUT_GPT2)
        return refuse(err, "--seq %lld: %s has learned only %lld positions; give that or less",
                      (long long)j->seq, m->name, (long long)m->max_positions);
    if (j->seq > m->max_positions)
        add_note(said, NOTE_WARNING, "--seq %lld is beyond the model's context of %s tokens.",
                 (long long)j->seq, grouped_label((double)m->max_positions).text);
    note_doubts(j, said);
    return TRAINFIT_OK;
}

bool emulates_bf16(const job *j, const hardware *h)
{
    return !h->has_bf16 && (j->precision == PRECISION_BF16 || j->precision == PRECISION_BF16_MIXED);
}

trainfit_status resolve_for_hardware(job *j, const hardware *h, notes *said, trainfit_error *err)
{
    const char *name = h->name;
    if (h->architecture == ARCH_CPU && j->precision == PRECISION_AUTO)
        j->precision = PRECISION_FP32;
    bool automatic = j->precision == PRECISION_AUTO;
    job_choose_precision(j, h->has_bf16 && !h->prefers_fp16);
    if (automatic && !h->has_bf16)
        add_note(said, NOTE_ASSUMPTION, "%s has no bf16, so the job runs in fp16.", name);
    else if (automatic && h->prefers_fp16)
        add_note(said, NOTE_ASSUMPTION, "The job runs in fp16, the usual choice on %s.", name);
    if (emulates_bf16(j, h))
        add_note(said, NOTE_WARNING,
                 "%s has no bf16: PyTorch emulates it slowly, and some trainers refuse it. Leave "
                 "--precision at auto.",
                 name);

    if (j->attention == ATTENTION_FLASH && !architecture_of(h)->flash_attn)
        return refuse(err,
                      "--attention flash needs Ampere or later, and does not run on %s; use "
                      "--attention sdpa-efficient",
                      name);
    bool gets_16_bits =
        j->autocast || j->precision == PRECISION_BF16 || j->precision == PRECISION_FP16;
    if (j->attention == ATTENTION_FLASH && !gets_16_bits)
        return refuse(err, "--attention flash takes only 16-bit inputs, and this job's are fp32; "
                           "use --precision bf16, or --attention sdpa");
    return TRAINFIT_OK;
}

trainfit_status resolve_length(job *j, bool has_tokens, notes *said, trainfit_error *err)
{
    warn_if_unused(j, j->samples || j->tokens, "epochs", "--samples or --tokens", said);
    warn_if_unused(j, j->samples || j->tokens || j->steps, "price|energy-price",
                   "--samples, --tokens or --steps", said);
    int64_t samples_in_step = size_mul(j->batch, j->grad_accum);
    int64_t tokens_in_step = size_mul(samples_in_step, j->seq);
    if (tokens_in_step == TOO_LARGE)
        return refuse(err, "--batch times --seq times --grad-accum overflows 63 bits; lower one");
    if (j->steps || !(j->samples || j->tokens))
        return TRAINFIT_OK;

    /* As in transformers' Trainer, each epoch ends with a step for what is left over. */
    int64_t in_epoch =
        j->samples ? ceil_div(j->samples, samples_in_step) : ceil_div(j->tokens, tokens_in_step);
    double steps = (double)in_epoch * j->epochs;
    steps = fabs(steps - round(steps)) < steps * 1e-15 ? round(steps) : ceil(steps);
    if (steps >= 0x1p63)
        return refuse(err, "the number of steps overflows 63 bits; lower --epochs");
    j->steps = (int64_t)steps;
    if (j->samples && has_tokens)
        add_note(said, NOTE_ASSUMPTION, "Every sample is %s tokens long.",
                 grouped_label((double)j->seq).text);
    return TRAINFIT_OK;
}
