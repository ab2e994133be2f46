/* A launch script and the config that it names, into a plan; with "allow", into the arguments that
 * `fit` would change. */
#include <string.h>

#include "harness.h"

void fuzz_one(const fuzz_input *in)
{
    static const char *const words[] = {"bash", FIRST_FILE, "--seed", "1", NULL};
    bool fits = strstr(in->words, "allow=");
    trainfit_options *options = fuzz_options(fits ? "fit" : "plan", "gpu=h100", in);
    trainfit_result *result = NULL;
    trainfit_error err = {""};
    trainfit_status status =
        (fits ? trainfit_fit_command : trainfit_plan_command)(words, options, &result, &err);
    check_answer(status, result, &err);
    trainfit_options_free(options);
}
