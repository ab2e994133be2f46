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
    tensor *tokens = new_input(g, "input_ids", size.seq, I64);
    tensor *padding = size.padded ? new_input(g, "attention_mask", size.seq, I64) : NULL;
    return (micro_batch){tokens, padding, tokens};
}
