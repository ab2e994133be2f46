/* Facts from LLaMA-Factory 0.9.5's model/adapter.py, and the trainers in train/sft, dpo and rm. */
#include "torch/ops.h"
#include "trainers/transformers.h"

static tensor *upcast_log_probs(graph *g, tensor *logits, tensor *labels)
{
    tensor *wide = with_role(g, cast(g, logits, F32), ROLE_LOGITS);
    tensor *log_probs = gathered_log_probs(g, wide, labels);
    keep(g, wide);
    return log_probs;
}

static model_outputs dpo_loss(graph *g, const network *net, const micro_batch *batch)
{
    return preference_loss(g, net, batch, upcast_log_probs);
}

void train_llama_factory(graph *g, const model *m)
{
    network net = load_network(g, m);
    run_trainer(g, &net, g->spec->task == TASK_DPO ? dpo_loss : trainer_loss);
}
