/* What models with bidirectional attention share. */
#pragma once

#include "layers/attention.h"
#include "networks/family.h"

typedef struct {
    int32_t module;
    linear_layer q, k, v;
} projections;

/* Queries from `x`, and keys and values from `source`; the output is [B, T, H × D]. The caller
 * fills in the rest of `in`, and holds its three tensors until its own module returns. */
attended attend_to(graph *g, const model *m, const projections *p, attention_inputs *in, tensor *x,
                   tensor *source);
void keep_projected(graph *g, const attention_inputs *in);

/* x[:, 0] */
tensor *first_token(graph *g, tensor *x);

/* CrossEntropyLoss over the last axis of the logits. */
model_outputs classify(graph *g, tensor *logits, tensor *labels);

/* As a model's last layer, it is never quantized. */
linear_layer new_classifier(graph *g, const model *m, int64_t labels);

/* Eager attention's softmax, in whatever type autocast leaves it. */
tensor *softmax_without_cast(graph *g, const attention_inputs *in, tensor *scores,
                             tensor *locals[2]);

/* In the order of a family's classes under `architectures`. */
typedef enum { HEAD_NONE, HEAD_CLASSIFIER, HEAD_TOKEN_CLASSIFIER, HEAD_MASKED_LM } head_kind;

typedef struct {
    head_kind kind;
    int64_t labels;
} task_head;

/* Also reads the dropouts, whose default is `dropout`. */
task_head read_head(config_reader *c, const char *classes, double dropout);
void note_head(task_head head, notes *said);
