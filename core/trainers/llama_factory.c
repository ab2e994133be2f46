#include "trainers/loop.h"

void train_llama_factory(graph *g, const model *m)
{
    train_plain(g, m);
}
