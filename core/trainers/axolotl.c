#include "trainers/loop.h"

void train_axolotl(graph *g, const model *m)
{
    train_plain(g, m);
}
