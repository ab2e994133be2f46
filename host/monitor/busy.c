#include "host/monitor/busy.h"

static const double least_busy_percent = 10;
static const double longest_pause_seconds = 5; /* a longer one is not a wait inside a step */
static const double noticeable_growth = 1.02;

void follow_gpu(busy_part *b, const gpu_row *row, double start, double share)
{
    const double *c = row->column;
    if (c[GPU_PEAK + MEMORY] > b->grown_bytes * noticeable_growth) {
        b->grown_bytes = c[GPU_PEAK + MEMORY];
        b->grown_at = start;
    }
    if (!(c[GPU_INTEGRAL + UTILIZATION] / c[GPU_SPAN + UTILIZATION] >= least_busy_percent)) {
        add_row(b->pause.column, c, GPU_SUMS, GPU_COLUMNS, share);
        return;
    }
    if (!b->began) {
        b->began = true;
        b->start = start;
        clear_row(b->work.column, GPU_COLUMNS);
    } else if (b->pause.column[GPU_SECONDS] <= longest_pause_seconds) {
        add_row(b->work.column, b->pause.column, GPU_SUMS, GPU_COLUMNS, 1);
    }
    add_row(b->work.column, c, GPU_SUMS, GPU_COLUMNS, share);
    clear_row(b->pause.column, GPU_COLUMNS);
}
