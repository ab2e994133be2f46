#include "trainers/loop.h"

void train_torchtune(graph *g, const model *m)
{
    train_plain(g, m);
}
