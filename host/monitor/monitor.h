/* The sampling thread, and the regions and record that it feeds. */
#pragma once

#include <pthread.h>

#include "host/monitor/record.h"
#include "host/monitor/sampler.h"
#include "spec/job.h"

struct trainfit_region {
    trainfit_monitor *monitor;
    trainfit_region *next;
    double start;
    usage usage;
};

struct trainfit_monitor {
    job options;
    struct forecast *plan; /* for whoever stops it to compare with and free; or NULL */
    pid_t owner;
    pthread_t thread;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t wake;
    bool stopping;
    sampler sampler;
    usage whole;
    trainfit_region *open;
    record_writer record;
    double exit_cpu_seconds, exit_peak_bytes; /* from a launcher; NAN without one */
};

/* `launcher` is 0 to measure this process. */
trainfit_status monitor_start(const job *options, int64_t launcher, const char *const *command,
                              trainfit_monitor **out, trainfit_error *err);
trainfit_status region_begin(trainfit_monitor *m, const char *name, trainfit_region **out,
                             trainfit_error *err);

/* Makes the next reading scan the processes, however recent the last scan is. */
void monitor_rescan(trainfit_monitor *m);

/* Each frees its argument. On success `out` is the caller's to usage_free. */
trainfit_status region_end(trainfit_region *region, usage *out, trainfit_error *err);
trainfit_status monitor_stop(trainfit_monitor *m, usage *out, trainfit_error *err);

void monitor_exited(trainfit_monitor *m, int exit_code, double cpu_seconds, double peak_bytes);
