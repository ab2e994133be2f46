/* Settles the options that depend on the model. */
#include "base/units.h"
#include "plan/resolve.h"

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
    return TRAINFIT_OK;
}
