/* Energy against a known power curve, on a clock that the test turns. */
#include "support.h"

#include "host/monitor/meter.h"
#include "host/monitor/usage.h"
#include "standin/curve.h"

typedef void fault_fn(reading *r, double since);

/* Over 2 s at 50 ms, from many starting points, within 1% plus `steps` of the counter. */
static figures assert_energy(fault_fn *spoil, int steps)
{
    figures f = {0};
    for (int trial = 0; trial < 50; trial++) {
        double start = 1000 + 0.0371 * trial;
        meter m = new_meter();
        gpu_row sum;
        clear_row(sum.column, GPU_COLUMNS);
        for (int i = 0; i <= 40; i++) {
            double now = start + 0.05 * i;
            reading r = {
                {curve_watts(0, now), 50, 1e9, 60}, NAN, NAN, counter_joules(0, now), 0, 0, false};
            gpu_row slice;
            spoil(&r, 0.05 * i);
            meter_read(&m, &r, now, &slice);
            add_row(sum.column, slice.column, GPU_SUMS, GPU_COLUMNS, 1);
        }
        double exact = curve_joules(0, start + 2) - curve_joules(0, start);
        f = gpu_figures(&sum);
        assert_within(f.joules, exact, 0.01 + steps * COUNTER_STEP_SECONDS * 300 / exact);
    }
    return f;
}

static void nothing(reading *r, double since)
{
    (void)r;
    (void)since;
}

static void no_counter(reading *r, double since)
{
    (void)since;
    r->joules = NAN;
}

static void no_power(reading *r, double since)
{
    (void)since;
    r->level[POWER] = NAN;
}

static void reset(reading *r, double since)
{
    r->joules -= since > 1 ? 200000 : 0;
}

static void wrap(reading *r, double since)
{
    (void)since;
    r->joules = fmod(r->joules, 700);
}

static void wrap_without_power(reading *r, double since)
{
    reset(r, since);
    no_power(r, since);
}

static void one_wild_reading(reading *r, double since)
{
    r->joules = fabs(since - 1) < 0.01 ? 1 : r->joules;
}

static void counter_gap(reading *r, double since)
{
    r->joules = since > 0.5 && since < 1.2 ? NAN : r->joules;
}

static void power_gap(reading *r, double since)
{
    no_counter(r, since);
    r->level[POWER] = fabs(since - 1) < 0.01 ? NAN : r->level[POWER];
}

static void the_counter_is_preferred(void **state)
{
    (void)state;
    figures f = assert_energy(nothing, 1);
    assert_true(f.counted && !f.partial);
    assert_within(f.peak[POWER], 300, 0.01);
    f = assert_energy(no_counter, 0);
    assert_true(!f.counted && !f.partial);
}

static void power_comes_from_the_counter_where_it_must(void **state)
{
    (void)state;
    figures f = assert_energy(no_power, 1);
    assert_within(f.mean[POWER], f.joules / 2, 1e-9);
    assert_in_range((int)f.peak[POWER], (int)f.mean[POWER], 330);
}

static void resets_wraps_and_wild_readings_are_bridged(void **state)
{
    (void)state;
    assert_true(assert_energy(reset, 1).counted);
    assert_true(assert_energy(wrap, 1).counted);
    assert_true(assert_energy(wrap_without_power, 1).counted);
    assert_true(assert_energy(one_wild_reading, 1).counted);
}

static void a_failed_reading_costs_only_itself(void **state)
{
    (void)state;
    assert_true(assert_energy(counter_gap, 1).partial);
    figures f = assert_energy(power_gap, 0);
    assert_true(f.partial);
    assert_within(f.mean[UTILIZATION], 50, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_counter_is_preferred),
        cmocka_unit_test(power_comes_from_the_counter_where_it_must),
        cmocka_unit_test(resets_wraps_and_wild_readings_are_bridged),
        cmocka_unit_test(a_failed_reading_costs_only_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
