/* A record, into a report. The second file is a plan if "plan" is set, or else another record. */
#include <string.h>

#include "harness.h"

void fuzz_one(const fuzz_input *in)
{
    bool two = in->has_second && !strstr(in->words, "plan");
    const char *paths[] = {FIRST_FILE, two ? SECOND_FILE : NULL, NULL};
    trainfit_options *options = fuzz_options("report", "", in);
    trainfit_result *result = NULL;
    trainfit_error err = {""};
    trainfit_status status = trainfit_report(paths, options, &result, &err);
    check_answer(status, result, &err);
    trainfit_options_free(options);
}
