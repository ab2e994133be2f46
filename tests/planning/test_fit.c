/* Verdicts and advice agree with the plans that they advise. */
#include "support.h"

#include <stdio.h>
#include <string.h>

static const char *const jobs[] = {
    "gpt2 gpu=rtx3070",
    "gpt2 gpu=t4 seq=37 attention=eager batch=3",
    "smollm2-135m gpu=4090 method=lora batch=200",
    "smollm2-135m gpu=h100 allocator=expandable checkpointing reentrant padded",
    "llama-3.2-1b gpu=rtx3060 method=qlora checkpointing grad-accum=4 attention=flash padded",
    "llama-3.2-1b gpu=rtx4080 optimizer=adamw-foreach seq=512",
    "gemma-3-1b gpu=l4 method=lora quant=8bit seq=700 headroom=0.3",
};

static bool has_verdict(const char *job, const char *changes, const char *verdict)
{
    trainfit_result *plan = plan_of("%s %s", job, changes);
    bool same = strcmp(string_at(plan, "fit.verdict"), verdict) == 0;
    trainfit_result_free(plan);
    return same;
}

static bool batch_has_verdict(const char *job, int64_t batch, const char *verdict)
{
    char change[64];
    snprintf(change, sizeof change, "batch=%lld", (long long)batch);
    return has_verdict(job, change, verdict);
}

static void the_largest_batch_runs_and_the_advised_one_fits(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(jobs); i++) {
        int64_t largest = planned_integer("fit.max_batch", "%s", jobs[i]);
        int64_t advised = planned_integer("fit.recommended_batch", "%s", jobs[i]);
        assert_in_range(advised, 1, largest);
        assert_int_equal(advised & (advised - 1), 0);
        assert_false(batch_has_verdict(jobs[i], largest, "does_not_fit"));
        assert_false(batch_has_verdict(jobs[i], largest + 1, "tight"));
        assert_true(batch_has_verdict(jobs[i], largest * 2, "does_not_fit"));
        assert_true(batch_has_verdict(jobs[i], advised, "fits"));
        assert_false(batch_has_verdict(jobs[i], advised * 2, "fits"));
    }
}

static void the_parts_sum_to_the_peak(void **state)
{
    (void)state;
    static const char *const parts[] = {"weight",     "gradient", "optimizer",
                                        "activation", "logit",    "other"};
    for (size_t i = 0; i < COUNT(jobs); i++) {
        trainfit_result *plan = plan_of("%s", jobs[i]);
        int64_t sum = 0;
        for (size_t part = 0; part < COUNT(parts); part++) {
            char path[64];
            snprintf(path, sizeof path, "memory.at_peak.%s_bytes", parts[part]);
            assert_true(integer_at(plan, path) >= 0);
            sum += integer_at(plan, path);
        }
        assert_int_equal(sum, integer_at(plan, "memory.peak_allocated_bytes"));
        assert_in_range(sum, integer_at(plan, "memory.peak_tensor_bytes"),
                        integer_at(plan, "memory.peak_reserved_bytes"));
        assert_int_equal(integer_at(plan, "memory.at_peak.weight_bytes"),
                         integer_at(plan, "memory.weight_bytes"));
        trainfit_result_free(plan);
    }
}

static void the_gpus_listed_are_those_that_fit(void **state)
{
    (void)state;
    const char *job = "llama-3.2-1b method=lora batch=2";
    trainfit_result *plan = plan_of("%s", job);
    trainfit_result *all = NULL;
    assert_int_equal(trainfit_gpus(NULL, &all, NULL), TRAINFIT_OK);
    size_t fitting = 0;
    for (size_t i = 0; i < trainfit_result_length(all, "gpus"); i++) {
        char text[96];
        bool unified = false;
        snprintf(text, sizeof text, "gpus.%zu.unified_memory", i);
        assert_true(trainfit_result_boolean(all, text, &unified));
        snprintf(text, sizeof text, "gpus.%zu.id", i);
        const char *id = string_at(all, text);
        snprintf(text, sizeof text, "gpu=%s", id);
        bool fits = !unified && has_verdict(job, text, "fits");
        snprintf(text, sizeof text, "\"id\": \"%s\"", id);
        assert_int_equal(strstr(trainfit_result_json(plan), text) != NULL, fits);
        fitting += fits;
    }
    assert_in_range(fitting, 10, 50);

    int64_t previous = 0;
    for (size_t i = 0; i < fitting; i++) {
        char path[96];
        snprintf(path, sizeof path, "fit.gpus_that_fit.%zu.memory_bytes", i);
        assert_true(integer_at(plan, path) >= previous);
        previous = integer_at(plan, path);
    }
    assert_within(number_at(plan, "fit.gpus_that_fit.0.tokens_per_second_per_gpu"),
                  planned_number("speed.tokens_per_second_per_gpu", "%s gpu=%s", job,
                                 string_at(plan, "fit.gpus_that_fit.0.id")),
                  0);
    trainfit_result_free(all);
    trainfit_result_free(plan);

    plan = plan_of("%s unified-memory", job);
    assert_non_null(strstr(trainfit_result_json(plan), "apple-m3-ultra"));
    trainfit_result_free(plan);
}

static void reserve_above_capacity_is_not_out_of_memory(void **state)
{
    (void)state;
    const char *job = "llama-3.2-1b method=lora seq=4096 checkpointing";
    trainfit_result *unbounded = plan_of("%s", job);
    int64_t reserved = integer_at(unbounded, "memory.peak_reserved_bytes");
    int64_t overhead = 64 * GIB - planned_integer("fit.usable_bytes", "%s gpu-memory=64GiB", job);
    trainfit_result *plan =
        plan_of("%s gpu-memory=%lld", job, (long long)(reserved + overhead - MIB));
    assert_string_not_equal(string_at(plan, "fit.verdict"), "does_not_fit");
    assert_true(integer_at(plan, "memory.peak_reserved_bytes") < reserved);
    trainfit_result_free(plan);
    trainfit_result_free(unbounded);
}

static void expandable_segments_waste_less(void **state)
{
    (void)state;
    const char *job = "llama-3.2-1b method=lora checkpointing attention=eager";
    assert_true(planned_integer("memory.peak_reserved_bytes", "%s allocator=expandable", job) <
                planned_integer("memory.peak_reserved_bytes", "%s", job));
}

static void a_job_too_large_for_any_gpu_says_why(void **state)
{
    (void)state;
    trainfit_result *plan = plan_of("llama-3.1-70b gpu=h100 checkpointing");
    assert_string_equal(string_at(plan, "fit.verdict"), "does_not_fit");
    assert_int_equal(integer_at(plan, "fit.max_batch"), 0);
    assert_int_equal(integer_at(plan, "fit.recommended_batch"), 0);
    assert_int_equal(trainfit_result_length(plan, "fit.gpus_that_fit"), 0);
    assert_true(integer_at(plan, "fit.headroom_bytes") < 0);
    assert_true(
        says(plan, "fit.advice", "No single GPU fits this job: the room goes to optimizer"));
    assert_true(says(plan, "fit.advice", "--sharding"));
    trainfit_result_free(plan);
}

static void with_no_gpu_there_is_no_verdict_and_no_speed(void **state)
{
    (void)state;
    static const char *const unknown[] = {"fit.gpu",
                                          "fit.verdict",
                                          "fit.usable_bytes",
                                          "fit.max_batch",
                                          "speed.step_seconds",
                                          "speed.bound_by",
                                          "speed.energy_joules",
                                          "speed.cost"};
    trainfit_result *plan = plan_of("gpt2 steps=10 price=1");
    for (size_t i = 0; i < COUNT(unknown); i++)
        assert_true(is_unknown(plan, unknown[i]));
    assert_true(trainfit_result_length(plan, "fit.gpus_that_fit") > 0);
    trainfit_result_free(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_largest_batch_runs_and_the_advised_one_fits),
        cmocka_unit_test(the_parts_sum_to_the_peak),
        cmocka_unit_test(the_gpus_listed_are_those_that_fit),
        cmocka_unit_test(reserve_above_capacity_is_not_out_of_memory),
        cmocka_unit_test(expandable_segments_waste_less),
        cmocka_unit_test(a_job_too_large_for_any_gpu_says_why),
        cmocka_unit_test(with_no_gpu_there_is_no_verdict_and_no_speed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
