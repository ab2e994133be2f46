/* A target as it was read, and its job before anything is settled: what plans are made from. */
#pragma once

#include "plan/subject.h"

typedef struct {
    subject subject;
    job job;
    notes notes;
} basis;

/* Of `recorded`, which is borrowed, if that is not NULL. `b` must be zeroed, and is the caller's to
 * basis_free, also on failure. */
static inline trainfit_status basis_open(basis *b, const char *target, const recording *recorded,
                                         const job *j, trainfit_error *err)
{
    b->job = *j;
    return subject_open(&b->subject, target, recorded, &b->job, &b->notes, err);
}

static inline trainfit_status basis_open_command(basis *b, const char *const *words, const job *j,
                                                 trainfit_error *err)
{
    b->job = *j;
    return subject_open_command(&b->subject, words, &b->job, &b->notes, err);
}

static inline void basis_free(basis *b)
{
    subject_free(&b->subject);
    notes_free(&b->notes);
}
