#include "mlp.h"

#include <cblas.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

float uniform(uint32_t *state)
{
    *state = *state * 1664525U + 1013904223U;
    return (float)(*state >> 8) / (1 << 23) - 1;
}

mlp *mlp_new(const int *widths, int layers, int most_rows, uint32_t seed)
{
    mlp *net = layers >= 1 && layers <= MOST_LAYERS ? calloc(1, sizeof *net) : NULL;
    if (!net)
        return NULL;
    net->layers = layers;
    net->most_rows = most_rows;
    int widest = 1;
    bool allocated = true;
    for (int i = 0; i <= layers; i++) {
        net->width[i] = widths[i];
        net->start[i] = i ? net->start[i - 1] + (size_t)widths[i] * (widths[i - 1] + 1U) : 0;
        net->values[i] = calloc((size_t)most_rows * widths[i], sizeof(float));
        allocated &= net->values[i] != NULL;
        widest = widths[i] > widest ? widths[i] : widest;
    }
    net->count = net->start[layers];
    net->parameters = calloc(3 * net->count, sizeof(float));
    net->gradients = calloc(net->count, sizeof(float));
    for (int i = 0; i < 2; i++)
        net->errors[i] = calloc((size_t)most_rows * widest, sizeof(float));
    if (!allocated || !net->parameters || !net->gradients || !net->errors[0] || !net->errors[1]) {
        mlp_free(net);
        return NULL;
    }
    for (int i = 0; i < layers; i++)
        for (size_t at = net->start[i]; at < net->start[i + 1]; at++)
            net->parameters[at] = uniform(&seed) / sqrtf((float)widths[i]);
    return net;
}

void mlp_free(mlp *net)
{
    if (!net)
        return;
    for (int i = 0; i <= net->layers; i++)
        free(net->values[i]);
    free(net->errors[0]);
    free(net->errors[1]);
    free(net->gradients);
    free(net->parameters);
    free(net);
}

double mlp_loss(mlp *net, const float *targets, int rows)
{
    for (int i = 0; i < net->layers; i++) {
        int in = net->width[i];
        int out = net->width[i + 1];
        const float *weights = net->parameters + net->start[i];
        float *y = net->values[i + 1];
        for (size_t row = 0; row < (size_t)rows; row++)
            memcpy(y + row * out, weights + (size_t)out * in, out * sizeof *y);
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, out, in, 1, net->values[i], in,
                    weights, in, 1, y, out);
        for (size_t at = 0; i + 1 < net->layers && at < (size_t)rows * out; at++)
            y[at] = y[at] > 0 ? y[at] : 0;
    }
    size_t count = (size_t)rows * net->width[net->layers];
    double sum = 0;
    for (size_t at = 0; at < count; at++)
        sum += pow(net->values[net->layers][at] - targets[at], 2);
    return sum / (double)count;
}

void mlp_backward(mlp *net, const float *targets, int rows)
{
    size_t count = (size_t)rows * net->width[net->layers];
    for (size_t at = 0; at < count; at++)
        net->errors[net->layers % 2][at] =
            2 * (net->values[net->layers][at] - targets[at]) / (float)count;

    for (int i = net->layers - 1; i >= 0; i--) {
        int in = net->width[i];
        int out = net->width[i + 1];
        const float *above = net->errors[(i + 1) % 2];
        float *below = net->errors[i % 2];
        float *of_weights = net->gradients + net->start[i];
        float *of_biases = of_weights + (size_t)out * in;
        cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, out, in, rows, 1, above, out,
                    net->values[i], in, 0, of_weights, in);
        memset(of_biases, 0, out * sizeof *of_biases);
        for (size_t row = 0; row < (size_t)rows; row++)
            cblas_saxpy(out, 1, above + row * out, 1, of_biases, 1);
        if (i == 0)
            break;
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, in, out, 1, above, out,
                    net->parameters + net->start[i], in, 0, below, in);
        for (size_t at = 0; at < (size_t)rows * in; at++) {
            float error = below[at];
            below[at] = net->values[i][at] > 0 ? error : 0;
        }
    }
}

void mlp_update(mlp *net, float rate)
{
    const float first_decay = 0.9F;
    const float second_decay = 0.999F;
    net->steps++;
    float first_share = 1 - powf(first_decay, (float)net->steps);
    float second_share = 1 - powf(second_decay, (float)net->steps);
    float *first = net->parameters + net->count;
    float *second = first + net->count;
    for (size_t at = 0; at < net->count; at++) {
        float gradient = net->gradients[at];
        first[at] += (1 - first_decay) * (gradient - first[at]);
        second[at] += (1 - second_decay) * (gradient * gradient - second[at]);
        net->parameters[at] -=
            rate * first[at] / first_share / (sqrtf(second[at] / second_share) + 1e-8F);
    }
}
