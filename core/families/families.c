/* Which file builds which layout. */
#include "families/families.h"

#include "layers/as_stored.h"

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

language_model new_language_model(graph *g, const model *m)
{
    static language_model (*const builders[])(graph *,
                                              const model *) = {[LAYOUT_LLAMA] = new_llama,
                                                                [LAYOUT_GPT2] = new_gpt2,
                                                                [LAYOUT_GEMMA4] = new_gemma4,
                                                                [LAYOUT_NEMOTRON] = new_nemotron};
    parameter **first = g->parameters_end;
    language_model lm = builders[m->family->layout](g, m);
    adopt_stored_format(g, m, *first);
    return lm;
}

network new_network(graph *g, const model *m)
{
    static network (*const builders[])(graph *, const model *) = {[LAYOUT_BERT] = new_bert,
                                                                  [LAYOUT_T5] = new_t5,
                                                                  [LAYOUT_VIT] = new_vit,
                                                                  [LAYOUT_MLP] = new_perceptron};
    if (model_is_causal(m))
        return new_causal_model(g, m);
    parameter **first = g->parameters_end;
    network net = builders[m->family->layout](g, m);
    adopt_stored_format(g, m, *first);
    return net;
}
