#include "synthetic_record.h"

#include <stdlib.h>

#include "base/strings.h"
#include "host/monitor/meter.h"
#include "host/monitor/record.h"

enum { MOST = 8 };

bool write_synthetic_record(const synthetic_run *run)
{
    const double step = 0.5;
    gpu_identity gpus[MOST] = {0};
    gpu_row rows[MOST];
    meter meters[MOST];
    run_summary summary = {.rank = run->ranks ? (double)run->rank : NAN,
                           .ranks = run->ranks ? (double)run->ranks : NAN,
                           .started = run->started,
                           .exit_code = run->exit_code};
    copy_string(summary.host, sizeof summary.host, run->host);
    for (int i = 0; i < run->gpus; i++) {
        snprintf(gpus[i].label, sizeof gpus[i].label, "cuda:%d", i);
        snprintf(gpus[i].uuid, sizeof gpus[i].uuid, "GPU-%d", run->first_gpu + i);
        meters[i] = new_meter();
    }
    usage about = {.gpus = gpus, .runs = &summary, .tally = {.gpus = rows, .count = run->gpus}};
    tally *slice = &about.tally;
    record_writer writer;
    bool opened = record_open(&writer, run->path, NULL, step, &about, NULL) == TRAINFIT_OK;

    for (int64_t tick = 0; opened && (double)tick * step <= run->seconds; tick++) {
        double now = (double)tick * step;
        tally_clear(slice);
        slice->run[RUN_SECONDS] = tick ? step : 0;
        slice->run[RUN_SAMPLES] = 1;
        slice->run[RUN_HOST_JOULES] = 10 * slice->run[RUN_SECONDS];
        for (int i = 0; i < run->gpus; i++) {
            reading r = {{100, 50, (run->first_gpu + i + 1.0) * GIB, 60},
                         NAN,
                         NAN,
                         1 + 100 * now,
                         0,
                         0,
                         false};
            meter_read(&meters[i], &r, now, &rows[i]);
            for (level which = 0; which < LEVELS; which++)
                slice->run[RUN_PEAK + which] = add_known(
                    level_adds_up(which) ? slice->run[RUN_PEAK + which] : 0, r.level[which]);
        }
        record_add(&writer, slice, (cpu_reading){now, NAN}, now);
    }
    record_close(&writer, run->killed ? NULL : &about);
    free(about.record);
    notes_free(&about.notes);
    return opened;
}
