/* A step that is given rather than simulated: its traces, and what they are traces of. */
#pragma once

#include "base/arena.h"
#include "base/host.h"
#include "formats/json_writer.h"
#include "program/program.h"

/* Which kernels ran. The first three are classes of GPU, in the order of sdpa_kernels. */
typedef enum { FOR_MATH, FOR_EFFICIENT, FOR_FLASH, FOR_ANY_GPU, FOR_CPU } kernel_class;
#define KERNEL_CLASS_NAMES "math|efficient|flash|any|cpu"

typedef struct setting {
    const char *key, *value; /* an option of the job */
    struct setting *next;
} setting;

/* A size that is not known is 0. */
typedef struct {
    char name[128], type[64];
    int64_t hidden, layers, inner, vocab;
} model_label;

void put_model_label(json_place in, const model_label *m);

typedef struct trainfit_trace {
    model_label model;
    char description[160]; /* of the step, for people; may be empty */
    setting *settings;
    kernel_class kernels;
    int64_t batch; /* that is planned unless another is asked for */

    bool scales; /* `general` holds for every batch from 2 up; if not, for `batch` alone */
    program general;
    program single; /* for batch 1; if it has no operators, `general` serves */
    notes notes;
    arena strings;
} recording;

#define TRACE_FORMAT "trainfit-trace"

/* `source` names the text in messages. `out` must be zeroed, and is the caller's to
 * recording_free, also on failure. */
trainfit_status recording_parse(const char *text, const char *source, recording *out,
                                trainfit_error *err);
trainfit_status recording_read(const host_services *h, const char *path, recording *out,
                               trainfit_error *err);
void recording_free(recording *r);

/* As a file has it. `*text` is the caller's to free, also on failure. */
trainfit_status recording_text(const recording *r, char **text, trainfit_error *err);

/* A copy that lasts as long as the recording; NULL if memory ran out. */
const char *recording_string(recording *r, const char *text);

/* False if memory ran out. */
bool add_setting(recording *r, const char *key, const char *value);

static inline const program *program_for(const recording *r, int64_t batch)
{
    return batch == 1 && r->single.op_count ? &r->single : &r->general;
}
