/* Calibrates an MLP that really trains, from C alone: example_calibrate [REPORT.json] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <trainfit.h>

#include "mlp.h"

#define MODEL "mlp:7,256,256,4"
enum { INPUTS = 7, HIDDEN = 256, OUTPUTS = 4, BATCH = 4096, SAMPLES = 16 * BATCH };

typedef struct {
    mlp *net;
    float features[SAMPLES][INPUTS], targets[SAMPLES][OUTPUTS];
    float wanted[BATCH][OUTPUTS];
    float *kept;
    int64_t kept_steps;
} training;

static size_t state_bytes(const mlp *net)
{
    return 3 * net->count * sizeof(float);
}

static int train(void *context, const int64_t *items, int64_t count, double *loss)
{
    training *t = context;
    for (int64_t i = 0; i < count; i++) {
        memcpy(t->net->values[0] + i * INPUTS, t->features[items[i]], sizeof t->features[0]);
        memcpy(t->wanted[i], t->targets[items[i]], sizeof t->targets[0]);
    }
    *loss = mlp_loss(t->net, (const float *)t->wanted, (int)count);
    mlp_backward(t->net, (const float *)t->wanted, (int)count);
    mlp_update(t->net, 1e-3F);
    return 0;
}

static int validate(void *context)
{
    training *t = context;
    for (int first = 0; first < SAMPLES; first += BATCH) {
        memcpy(t->net->values[0], t->features + first, BATCH * sizeof t->features[0]);
        mlp_loss(t->net, (const float *)(t->targets + first), BATCH);
    }
    return 0;
}

static int save_checkpoint(void *context, const char *path)
{
    const mlp *net = ((training *)context)->net;
    FILE *file = fopen(path, "wb");
    if (!file)
        return 1;
    size_t written = fwrite(net->parameters, state_bytes(net), 1, file);
    return fclose(file) != 0 || written != 1;
}

static int keep_state(void *context)
{
    training *t = context;
    t->kept = malloc(state_bytes(t->net));
    if (!t->kept)
        return 1;
    memcpy(t->kept, t->net->parameters, state_bytes(t->net));
    t->kept_steps = t->net->steps;
    return 0;
}

static int restore_state(void *context)
{
    training *t = context;
    memcpy(t->net->parameters, t->kept, state_bytes(t->net));
    t->net->steps = t->kept_steps;
    free(t->kept);
    return 0;
}

/* The plan of the same model counts its operators. */
static trainfit_status count_flops(double *flops, trainfit_error *err)
{
    trainfit_result *plan = NULL;
    double biases = 0;
    trainfit_status status = trainfit_plan(MODEL, NULL, &plan, err);
    trainfit_result_number(plan, "compute.forward_flops_per_item", flops);
    trainfit_result_number(plan, "compute.forward_bias_flops_per_item", &biases);
    trainfit_result_free(plan);
    *flops += biases;
    return status;
}

static trainfit_status calibrate(training *t, trainfit_result **report, trainfit_error *err)
{
    struct {
        const char *key;
        double value;
    } settings[] = {{"flops-per-item", 0}, {"samples", SAMPLES},    {"batch", BATCH},
                    {"steps", 50},         {"total-steps", 100000}, {"seed", 0}};
    trainfit_options *options = NULL;
    trainfit_status status = count_flops(&settings[0].value, err);
    if (status == TRAINFIT_OK)
        status = trainfit_options_new("calibrate-model", &options, err);
    for (size_t i = 0; i < sizeof settings / sizeof *settings && status == TRAINFIT_OK; i++) {
        char value[32];
        snprintf(value, sizeof value, "%.0f", settings[i].value);
        status = trainfit_options_set(options, settings[i].key, value, err);
    }
    const trainfit_trainer trainer = {.size = sizeof trainer,
                                      .context = t,
                                      .train = train,
                                      .validate = validate,
                                      .save_checkpoint = save_checkpoint,
                                      .keep_state = keep_state,
                                      .restore_state = restore_state};
    if (status == TRAINFIT_OK)
        status = trainfit_calibrate_model(&trainer, options, report, err);
    trainfit_options_free(options);
    return status;
}

int main(int argc, char **argv)
{
    static training t;
    uint32_t seed = 1;
    for (int row = 0; row < SAMPLES; row++) {
        for (int i = 0; i < INPUTS; i++)
            t.features[row][i] = uniform(&seed);
        for (int i = 0; i < OUTPUTS; i++)
            t.targets[row][i] = sinf(2 * t.features[row][i]) + t.features[row][i + 3] / 2;
    }
    t.net = mlp_new((const int[]){INPUTS, HIDDEN, HIDDEN, OUTPUTS}, 3, BATCH, seed);

    trainfit_error err = {"out of memory"};
    trainfit_result *report = NULL;
    trainfit_status status = t.net ? calibrate(&t, &report, &err) : TRAINFIT_NO_MEMORY;
    if (status == TRAINFIT_OK && argc > 1)
        status = trainfit_save_json(trainfit_result_json(report), argv[1], &err);
    if (status == TRAINFIT_OK)
        printf("%s", trainfit_result_text(report, false));
    else
        fprintf(stderr, "%s\n", err.message);
    trainfit_result_free(report);
    mlp_free(t.net);
    return status == TRAINFIT_OK ? 0 : 1;
}
