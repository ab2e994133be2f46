/* Which file builds which layout. */
#include "sim/families/families.h"

tensor *new_input(graph *g, const char *name, int64_t width, dtype type)
{
    tensor *input = allocate(g, name, BATCHED(g->batch, width), type);
    keep_forever(g, input);
    return input;
}

language_model new_language_model(graph *g, const model *m)
{
    return m->family->layout == LAYOUT_GPT2 ? new_gpt2(g, m) : new_llama(g, m);
}

network new_network(graph *g, const model *m)
{
    return m->family->layout == LAYOUT_MLP ? new_perceptron(g, m) : new_causal_model(g, m);
}
