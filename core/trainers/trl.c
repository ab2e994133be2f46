#include "trainers/loop.h"

void train_trl(graph *g, const model *m)
{
    train_plain(g, m);
}
