#include "trainers/transformers.h"

void train_ms_swift(graph *g, const model *m)
{
    network net = load_network(g, m);
    run_trainer(g, &net, trainer_loss);
}
