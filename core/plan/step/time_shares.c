#include <stdlib.h>
#include <string.h>

#include "plan/step/portrait.h"

enum { MOST_PATTERNS = 512 };

static work_kind work_of(const trace_op *op)
{
    if (uses_link(op))
        return has_dims(op) ? WORK_COMMUNICATION : WORK_OFFLOAD;
    if (is_attention(op) || is_product(op))
        return is_product(op) ? WORK_PRODUCTS : WORK_ATTENTION;
    return op->kind == OP_DEQUANTIZE ? WORK_DEQUANTIZING : WORK_ELEMENTWISE;
}

/* "layers.12.fc1" becomes "layers.*.fc1". */
static void star_indices(char *path)
{
    char *out = path;
    for (const char *c = path; *c;) {
        size_t digits = out == path || out[-1] == '.' ? strspn(c, "0123456789") : 0;
        bool index = digits && (c[digits] == '.' || !c[digits]);
        *out++ = (char)(index ? '*' : *c);
        c += index ? digits : 1;
    }
    *out = '\0';
}

static int slowest_first(const void *a, const void *b)
{
    const module_time *x = a;
    const module_time *y = b;
    if (x->seconds == y->seconds)
        return strcmp(x->path, y->path);
    return x->seconds > y->seconds ? -1 : 1;
}

static void list_modules(const trace *t, const double *seconds, module_time *all, time_shares *out)
{
    int count = 0;
    for (int32_t module = 0; module < t->module_count; module++) {
        if (seconds[module] == 0)
            continue;
        module_time one = {"", 0};
        trace_module_path(t, module, one.path, sizeof one.path);
        star_indices(one.path);
        int at = 0;
        while (at < count && strcmp(all[at].path, one.path) != 0)
            at++;
        if (at == MOST_PATTERNS) { /* the faster half will not be listed */
            qsort(all, MOST_PATTERNS, sizeof *all, slowest_first);
            at = count = MOST_PATTERNS / 2;
        }
        if (at == count)
            all[count++] = one;
        all[at].seconds += seconds[module];
    }
    qsort(all, (size_t)count, sizeof *all, slowest_first);
    out->module_count = (int)min64(count, MODULES_LISTED);
    memcpy(out->modules, all, (size_t)out->module_count * sizeof *all);
}

static void add_operators(const step_view *v, double *by_module, time_shares *out)
{
    const trace *t = v->trace;
    phase pass = PHASE_FORWARD;
    for (int32_t i = t->step_begin, end = i; i < t->op_count; i++) {
        const trace_op *op = &t->ops[i];
        if (i == end) {
            pass = op->phase;
            end = pass_end(t, i);
        }
        double seconds = op_seconds(v, i) * op_runs(v, i);
        *(op->recomputed ? &out->recomputing : &out->by_phase[pass]) += seconds;
        out->by_work[work_of(op)] += v->pace[i].busy * op_runs(v, i);
        out->by_work[WORK_WAITING] += v->pace[i].waiting * op_runs(v, i);
        if (op->module != NO_MODULE && op->phase != PHASE_OPTIMIZER)
            by_module[op->module] += seconds;
    }
}

trainfit_status share_out_time(const step_view *v, time_shares *out)
{
    *out = (time_shares){0};
    double *by_module = calloc((size_t)v->trace->module_count + 1, sizeof *by_module);
    module_time *patterns = calloc(MOST_PATTERNS, sizeof *patterns);
    bool allocated = by_module && patterns;
    if (allocated) {
        add_operators(v, by_module, out);
        list_modules(v->trace, by_module, patterns, out);
    }
    free(by_module);
    free(patterns);
    return allocated ? TRAINFIT_OK : out_of_memory(v->planner.err);
}
