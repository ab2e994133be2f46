#include "layers/as_stored.h"

#include "torch/parameters.h"
#include "torch/selection.h"

static bool is_inside(const graph *g, int32_t module, const char *name)
{
    for (; module != NO_MODULE; module = g->program->modules[module].parent)
        if (g->program->modules[module].name && strcmp(g->program->modules[module].name, name) == 0)
            return true;
    return false;
}

static bool format_reaches(const graph *g, const model *m, const parameter *p)
{
    if (m->stored.format == STORED_MXFP4)
        return is_inside(g, p->module, "experts");
    if (m->stored.format == STORED_GPTQ) /* which works through the decoder's layers */
        return layer_of(g->program, p->module) != NO_MODULE &&
               (!m->multimodal || is_inside(g, p->module, "language_model"));
    return m->stored.format != STORED_BITSANDBYTES || p->kind == PARAMETER_QUANTIZED;
}

static bool is_skipped(const graph *g, const model *m, const parameter *p)
{
    char path[256];
    if (!m->stored.skips)
        return false;
    program_module_path(g->program, p->module, path, sizeof path);
    return stored_skips(&m->stored, path);
}

void adopt_stored_format(graph *g, const model *m, parameter *first)
{
    if (!g->spec->quant.as_stored)
        return;
    for (parameter *p = first; p; p = p->next) {
        if (p->use < USE_LINEAR || p->value.needs_grad)
            continue;
        bool quantized = format_reaches(g, m, p) && !is_skipped(g, m, p);
        if (!quantized) {
            leave_unquantized(g, p);
        } else if (m->stored.format != STORED_BITSANDBYTES) {
            p->kind = PARAMETER_QUANTIZED;
            p->stored = &m->stored;
            if (p->use == USE_CONV1D)
                p->value.l = contiguous_layout(FIXED(dim(&p->value, 1), dim(&p->value, 0)));
        }
    }
}
