/* The verbs that a trainer's file is written in. Each stands for a line of a training loop. */
#pragma once

#include "networks/network.h"
#include "parallel/parallel.h"

/* A trainer writes the whole run into the graph: the set-up, and one step. */
#define DECLARE_TRAINER(id, name) void train_##id(graph *g, const model *m);
TRAINERS(DECLARE_TRAINER)

/* from_pretrained, and get_peft_model if the spec has adapters. A run may load several. */
network load_network(graph *g, const model *m);

/* A batch on the device, which stays there. A network runs on any number of shapes. */
micro_batch collate(graph *g, const network *net, batch_shape size);

/* ---- The schedule. What comes before the step is the set-up, which runs once. ---- */

void begin_step(graph *g);

/* The micro-step between these two stands for `times` of them. */
void begin_repeated(graph *g);
void end_repeated(graph *g, int64_t times);

/* ---- A micro-step ---- */

/* As leaving or entering DDP's and FSDP's no_sync(). */
void set_gradient_sync(graph *g, bool sync);

/* The task's forward passes and its loss, under autocast. */
model_outputs compute_loss(graph *g, const network *net, const micro_batch *batch);

void backward(graph *g, tensor *loss);

/* The loop's last reference to the loss goes, and with it the autograd graph. */
void drop_graph(graph *g);

/* ---- After the micro-steps ---- */

void clip_gradients(graph *g);

/* optimizer.step() and zero_grad(). */
void step_optimizer(graph *g);

/* One batch under no_grad, at the spec's size for evaluation. */
void evaluate(graph *g, const network *net, const micro_batch *batch);

void save_checkpoint(graph *g);
