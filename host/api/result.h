/* The public result handle. */
#pragma once

#include "base/error.h"
#include "formats/json_writer.h"
#include "report/text_writer.h"
#include "spec/job.h"

typedef struct {
    json_writer json;
    text_writer text;
    text_writer plain; /* only if that is not just the text without its colour */
} writers;

/* Writes a result from whatever `question` points to. */
typedef trainfit_status answer_fn(const void *question, writers *out, trainfit_error *err);

/* Copies the options, or the command's defaults for NULL. They may have been made for another
 * command, but what is set in them must be this one's too. */
trainfit_status take_options(const job *options, unsigned command, job *out, trainfit_error *err);

/* Runs `answer` in the C locale, and wraps what it wrote. */
trainfit_status make_result(answer_fn *answer, const void *question, trainfit_result **out,
                            trainfit_error *err);
