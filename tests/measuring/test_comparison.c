/* Made-up runs beside one plan: what is measured, what is blamed, and what is stored. */
#include "machines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/strings.h"
#include "host/files/file.h"
#include "host/monitor/meter.h"
#include "host/monitor/record.h"

/* 100 steps of 1 s, in 10 GiB of which 2 are only reserved, at 60 W. */
#define LENGTH "\"step_seconds\": 1, \"total_seconds\": 100, \"energy_joules\": 6000"
#define STEADY(seconds)                                                                            \
    {                                                                                              \
        (seconds), 99, 10, 60                                                                      \
    }

typedef struct {
    double seconds, percent, gib, watts;
} stretch;

typedef struct {
    stretch stretches[3];
    const char *gpu; /* a t4 unless given */
    int more_gpus, idle_gpus, exit_code, steps;
    double gib_before, own_gib, step_seconds; /* the first step takes five times that */
    bool shared, killed, throttled, capped;
    const char *speed, *not_modelled; /* of the plan */
} scene;

static char record_path[256], plan_path[256], profile_path[256];

static void write_stretches(const scene *s, record_writer *writer, tally *slice)
{
    const double tick = 0.5;
    meter meters[] = {new_meter(), new_meter(), new_meter()};
    int ticks = 0;
    for (const stretch *p = s->stretches; p < s->stretches + COUNT(s->stretches); p++) {
        for (int left = (int)(p->seconds / tick) + !ticks; left > 0; left--, ticks++) {
            tally_clear(slice);
            slice->run[RUN_SECONDS] = ticks ? tick : 0;
            for (int i = 0; i < slice->count; i++) {
                stretch now = i <= s->more_gpus ? *p : (stretch){.watts = 10};
                reading r = {.level = {now.watts, now.percent, (now.gib + s->gib_before) * GIB, 50},
                             .joules = NAN,
                             .throttled = s->throttled,
                             .capped = s->capped};
                meter_read(&meters[i], &r, ticks * tick, &slice->gpus[i]);
                slice->gpus[i].column[GPU_SHARED] = s->shared;
                slice->gpus[i].column[GPU_OWN_BYTES] = s->own_gib > 0 ? s->own_gib * GIB : NAN;
            }
            record_add(writer, slice, (cpu_reading){NAN, NAN}, ticks * tick);
        }
    }
}

static void stage(const scene *s)
{
    use_machine(NULL);
    copy_string(record_path, sizeof record_path, machine_path("run.jsonl"));
    copy_string(plan_path, sizeof plan_path, machine_path("plan.json"));
    copy_string(profile_path, sizeof profile_path, machine_path("profile.json"));
    char text[1024];
    snprintf(
        text, sizeof text,
        "{\"format\": \"trainfit-plan\", \"version\": 1, \"model\": {\"name\": \"m\"},"
        "\"job\": {\"gpus\": 1, \"steps\": 100}, \"fit\": {\"gpu\": \"t4\"}, \"speed\": {%s},"
        "\"memory\": {\"peak_device_bytes\": 10737418240, \"peak_reserved_bytes\": 10200547328,"
        "\"peak_allocated_bytes\": 8053063680}, \"not_modelled\": [%s]}",
        s->speed ? s->speed : LENGTH, s->not_modelled ? s->not_modelled : "");
    put_text_file("plan.json", text);

    gpu_identity gpus[3] = {0};
    gpu_row rows[3];
    run_summary run = {.exit_code = s->exit_code};
    usage about = {.gpus = gpus, .runs = &run, .tally = {.gpus = rows}};
    about.tally.count = 1 + s->more_gpus + s->idle_gpus;
    for (int i = 0; i < about.tally.count; i++) {
        snprintf(gpus[i].label, sizeof gpus[i].label, "cuda:%d", i);
        copy_string(gpus[i].catalogue_id, sizeof gpus[i].catalogue_id, s->gpu ? s->gpu : "t4");
        gpus[i].bytes_before = s->gib_before * GIB;
    }
    record_writer writer;
    assert_int_equal(record_open(&writer, record_path, NULL, 0.5, &about, NULL), TRAINFIT_OK);
    write_stretches(s, &writer, &about.tally);
    for (int i = 0; i < s->steps; i++)
        record_region(&writer, "step", i, s->step_seconds * (i ? 1 : 5), NAN);
    record_close(&writer, s->killed ? NULL : &about);
    free(about.record);
}

static trainfit_status try_report(const char *more, trainfit_result **out, trainfit_error *err)
{
    trainfit_options *options = options_of("report", "plan=%s %s", plan_path, more);
    trainfit_status status =
        trainfit_report((const char *[]){record_path, NULL}, options, out, err);
    trainfit_options_free(options);
    return status;
}

static trainfit_result *compared(const scene *s)
{
    trainfit_result *result = NULL;
    trainfit_error err;
    stage(s);
    if (try_report("", &result, &err) != TRAINFIT_OK)
        fail_msg("%s", err.message);
    return result;
}

static void idle_gpus_and_earlier_memory_are_left_out(void **state)
{
    (void)state;
    trainfit_result *r =
        compared(&(scene){.stretches = {{110, 99, 10.5, 66}}, .idle_gpus = 2, .gib_before = 3});
    assert_int_equal(integer_at(r, "comparison.memory_bytes.measured"), 21 * GIB / 2);
    assert_within(number_at(r, "comparison.power_watts.predicted"), 60, 1e-9);
    assert_within(number_at(r, "comparison.power_watts.measured"), 66, 1e-6);
    assert_within(number_at(r, "comparison.energy_joules.measured"), 66 * 110, 1e-6);
    assert_within(-number_at(r, "comparison.duration_seconds.relative_error"), 1 / 11.0, 1e-6);
    assert_within(number_at(r, "comparison.step_seconds.measured"), 1.1, 1e-6);
    assert_true(says(r, "assumptions", "in use on cuda:0 before"));
    assert_true(says(r, "assumptions", "in which the GPU was busy"));
    assert_true(says(r, "assumptions", "unvalidated"));
    assert_string_equal(string_at(r, "comparison.causes.0"),
                        "Memory, power, energy, duration and step time agree with the plan, within "
                        "the expected error.");
    trainfit_result_free(r);
}

static void the_step_comes_from_the_best_source(void **state)
{
    (void)state;
    static const struct {
        scene scene;
        const char *source;
        double seconds;
    } cases[] = {
        {{.stretches = {STEADY(100)}, .steps = 10, .step_seconds = 0.3}, "regions", 0.3},
        {{.stretches = {{60, 0, 1, 10}, STEADY(200)}}, "busy_part", 2},
        {{.stretches = {STEADY(50), {4, 0, 10, 10}, STEADY(46)}}, "busy_part", 1},
        {{.stretches = {STEADY(50), {60, 0, 10, 10}, STEADY(50)}}, "busy_part", 1},
        {{.stretches = {{150, NAN, 10, 60}}}, "whole_run", 1.5},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        trainfit_result *r = compared(&cases[i].scene);
        assert_string_equal(string_at(r, "comparison.step_source"), cases[i].source);
        assert_within(number_at(r, "comparison.step_seconds.measured"), cases[i].seconds, 0.01);
        trainfit_result_free(r);
    }
}

/* Each scene has its own cause, and none of the others'. */
static void causes_follow_from_the_evidence(void **state)
{
    (void)state;
    static const struct {
        const char *cause;
        scene scene;
    } cases[] = {
        {"the run was on l4", {.stretches = {STEADY(50)}, .gpu = "l4"}},
        {"for 1 GPU, but the run used 2", {.stretches = {STEADY(100)}, .more_gpus = 1}},
        {"failed with status 1", {.stretches = {STEADY(10)}, .exit_code = 1}},
        {"record is incomplete", {.stretches = {STEADY(10)}, .killed = true}},
        {"may not have used one", {.stretches = {{100, 0, 0, 10}}}},
        {"may have taken the other 4", {.stretches = {{100, 99, 14, 60}}, .shared = true}},
        {"took some of its time",
         {.stretches = {{200, 99, 14, 60}}, .shared = true, .own_gib = 10}},
        {"never rose above", {.stretches = {{100, 99, 0, 60}}, .gib_before = 2}},
        {"or fragmentation", {.stretches = {STEADY(50), {50, 99, 13, 60}}}},
        {"fragmented less", {.stretches = {{100, 99, 8, 60}}}},
        {"mostly at the start", {.stretches = {{80, 0, 1, 10}, STEADY(100)}}},
        {"mostly after work began", {.stretches = {STEADY(100), {80, 0, 10, 10}}}},
        {"only 50% busy", {.stretches = {{200, 50, 10, 60}}}},
        {"throttled by heat", {.stretches = {{200, 99, 10, 60}}, .throttled = true}},
        {"at its power limit", {.stretches = {{200, 99, 10, 60}}, .capped = true}},
        {"marked 50 steps", {.stretches = {STEADY(54)}, .steps = 50, .step_seconds = 1}},
        {"outside the steps", {.stretches = {STEADY(150)}, .steps = 100, .step_seconds = 1}},
        {"no run length", {.stretches = {STEADY(100)}, .speed = "\"step_seconds\": 1"}},
        {"has no speed", {.stretches = {STEADY(100)}, .speed = "\"step_seconds\": null"}},
        {"plan: Packing", {.stretches = {STEADY(50)}, .not_modelled = "\"Packing.\""}},
        {"explains the gap in power:", {.stretches = {{100, 99, 10, 90}}}},
        {"the planned speed is off",
         {.stretches = {STEADY(110)},
          .speed = LENGTH ", \"step_seconds_low\": 0.95, \"step_seconds_high\": 1.05"}},
        /* Evidence without a gap is no cause. */
        {"",
         {.stretches = {{100, 50, 10, 60}},
          .throttled = true,
          .capped = true,
          .not_modelled = "\"Packing.\""}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        trainfit_result *r = compared(&cases[i].scene);
        for (size_t j = 0; *cases[j].cause; j++)
            if (says(r, "comparison.causes", cases[j].cause) != (i == j))
                fail_msg("scene %zu, '%s':\n%s", i, cases[j].cause, trainfit_result_text(r, false));
        trainfit_result_free(r);
    }
}

static void a_gap_in_the_step_is_stated_before_its_cause(void **state)
{
    (void)state;
    static const struct {
        const char *gap, *cause;
        scene scene;
    } cases[] = {
        {"slower", "Nothing", {.stretches = {STEADY(530)}}},
        {"faster", "Nothing", {.stretches = {STEADY(20)}}},
        {"slower", "50% busy", {.stretches = {{200, 50, 10, 60}}}},
        {"faster", "was on l4", {.stretches = {STEADY(50)}, .gpu = "l4"}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        trainfit_result *r = compared(&cases[i].scene);
        assert_non_null(strstr(string_at(r, "comparison.causes.0"), cases[i].gap));
        assert_non_null(strstr(string_at(r, "comparison.causes.1"), cases[i].cause));
        trainfit_result_free(r);
    }
    trainfit_result *failed = compared(
        &(scene){.stretches = {STEADY(99)}, .exit_code = 1, .steps = 9, .step_seconds = 5});
    assert_true(says(failed, "comparison.causes", "the planned speed is off"));
    trainfit_result_free(failed);
}

static void what_one_side_lacks_is_null(void **state)
{
    (void)state;
    trainfit_result *r = compared(&(scene){.stretches = {{10, 99, NAN, 50}},
                                           .exit_code = 1,
                                           .speed = "\"step_seconds\": 1, \"power_watts\": 55"});
    assert_within(number_at(r, "comparison.power_watts.relative_error"), 0.1, 1e-6);
    assert_true(is_unknown(r, "comparison.memory_bytes.measured"));
    assert_true(is_unknown(r, "comparison.energy_joules.predicted"));
    assert_true(is_unknown(r, "comparison.duration_seconds.agrees"));
    assert_true(is_unknown(r, "comparison.step_seconds.relative_error"));
    trainfit_result_free(r);
}

static trainfit_status try_correcting(const char *more, trainfit_error *err)
{
    char words[400];
    trainfit_result *result = NULL;
    snprintf(words, sizeof words, "correct-profile=%s %s", profile_path, more);
    trainfit_status status = try_report(words, &result, err);
    trainfit_result_free(result);
    return status;
}

static void a_calibrated_profile_keeps_the_rest_and_gives_the_measured_time(void **state)
{
    (void)state;
    stage(&(scene){.stretches = {STEADY(300)}});
    put_text_file(
        "profile.json",
        "{\"format\": \"trainfit-profile\", \"version\": 1, \"device\": \"cuda:0\","
        "\"gpu\": \"t4\", \"architecture\": \"turing\", \"launch_seconds\": 3.1234567e-6,"
        "\"round_trip_seconds\": 1e-5, \"owner\": \"lab\","
        "\"bandwidth\": [{\"bytes\": 1024, \"bytes_per_second\": 2e11}], \"matmul\": ["
        "{\"dtype\": \"fp16\", \"m\": 64, \"n\": 64, \"k\": 64, \"flops_per_second\": 2e13}]}");
    trainfit_error err;
    assert_int_equal(try_correcting("", &err), TRAINFIT_INVALID);
    assert_non_null(strstr(err.message, "did not come from its rates"));

    trainfit_result *before = plan_of("gpt2 steps=100 profile=%s", profile_path);
    put_text_file("plan.json", trainfit_result_json(before));
    assert_int_equal(try_correcting("", NULL), TRAINFIT_OK);
    trainfit_result *after = plan_of("gpt2 steps=100 profile=%s", profile_path);
    double factor = 3 / number_at(before, "speed.step_seconds");
    assert_within(number_at(after, "speed.total_seconds"), 300, 1e-9);
    assert_within(number_at(after, "speed.correction"), factor, 1e-9);
    assert_within(number_at(after, "speed.energy_joules"),
                  factor * number_at(before, "speed.energy_joules"), 1e-9);
    trainfit_result_free(before);
    trainfit_result_free(after);

    char *text = text_in(profile_path);
    assert_true(strstr(text, "\"owner\": \"lab\"") && strstr(text, "3.1234567e-06"));
    free(text);
    unlink(profile_path);
    assert_int_equal(try_correcting("", &err), TRAINFIT_INVALID);
    assert_non_null(strstr(err.message, "came from a calibration"));
}

static void a_doubtful_run_corrects_nothing(void **state)
{
    (void)state;
    static const struct {
        const char *words, *options;
        scene scene;
    } cases[] = {
        {"the run failed", "step-seconds=1", {.stretches = {STEADY(9)}, .exit_code = 1}},
        {"is incomplete", "step-seconds=1", {.stretches = {STEADY(9)}, .killed = true}},
        {"was on l4", "", {.stretches = {STEADY(100)}, .gpu = "l4"}},
        {"no step was measured", "", {.stretches = {{100, 0, 10, 10}}}},
        {"too far", "step-seconds=1500", {.stretches = {STEADY(100)}}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        trainfit_error err;
        stage(&cases[i].scene);
        assert_int_equal(try_correcting(cases[i].options, &err), TRAINFIT_INVALID);
        assert_non_null(strstr(err.message, cases[i].words));
        assert_int_not_equal(access(profile_path, F_OK), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idle_gpus_and_earlier_memory_are_left_out),
        cmocka_unit_test(the_step_comes_from_the_best_source),
        cmocka_unit_test(causes_follow_from_the_evidence),
        cmocka_unit_test(a_gap_in_the_step_is_stated_before_its_cause),
        cmocka_unit_test(what_one_side_lacks_is_null),
        cmocka_unit_test(a_calibrated_profile_keeps_the_rest_and_gives_the_measured_time),
        cmocka_unit_test(a_doubtful_run_corrects_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
