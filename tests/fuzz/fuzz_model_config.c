/* A model's config.json, into a plan. */
#include "harness.h"

void fuzz_one(const fuzz_input *in)
{
    check_plan(FIRST_FILE, "gpu=h100", in);
}
