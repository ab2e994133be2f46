/* What the fuzz targets share: a folder that they cannot leave, and checks of every answer. */
#pragma once

#include "base/common.h"
#include "trainfit.h"

/* An input is an optional first line of "#!" and options ("#! method=lora padded"), then a file,
 * and then, after a form feed, a second file. An option that reads a file is given the second. */
#define FIRST_FILE "first"
#define SECOND_FILE "second"
#define WRITTEN_FILE "written"

typedef struct {
    char words[512];
    const char *text; /* of the first file; it may hold NULs, and one follows it */
    size_t length;
    bool has_second;
} fuzz_input;

/* Each target defines this. */
void fuzz_one(const fuzz_input *in);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* While on, no file outside the working folder seems to exist. */
void confine(bool on);

/* In either case. */
bool input_holds(const char *word);

void write_bytes(const char *path, const void *bytes, size_t length);

/* The input's options, after `defaults`. Those that are refused are left out. */
trainfit_options *fuzz_options(const char *command, const char *defaults, const fuzz_input *in);

/* These abort unless there is a well-formed result, or a refusal of one printable line. */
bool check_status(trainfit_status status, const trainfit_error *err);
bool check_answer(trainfit_status status, trainfit_result *result, const trainfit_error *err);
extern long good_answers;

void require(bool holds, const char *what, const char *text);

/* Whether a plan of `target` with the input's options was made. */
bool check_plan(const char *target, const char *defaults, const fuzz_input *in);
