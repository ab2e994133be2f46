/* What the C timer adds to a call on the CPU. Exits with 1 if that is over the target. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <trainfit.h>

enum { CALLS = 200000, TARGET_NS = 100 };

typedef struct {
    long calls;
    struct timespec first, last;
} counter;

static int count(void *context)
{
    counter *c = context;
    if (++c->calls == 1 || c->calls == CALLS)
        clock_gettime(CLOCK_MONOTONIC, c->calls == 1 ? &c->first : &c->last);
    return 0;
}

int main(void)
{
    counter c = {0};
    trainfit_error err;
    trainfit_options *options = NULL;
    trainfit_result *result = NULL;
    char repeat[16];
    snprintf(repeat, sizeof repeat, "%d", CALLS);
    if (trainfit_options_new("measure", &options, &err) ||
        trainfit_options_set(options, "warmup", "0", &err) ||
        trainfit_options_set(options, "repeat", repeat, &err) ||
        trainfit_measure(count, &c, NULL, options, &result, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 2;
    }
    double median_ms = 0;
    trainfit_result_number(result, "median_ms", &median_ms);
    double between = ((double)(c.last.tv_sec - c.first.tv_sec) * 1e9 +
                      (double)(c.last.tv_nsec - c.first.tv_nsec)) /
                     (CALLS - 1);
    printf("C timer: an empty call reads %.0f ns, and takes %.0f ns in all (target %d)\n",
           median_ms * 1e6, between, TARGET_NS);
    trainfit_result_free(result);
    trainfit_options_free(options);
    return between >= TARGET_NS;
}
