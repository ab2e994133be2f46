#include "sim/rotary.h"

#include "sim/fused.h"
#include "sim/ops.h"
#include "sim/parameters.h"

rotary_layer new_rotary(graph *g, int32_t module, const model *m)
{
    shape size = FIXED(m->rotary_dim / 2);
    rotary_layer layer = {module, declare(g, module, "inv_freq", size, PARAMETER_BUFFER)};
    declare(g, module, "original_inv_freq", size, PARAMETER_BUFFER);
    return layer;
}

rotation rotary_tables(graph *g, const rotary_layer *layer, tensor *positions, dtype type)
{
    scope s = enter(g, layer->module, positions);
    tensor *column = cast(g, reshape(g, positions, FIXED(1, dim(positions, 1), 1)), F32);
    tensor *angles = rows_times(g, column, layer->frequencies, dim(layer->frequencies, 0), F32);
    tensor *doubled = concatenate(g, angles, angles);
    tensor *cos = mul_scalar(g, pointwise(g, "cos", F32, doubled, NULL));
    tensor *sin = mul_scalar(g, pointwise(g, "sin", F32, doubled, NULL));
    rotation tables = {.cos = cast(g, cos, type)};
    tables.sin = cast(g, sin, type);
    const tensor *locals[] = {column, angles, doubled, cos, sin};
    for (size_t i = 0; i < COUNT(locals); i++)
        keep(g, locals[i]);
    leave(g, s, NULL);
    return tables;
}

/* x * cos + rotate_half(x) * sin */
static tensor *rotate(graph *g, rotation by, tensor *x)
{
    tensor *straight = mul(g, x, by.cos);
    tensor *first = slice(g, x, -1, dim(x, -1) / 2);
    tensor *second = slice(g, x, -1, dim(x, -1) / 2);
    tensor *swapped = concatenate(g, mul_scalar(g, second), first);
    return add(g, straight, mul(g, swapped, by.sin));
}

void apply_rotation(graph *g, const model *m, rotation by, tensor **query, tensor **key)
{
    if (fuses(g, FUSE_ROPE) && dim(by.cos, -1) == dim(*query, -1)) {
        *query = fused_rotation(g, *query, by.cos, by.sin);
        *key = fused_rotation(g, *key, by.cos, by.sin);
        return;
    }
    tensor *given[2] = {*query, *key};
    tensor *turned[2] = {*query, *key};
    tensor *passed[2] = {0};
    for (int i = 0; i < 2 && m->family->fused_projections; i++) {
        turned[i] = slice(g, given[i], -1, m->rotary_dim);
        passed[i] = slice(g, given[i], -1, m->head_dim - m->rotary_dim);
    }
    for (int i = 0; i < 2; i++) {
        turned[i] = rotate(g, by, turned[i]);
        if (passed[i])
            turned[i] = concatenate(g, turned[i], passed[i]);
    }
    bool narrows = m->family->rope_in_fp32;
    *query = narrows ? cast(g, turned[0], given[0]->type) : turned[0];
    *key = narrows ? cast(g, turned[1], given[1]->type) : turned[1];
    for (int i = 0; i < 2; i++) {
        keep(g, given[i]);
        keep(g, turned[i]);
    }
}
