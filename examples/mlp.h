/* A multilayer perceptron with ReLU, trained on mean squared error with Adam, over OpenBLAS. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MOST_LAYERS = 8 };

typedef struct {
    int layers, most_rows;
    int width[MOST_LAYERS + 1];
    size_t start[MOST_LAYERS + 1]; /* of each layer's [out, in] weights, which its biases follow */

    /* One block of three: the parameters, and Adam's two moments of them. */
    float *parameters;
    size_t count;
    int64_t steps;

    float *gradients;
    float *values[MOST_LAYERS + 1]; /* [rows, width]: the inputs, and each layer's outputs */
    float *errors[2];               /* the loss's gradient in two neighbouring layers' values */
} mlp;

/* `widths` has `layers` + 1 entries. NULL if memory ran out. */
mlp *mlp_new(const int *widths, int layers, int most_rows, uint32_t seed);
void mlp_free(mlp *net);

/* Of the `rows` inputs in `values[0]`. */
double mlp_loss(mlp *net, const float *targets, int rows);

/* Each follows the one before. */
void mlp_backward(mlp *net, const float *targets, int rows);
void mlp_update(mlp *net, float rate);

/* From -1 to 1. */
float uniform(uint32_t *state);
