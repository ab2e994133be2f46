/* Fits the constants of core/time/constants.c, and judges them on runs that they were not fitted
 * to.
 *
 *     build/bench_fit_time path/to/published.csv path/to/matmul.csv path/to/models
 *
 * Each source of runs is left out in turn, the constants are fitted to the others, and its runs are
 * predicted. Exits with 1 if the library's constants or its time range are not those found here. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "measurements.h"
#include "time/kernels.h"

/* What a constant is expected to be before any run is seen, and by what factor that may be off. */
typedef struct {
    const char *name;
    size_t offset;
    double prior, spread, most;
} free_constant;

#define COMMON(field) #field, offsetof(time_constants, field)
#define WATTS(architecture)                                                                        \
#architecture, offsetof(time_constants, of[architecture].watts_per_tflops)

/* The others are estimates that these runs say nothing about. */
static const free_constant constants[] = {
    {WATTS(ARCH_VOLTA), 4, 1.5, INFINITY},
    {WATTS(ARCH_TURING), 4, 1.5, INFINITY},
    {WATTS(ARCH_AMPERE_HBM), 2, 1.5, INFINITY},
    {WATTS(ARCH_AMPERE), 4, 1.5, INFINITY},
    {WATTS(ARCH_ADA), 2, 1.5, INFINITY},
    {WATTS(ARCH_HOPPER), 1.5, 1.5, INFINITY},
    {WATTS(ARCH_BLACKWELL_HBM), 1, 1.5, INFINITY},
    {WATTS(ARCH_CDNA3), 1, 1.5, INFINITY},
    {COMMON(sustained), 2, 1.3, 3},
    {COMMON(tail_seconds), 8e-9, 1.3, INFINITY},
    {COMMON(flash), 0.85, 1.15, 1},
    {COMMON(newer_flash), 1, 1.15, INFINITY},
    {COMMON(attention_start_keys), 200, 1.5, INFINITY},
    {COMMON(efficient), 0.55, 1.3, 1},
    {COMMON(bandwidth), 0.85, 1.1, 0.95},
    {COMMON(dequantize), 0.5, 1.4, 0.95},
    {COMMON(fast_link), 0.75, 1.2, 1},
    {COMMON(pcie_ring), 0.4, 1.4, 1},
    {COMMON(interference), 0.2, 1.6, 1},
    {COMMON(host_bandwidth), 140e9, 1.5, INFINITY},
    {COMMON(host_process_bandwidth), 30e9, 1.5, INFINITY},
};

static double *value_of(time_constants *c, const free_constant *which)
{
    return (double *)((char *)c + which->offset);
}

/* The logarithm of the measured time over the planned one. */
static double run_miss(const measured_run *run, const time_constants *c)
{
    return log(run->step_seconds / planned_seconds(run, c));
}

static double ceiling_miss(const measured_ceiling *ceiling, const time_constants *c)
{
    gpu g = *ceiling->gpu;
    g.trial_constants = c;
    return log(ceiling_flops(&g) / ceiling->flops);
}

/* Squares, which grow only linearly beyond the usual size, so that an odd machine cannot rule. */
static double penalty(double miss, double usual)
{
    return 2 * (hypot(1, miss / usual) - 1);
}

static double misfit(const measurements *m, time_constants *c, const char *left_out)
{
    const double usual_run_miss = 0.1;
    const double usual_ceiling_miss = 0.05;
    double sum = 0;
    for (const free_constant *one = constants; one < constants + COUNT(constants); one++)
        sum += pow(log(*value_of(c, one) / one->prior) / log(one->spread), 2);
    for (int i = 0; i < m->ceiling_count; i++)
        sum += penalty(ceiling_miss(&m->ceilings[i], c), usual_ceiling_miss);
    /* Runs on one machine share its faults, so n of them count as the root of n. */
    for (const measured_run *run = m->runs; run < m->runs + m->run_count; run++)
        if (strcmp(run->source, left_out) != 0)
            sum += penalty(run_miss(run, c), usual_run_miss) / sqrt(run->on_its_machine);
    return sum;
}

/* One constant at a time, in ever smaller steps. */
static time_constants fit(const measurements *m, const char *left_out)
{
    time_constants c = fitted_constants;
    for (const free_constant *one = constants; one < constants + COUNT(constants); one++)
        *value_of(&c, one) = one->prior;
    double best = misfit(m, &c, left_out);
    for (double step = 0.16; step > 0.002;) {
        double before = best;
        for (size_t move = 0; move < 2 * COUNT(constants); move++) {
            const free_constant *one = &constants[move / 2];
            time_constants tried = c;
            double *value = value_of(&tried, one);
            *value = fmin(one->most, *value * exp(move % 2 ? step : -step));
            double result = misfit(m, &tried, left_out);
            c = result < best ? tried : c;
            best = fmin(best, result);
        }
        step /= best < before ? 1 : 2;
    }
    return c;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(double *values, int count, double share)
{
    qsort(values, (size_t)count, sizeof *values, ascending);
    double place = share * (count - 1);
    return values[(int)place] + (values[(int)ceil(place)] - values[(int)place]) * fmod(place, 1);
}

/* As errors in speed. */
static void print_errors(const char *name, const double *misses, int count)
{
    double errors[MOST_MEASUREMENTS];
    for (int i = 0; i < count; i++)
        errors[i] = 100 * fabs(expm1(misses[i]));
    printf("%-22s%3d  median %4.1f%%  p90 %4.1f%%  worst %4.1f%%\n", name, count,
           quantile(errors, count, 0.5), quantile(errors, count, 0.9), quantile(errors, count, 1));
}

static bool agrees(const char *name, double found, double shipped)
{
    bool close = fabs(shipped / found - 1) < 0.02;
    printf("%-24s%10.3g%s\n", name, found, close ? "" : "  which the library does not have");
    return close;
}

static void leave_each_source_out(const measurements *m, double *misses)
{
    for (int first = 0, end = 0; first < m->run_count; first = end) {
        const char *source = m->runs[first].source;
        time_constants c = fit(m, source);
        for (; end < m->run_count && strcmp(m->runs[end].source, source) == 0; end++) {
            misses[end] = run_miss(&m->runs[end], &c);
            printf("  %-14s%+6.1f%%  (fitted %+.1f%%)\n", m->runs[end].id, 100 * expm1(misses[end]),
                   100 * expm1(run_miss(&m->runs[end], &fitted_constants)));
        }
        print_errors(source, misses + first, end - first);
    }
}

int main(int argc, char **argv)
{
    static measurements m;
    trainfit_error err = {"usage: bench_fit_time PUBLISHED.csv MATMUL.csv MODELS_FOLDER"};
    if (argc != 4 || read_measurements(argv[1], argv[2], argv[3], &m, &err) != TRAINFIT_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 2;
    }
    double held_out[MOST_MEASUREMENTS];
    double misses[MOST_MEASUREMENTS];
    leave_each_source_out(&m, held_out);
    print_errors("\nHeld out, in all     ", held_out, m.run_count);
    for (int i = 0; i < m.run_count; i++)
        misses[i] = run_miss(&m.runs[i], &fitted_constants);
    print_errors("Fitted to all", misses, m.run_count);
    for (int i = 0; i < m.ceiling_count; i++)
        misses[i] = ceiling_miss(&m.ceilings[i], &fitted_constants);
    print_errors("Matmul ceilings", misses, m.ceiling_count);

    bool same = agrees("\nusual_time_range[0]     ", exp(quantile(held_out, m.run_count, 0.1)),
                       usual_time_range[0]);
    same &= agrees("usual_time_range[1]", exp(quantile(held_out, m.run_count, 0.9)),
                   usual_time_range[1]);
    time_constants found = fit(&m, "");
    time_constants shipped = fitted_constants;
    for (const free_constant *one = constants; one < constants + COUNT(constants); one++)
        same &= agrees(one->name, *value_of(&found, one), *value_of(&shipped, one));
    return same ? 0 : 1;
}
