#include "trainers/loop.h"

void train_ms_swift(graph *g, const model *m)
{
    train_plain(g, m);
}
