#include "trainers/loop.h"

void train_transformers(graph *g, const model *m)
{
    train_plain(g, m);
}
