#include <unistd.h>

#include "cli.h"

static int draw_progress(void *context, double done, const char *doing)
{
    enum { CELLS = 40 };
    static const char full[CELLS + 1] = "########################################";
    int *shown = context;
    int percent = (int)(done * 100);
    if (percent != *shown)
        fprintf(stderr, "\r[%-*.*s] %3d%% %-16s", CELLS, (int)(done * CELLS), full, percent, doing);
    *shown = percent;
    return 0;
}

static int calibrate(const arguments *given)
{
    trainfit_error err;
    trainfit_result *result = NULL;
    int shown = -1;
    trainfit_status status =
        trainfit_options_set(given->options, "output",
                             given->own_value ? given->own_value : "trainfit-profile.json", &err);
    if (status == TRAINFIT_OK)
        status = trainfit_calibrate(given->options, isatty(STDERR_FILENO) ? draw_progress : NULL,
                                    &shown, &result, &err);
    if (shown >= 0)
        fprintf(stderr, "\r%70s\r", "");
    return print_answer(status, result, &err, given->json);
}

const command calibrate_command = {
    .name = "calibrate",
    .summary = "measure this machine into a profile, for plan --profile",
    .usage = "Usage: trainfit calibrate [options] [--json]\n\n"
             "Measures matmul rates, memory bandwidth and launch latency on the first GPU, with\n"
             "cuBLAS, or on the CPU, with OpenBLAS, and writes them as a profile.\n\n",
    .has_options = true,
    .own_flag = {.name = "output"},
    .run = calibrate,
};
