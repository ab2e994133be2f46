/* A device's measured rates, which `trainfit calibrate` writes and `plan --profile` reads. */
#pragma once

#include "base/host.h"
#include "formats/json_writer.h"
#include "hardware/architecture.h"

enum { SHAPE_RATIO = 4 }; /* between neighbouring sizes of m, n or k */
enum { MOST_MATMULS = 4096, MOST_STREAMS = 32 };

typedef struct {
    char type[8]; /* as traces name it: "bf16", "tf32" */
    int64_t m, n, k;
    double flops_per_second;
} matmul_rate;

typedef struct {
    int64_t bytes; /* read and written by one call */
    double bytes_per_second;
} stream_rate;

/* What a real run showed. */
typedef struct {
    double factor; /* its step's time over the uncorrected prediction; 0 if there is none */
    char job[256];
} step_correction;

/* One that holds only a catalogue id and a correction has no matmuls, and no other figures. */
typedef struct profile {
    char device[16], name[128];
    char gpu[32]; /* its catalogue id, or empty */
    char library[160];
    architecture_id architecture;
    bool has_bf16;
    int64_t memory_bytes;          /* 0 if unknown */
    double threads, power_watts;   /* NAN if unknown; the power is the highest that was seen */
    double launch_seconds;         /* for each of many empty calls in a row */
    double round_trip_seconds;     /* for one, and the wait for it */
    double fresh_bytes_per_second; /* of pages that a CPU touches for the first time; or 0 */

    matmul_rate *matmuls;              /* room for MOST_MATMULS */
    stream_rate streams[MOST_STREAMS]; /* smallest first */
    int32_t matmul_count, stream_count;
    step_correction correction;
    notes notes;
} profile;

#define PROFILE_FORMAT "trainfit-profile"

void profile_json(const profile *p, json_writer *out);

/* `out` must be zeroed, and is the caller's to profile_free, also on failure. */
trainfit_status profile_read(const host_services *h, const char *path, profile *out,
                             trainfit_error *err);
void profile_free(profile *p);

/* What a plan calls its device. */
const char *profiled_name(const profile *p);

static inline bool is_calibrated(const profile *p)
{
    return p->matmul_count > 0;
}

/* Beyond this either way, the plan was of another job or the time is in another unit. */
enum { MOST_CORRECTION = 1000 };

/* Between the measured shapes, in logarithms. NAN if the type was not measured. */
double matmul_rate_at(const profile *p, const char *type, double m, double n, double k);
double stream_rate_at(const profile *p, double bytes);

/* The fastest shape of that type, or NULL. */
const matmul_rate *best_matmul(const profile *p, const char *type);
