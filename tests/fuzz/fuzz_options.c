/* Sizes, counts and every other option's value. The first file is one line that says what is asked:
 * "budget", "fit" (for which the second file is a CSV of prices), or else the target of a plan. */
#include <stdio.h>
#include <string.h>

#include "harness.h"

void fuzz_one(const fuzz_input *in)
{
    char asked[256];
    snprintf(asked, sizeof asked, "%.*s", (int)strcspn(in->text, "\n"), in->text);
    bool fit = strcmp(asked, "fit") == 0;
    if (!fit && strcmp(asked, "budget") != 0) {
        check_plan(asked, "gpu=h100", in);
        return;
    }
    trainfit_options *options = fuzz_options(asked, fit ? "gpu=h100" : "", in);
    trainfit_result *result = NULL;
    trainfit_error err = {""};
    trainfit_status status = fit ? trainfit_fit("mlp:8,8", options, &result, &err)
                                 : trainfit_budget(options, &result, &err);
    check_answer(status, result, &err);
    trainfit_options_free(options);
}
