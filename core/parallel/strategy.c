#include "parallel/strategy.h"

void collective(graph *g, op_kind kind, int64_t bytes, double overlap)
{
    if (g->parallel->ranks == 1 || bytes == 0)
        return;
    program_op *op = launch(g, kind, U8);
    set_dims(g, op, (const int64_t[]){g->parallel->ranks, g->spec->mesh.tensor, 1, 1}, DIMS);
    op->traffic.fixed = bytes;
    op->overlap = (float)overlap;
}

void release_storage(graph *g, int32_t *storage)
{
    keep_storage(g, *storage);
    *storage = NO_STORAGE;
}

void hold_shard(graph *g, const char *name, int64_t bytes)
{
    program_inventory *sums = &g->program->inventory;
    g->place = g->spec->offload == OFFLOAD_ALL ? ON_HOST : ON_DEVICE;
    hold_forever(g, name, bytes, ROLE_WEIGHT);
    if (g->spec->task == TASK_DPO && !has_adapters(g->spec)) {
        hold_forever(g, "reference model", bytes, ROLE_WEIGHT);
        tally(g, g->module, &sums->reference_bytes, g->place == ON_HOST ? 0 : bytes);
    }
    if (g->place == ON_DEVICE)
        tally(g, g->module, &sums->local_weight_bytes, bytes);
    g->place = ON_DEVICE;
}

void unload_weights(graph *g, parallel *p)
{
    program *prog = g->program;
    for (const unit *u = p->units; u < p->units + p->count; u++)
        for (const member *m = u->members; m; m = m->next)
            prog->tensors[m->parameter->value.storage].dies = 0;
    /* No storage is read by its number from here on: what stays is never freed. */
    for (parameter *one = g->parameters; one; one = one->next)
        one->value.storage = one->value.base->storage = NO_STORAGE;

    int32_t kept = 0;
    prog->op_count = 0;
    for (int32_t i = 0; i < prog->tensor_count; i++) {
        if (prog->tensors[i].dies == NEVER) {
            g->module = prog->tensors[i].module;
            launch(g, OP_ALLOCATE, U8);
            prog->tensors[kept] = prog->tensors[i];
            prog->tensors[kept++].born = prog->op_count - 1;
        }
    }
    g->module = NO_MODULE;
    prog->tensor_count = kept;
    prog->inventory.local_weight_bytes = prog->inventory.scale_bytes;
    p->sharded = true;
}

void pass_whole_model(graph *g, int upcast_factor)
{
    const program_inventory *sums = &g->program->inventory;
    hold_bytes(g, "whole model", size_mul(sums->weight_bytes - sums->scale_bytes, upcast_factor),
               ROLE_WEIGHT);
}
