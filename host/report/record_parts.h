/* The charts of a record's page. */
#pragma once

#include "host/compare/comparison.h"
#include "host/monitor/history.h"
#include "report/page/markup.h"

/* "cuda:0", with its host if there are several. */
typedef struct {
    char text[HOST_NAME + 32];
} gpu_title;
gpu_title title_of_gpu(const usage *u, int32_t index);

/* Of a usage that has a history. `c` may be NULL. */
void write_history_sections(text_writer *w, const usage *u, const comparison *c);
