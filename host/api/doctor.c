/* The public function that says what can be used on this machine. */
#include <stdlib.h>

#include "host/api/result.h"
#include "host/report/report.h"

static trainfit_status answer_doctor(const void *question, writers *out, trainfit_error *err)
{
    (void)question;
    checkup *found = calloc(1, sizeof *found);
    if (!found)
        return out_of_memory(err);
    trainfit_status status = examine_machine(found, err);
    if (status == TRAINFIT_OK)
        report_doctor(found, &out->json, &out->text);
    notes_free(&found->notes);
    free(found);
    return status;
}

trainfit_status trainfit_doctor(trainfit_result **out, trainfit_error *err)
{
    return make_result(answer_doctor, NULL, out, err);
}
