/* A training config and the DeepSpeed or accelerate file beside it, into a plan; with "allow", into
 * the lines that `fit` would change. */
#include <string.h>

#include "harness.h"

void fuzz_one(const fuzz_input *in)
{
    if (!strstr(in->words, "allow=")) {
        check_plan(FIRST_FILE, "gpu=h100", in);
        return;
    }
    trainfit_options *options = fuzz_options("fit", "gpu=h100", in);
    trainfit_result *result = NULL;
    trainfit_error err = {""};
    trainfit_status status = trainfit_fit(FIRST_FILE, options, &result, &err);
    check_answer(status, result, &err);
    trainfit_options_free(options);
}
