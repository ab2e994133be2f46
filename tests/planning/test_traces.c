/* Trace files, and plans of what is not a language model. */
#include <stdlib.h>
#include <string.h>

#include "base/strings.h"
#include "standin_gpu.h"
#include "support.h"

static void a_saved_trace_gives_the_same_plan(void **state)
{
    static const char *const jobs[] = {
        "gpt2 seq=128 grad-accum=3 optimizer=paged-adamw",
        "smollm2-135m method=qlora checkpointing padded lora-dropout=0.1",
        "smollm2-135m gpus=4 sharding=fsdp offload=all loss=fused task=dpo eval-batch=2",
        "smollm2-135m gpus=4 sharding=zero3 zero-live=1e7 zero-prefetch=1e6 zero-bucket=1e6",
        "smollm2-135m gpus=4 sharding=fsdp1 method=lora",
        "mlp:7,256,256,4:gelu precision=bf16-mixed"};
    static const char *const figures[] = {"memory.peak_allocated_bytes",
                                          "memory.peak_reserved_bytes",
                                          "memory.saved_bytes",
                                          "memory.at_peak.activation_bytes",
                                          "memory.host_bytes",
                                          "model.parameters",
                                          "compute.forward_flops_per_item",
                                          "compute.forward_bias_flops_per_item",
                                          "speed.step_seconds",
                                          "speed.mfu",
                                          "fit.max_batch",
                                          "job.grad_accum"};
    const char *path = scratch_file("%s", "");
    (void)state;
    for (size_t i = 0; i < COUNT(jobs); i++) {
        trainfit_result_free(plan_of("%s gpu=l4 batch=3 save-trace=%s", jobs[i], path));
        assert_int_equal(planned_integer("job.batch", "%s gpu=l4", path), 3);
        for (int batch = 1; batch < 8; batch += 4) {
            trainfit_result *direct = plan_of("%s gpu=a100 batch=%d", jobs[i], batch);
            trainfit_result *saved = plan_of("%s gpu=a100 batch=%d", path, batch);
            for (size_t f = 0; f < COUNT(figures); f++)
                check_within(number_at(saved, figures[f]), number_at(direct, figures[f]), 0,
                             figures[f]);
            trainfit_result_free(direct);
            trainfit_result_free(saved);
        }
    }
}

static void a_trace_fixes_its_step_and_its_kernels(void **state)
{
    char request[128];
    const char *path = scratch_file("%s", "");
    (void)state;
    trainfit_result_free(plan_of("gpt2 gpu=a100 save-trace=%s", path));
    trainfit_result_free(plan_of("%s method=full", path));
    snprintf(request, sizeof request, "%s method=lora", path);
    assert_refused(request, "was traced with full");
    trainfit_result *plan = plan_of("%s gpu=t4", path);
    assert_string_equal(string_at(plan, "fit.verdict"), "unknown");
    assert_true(says(plan, "not_modelled", "other attention kernels"));
    trainfit_result_free(plan);
}

/* A weight of 1 MiB, and a product whose result has `bytes(batch)`. */
static const char *recorded(const char *header, int count, int64_t (*bytes)(int64_t),
                            const char *extra)
{
    char text[4000];
    snprintf(text, sizeof text,
             "{\"format\":\"trainfit-trace\",%s,\"model\":{\"name\":\"net\"},\"job\":{},"
             "\"kernels\":\"any\",\"batch\":2,\"traces\":3}\n",
             header);
    for (int64_t batch = 2; batch <= 2 * (int64_t)count; batch += 2) {
        size_t used = strlen(text);
        snprintf(
            text + used, sizeof text - used,
            "{\"batch\":%d,\"operators\":2,\"step_begin\":1,\"micro_begin\":1,\"micro_end\":2}\r\n"
            "{\"kind\":\"allocate\",\"dtype\":\"fp32\",\"phase\":\"load\",\"makes\":[{\"bytes\":"
            "1048576,\"dtype\":\"fp32\",\"role\":\"weight\"}]}\n\n"
            "{\"kind\":\"matmul\",\"dtype\":\"fp32\",\"phase\":\"forward\",\"module\":\"a.b\","
            "\"groups\":1,\"m\":%d,\"n\":8,\"k\":4,\"biased\":1,\"makes\":[{\"name\":\"mm\","
            "\"bytes\":%lld,\"dtype\":\"fp32\",\"role\":\"activation\",\"dies\":1%s}]}\n",
            (int)batch, (int)batch * 3, (long long)bytes(batch), extra);
    }
    return scratch_file("%s", text);
}

static int64_t linear_bytes(int64_t batch)
{
    return 1024 + batch * MIB;
}

static int64_t square_bytes(int64_t batch)
{
    return batch * batch * MIB;
}

static void three_batches_give_a_line_or_a_warning(void **state)
{
    char request[128];
    (void)state;
    const char *path = recorded("\"version\":1", 3, linear_bytes, "");
    trainfit_result *plan = plan_of("%s gpu=t4 batch=100", path);
    assert_int_equal(integer_at(plan, "memory.peak_tensor_bytes"), 101 * MIB + 1024);
    assert_int_equal(integer_at(plan, "compute.matmul_flops"), 2 * 300 * 8 * 4);
    assert_int_equal(integer_at(plan, "compute.forward_bias_flops_per_item"), 3 * 8);
    assert_true(integer_at(plan, "fit.max_batch") > 14000);
    assert_true(is_unknown(plan, "job.method") &&
                is_unknown(plan, "speed.tokens_per_second_per_gpu"));
    trainfit_result_free(plan);

    plan = plan_of("%s gpu=t4", recorded("\"version\":1", 3, square_bytes, ""));
    assert_string_equal(string_at(plan, "fit.verdict"), "fits");
    assert_int_equal(integer_at(plan, "memory.peak_tensor_bytes"), 5 * MIB);
    assert_true(is_unknown(plan, "fit.max_batch"));
    assert_true(says(plan, "warnings", "mm in a.b is not linear"));
    trainfit_result_free(plan);
    snprintf(request, sizeof request, "%s batch=3", path);
    assert_refused(request, "a batch of 2 alone");
    snprintf(request, sizeof request, "%s checkpointing", path);
    assert_refused(request, "as it was traced");
}

static void broken_traces_are_refused_by_line(void **state)
{
    (void)state;
    assert_refused(recorded("\"version\":2", 3, linear_bytes, ""), "version 2 of trainfit-trace");
    assert_refused(recorded("\"version\":1", 2, linear_bytes, ""), "cut short");
    assert_refused(recorded("\"version\":1", 4, linear_bytes, ""), "text follows");
    assert_refused(recorded("\"version\":1", 3, linear_bytes, ",\"dies\":2"), ":5: dies is 2");
    assert_refused(recorded("\"version\":1", 3, linear_bytes, ",\"dies\":0"), ":5: dies is 0");
    assert_refused(recorded("\"version\":1", 3, linear_bytes, ",\"bytes\":-1"), ":5: bytes is -1");
    assert_refused(recorded("\"version\":1", 3, linear_bytes, ",\"role\":\"x\""), "role is \"x\"");
    assert_refused(recorded("\"version\":1", 3, linear_bytes, "}"), ":5: not one whole JSON");
}

static void an_mlp_is_planned_from_its_widths(void **state)
{
    const int64_t weights = 7 * 256 + 256 * 256 + 256 * 4;
    (void)state;
    trainfit_result *plan = plan_of("mlp:7,256,256,4 batch=4096 gpu=cpu samples=1M");
    assert_int_equal(integer_at(plan, "model.parameters"), weights + 516);
    assert_int_equal(integer_at(plan, "compute.forward_flops_per_item"), 2 * weights);
    assert_int_equal(integer_at(plan, "compute.forward_bias_flops_per_item"), 516);
    /* The inputs need no gradient. */
    assert_int_equal(integer_at(plan, "compute.matmul_flops"), 4096 * (6 * weights - 2L * 7 * 256));
    assert_int_equal(integer_at(plan, "job.steps"), 245);
    assert_true(is_unknown(plan, "job.seq"));
    /* What PyTorch's profiler recorded for this step, on a CPU. */
    assert_within(number_at(plan, "memory.peak_allocated_bytes"), 17853532, 1e-3);
    trainfit_result_free(plan);

    assert_refused("mlp:7", "inputs and outputs");
    assert_refused("mlp:7,,4", "'' is not a width");
    assert_refused("mlp:7,4,", "'' is not a width");
    assert_refused("mlp:7,2.5", "'2.5' is not a width");
    assert_refused("mlp:7,4:elu", "not an activation");
    assert_refused("mlp:7,4 seq=8", "for language models");
    assert_refused("mlp:7,4 method=lora", "every weight trained");
}

static void a_process_does_not_pay_twice_for_what_it_holds(void **state)
{
    (void)state;
    attach_gpu("Tesla T4:15360:75", false);
    int64_t outside = planned_integer("fit.usable_bytes", "gpt2");
    int64_t inside = planned_integer("fit.usable_bytes", "gpt2 held=2GiB");
    detach_gpu();
    assert_int_equal(inside - outside, 2 * GIB + 141 * MIB); /* and for its context */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_saved_trace_gives_the_same_plan),
        cmocka_unit_test(a_trace_fixes_its_step_and_its_kernels),
        cmocka_unit_test(three_batches_give_a_line_or_a_warning),
        cmocka_unit_test(broken_traces_are_refused_by_line),
        cmocka_unit_test(an_mlp_is_planned_from_its_widths),
        cmocka_unit_test(a_process_does_not_pay_twice_for_what_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
