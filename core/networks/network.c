#include "networks/network.h"

tensor *new_input(graph *g, const char *name, int64_t width, dtype type)
{
    tensor *input = allocate(g, name, BATCHED(g->batch, width), type);
    keep_forever(g, input);
    return input;
}

micro_batch collate_tokens(graph *g, const void *self, batch_shape size)
{
    (void)self;
    micro_batch batch = {.inputs = new_input(g, "input_ids", size.seq, I64)};
    batch.labels = batch.inputs;
    if (size.boundaries == PADDING_MASK)
        batch.padding = new_input(g, "attention_mask", size.seq, I64);
    if (size.boundaries >= POSITION_IDS)
        batch.positions = new_input(g, "position_ids", size.seq, I64);
    if (size.boundaries == DENSE_MASK) {
        batch.padding = allocate(g, "attention_mask", BATCHED(g->batch, 1, size.seq, size.seq),
                                 g->spec->quant.compute_type);
        keep_forever(g, batch.padding);
    }
    return batch;
}
