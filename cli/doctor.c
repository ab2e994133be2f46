#include "cli.h"

static int doctor(const arguments *given)
{
    trainfit_error err;
    trainfit_result *result = NULL;
    trainfit_status status = trainfit_doctor(&result, &err);
    return print_answer(status, result, &err, given->json);
}

const command doctor_command = {
    .name = "doctor",
    .summary = "which drivers and libraries load here, and why others do not",
    .usage = "Usage: trainfit doctor [--json]\n\n"
             "Tries each device back end, each library that is loaded on demand, and the Hub's\n"
             "cache. For one that cannot be used, gives the system's reason and the remedy.\n"
             "Uses no network and writes nothing. Exits with 0 whatever it finds.\n",
    .run = doctor,
};
