/* A profile, into a plan. */
#include "harness.h"

void fuzz_one(const fuzz_input *in)
{
    write_bytes(SECOND_FILE, in->text, in->length);
    check_plan("mlp:64,256,8", "profile steps=100", in);
}
