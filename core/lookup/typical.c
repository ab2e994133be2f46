#include "lookup/typical.h"

#include <math.h>

#include "base/strings.h"
#include "families/registry.h"

/* Proportions of today's open decoders: 128 channels of width for each layer of depth, an MLP 3.5
 * times as wide, four query heads to a key head, and a vocabulary that grows with the model. */
static void choose_shape(double parameters, model *m)
{
    const double width_per_layer = 128;
    const double mlp_ratio = 3.5;
    const double per_layer = 2.5 + 3 * mlp_ratio; /* parameters, in units of the width squared */

    m->vocab = parameters < 1e9 ? 32000 : 128000;
    m->tied = parameters < 5e9;
    double tables = (double)m->vocab * (m->tied ? 1 : 2);
    double ideal_width = cbrt(parameters * width_per_layer / per_layer);
    ideal_width = fmin(ideal_width, parameters / tables / 2);
    m->head_dim = ideal_width < 2048 ? 64 : 128;
    m->rotary_dim = m->head_dim;
    m->heads = max64(4, 4 * llround(ideal_width / (double)m->head_dim / 4));
    m->kv_heads = m->heads / 4;
    m->hidden = m->heads * m->head_dim;

    /* Depth, and then the MLP's width, take up what the rounding above left over. */
    double width = (double)m->hidden;
    double in_layers = parameters - tables * width;
    m->layers = max64(1, llround(in_layers / (per_layer * width * width)));
    double inner = (in_layers / (double)m->layers - 2.5 * width * width) / (3 * width);
    m->inner = 64 * max64(1, llround(inner / 64));
}

trainfit_status model_of_size(const char *target, double parameters, model *m, notes *said,
                              trainfit_error *err)
{
    if (parameters < 1e7 || parameters > 1e13)
        return refuse(err, "%s: a bare size must be from 10m to 10t; or give a config.json",
                      target);
    start_plain_decoder(m);
    m->activation = ACT_SILU;
    m->max_positions = 131072;
    copy_string(m->name, sizeof m->name, target);
    choose_shape(parameters, m);
    add_note(said, NOTE_ASSUMPTION, "model_shape",
             "The shape is assumed: a Llama-style decoder of %lld layers, width %lld, MLP %lld and "
             "vocabulary %lld. Give a config.json for your own.",
             (long long)m->layers, (long long)m->hidden, (long long)m->inner, (long long)m->vocab);
    return TRAINFIT_OK;
}
