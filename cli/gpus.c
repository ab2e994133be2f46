#include "cli.h"

static int gpus(const arguments *given)
{
    trainfit_error err;
    trainfit_result *result = NULL;
    trainfit_status status = trainfit_gpus(given->operands[0], &result, &err);
    return print_answer(status, result, &err, given->json);
}

const command gpus_command = {
    .name = "gpus",
    .summary = "the GPUs that it knows",
    .usage = "Usage: trainfit gpus [NAME] [--json]\n\n"
             "Lists the GPUs that --gpu knows, or resolves one NAME: an id, a short form such\n"
             "as a100 or 4090, or the whole name that a driver reports.\n",
    .most_operands = 1,
    .offers = OFFER_GPUS,
    .run = gpus,
};
