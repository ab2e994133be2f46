/* Reads the GPUs, the host and the process tree into one slice. It has no thread and no lock. */
#pragma once

#include "host/device/rapl.h"
#include "host/monitor/meter.h"
#include "host/monitor/process_tree.h"
#include "host/monitor/usage.h"

typedef struct {
    catalogue catalogue;
    machine machine;
    device *gpus; /* those that are measured */
    meter *meters;
    rapl *host_energy;
    process_tree processes;
    double start, time; /* on the monotonic clock */
    double cpu_seconds, first_cpu_seconds, sharing_due;
    cpu_reading last_scan;
    tally slice; /* between the last two readings */
} sampler;

/* `label` names one device, or is empty for every visible GPU. `s` must be zeroed and not move, and
 * is the caller's to sampler_close, also on failure. */
trainfit_status sampler_open(sampler *s, const char *label, process_tree processes,
                             trainfit_error *err);
void sampler_close(sampler *s);
void take_sample(sampler *s);

/* Fills a zeroed usage with the GPUs' names and an empty tally; false if memory ran out. */
bool describe_gpus(const sampler *s, const run_summary *run, usage *out);

/* After the first sample: how much of each GPU's memory is in use, and not by the job. */
void note_memory_before(sampler *s, usage *out);
