/* Plans against runs that others measured on real GPUs; docs/accuracy.md credits them. */
#include "support.h"

#define FMS                                                                                        \
    "mistral-7b-v0.1 gpu=a100 batch=4 seq=4096 optimizer=adamw_torch checkpointing "               \
    "attention=flash loss=sliced "
#define FITCHECK                                                                                   \
    "gpu=t4 no-autocast optimizer=adamw-foreach lora-rank=32 checkpointing keep-outputs "
#define ATTENTION_ONLY "lora-targets=q_proj,k_proj,v_proj,o_proj "

static const struct {
    const char *request;
    double allocated_gib, reserved_gib, tokens_per_second; /* 0 where not measured */
} runs[] = {
    {FMS "no-autocast", 67.4602, 0, 3062.7},
    {FMS ATTENTION_ONLY "method=lora lora-dropout=0.1 no-autocast", 24.8706, 0, 3324.2},
    {FMS ATTENTION_ONLY "method=qlora lora-dropout=0.1 no-kbit-upcast", 15.2493, 0, 3595.7},
    /* This one peaks on the scratch tensor of softmax's backward. */
    {"smollm2-1.7b " FITCHECK ATTENTION_ONLY "method=lora attention=eager", 5.5725, 6.9785, 756.0},
    {"smollm2-1.7b " FITCHECK ATTENTION_ONLY
     "method=qlora no-double-quant attention=sdpa-efficient",
     3.2673, 3.707, 814.2},
    {"qwen2.5-1.5b " ATTENTION_ONLY "gpu=4080 method=qlora seq=4096 no-autocast checkpointing "
     "optimizer=paged_adamw_8bit keep-outputs",
     11.5068, 13.5566, 0},
};

static void measured_runs_match(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(runs); i++) {
        trainfit_result *plan = plan_of("%s", runs[i].request);
        assert_within(number_at(plan, "memory.peak_allocated_bytes") / GIB, runs[i].allocated_gib,
                      0.002);
        if (runs[i].reserved_gib > 0)
            assert_within(number_at(plan, "memory.peak_reserved_bytes") / GIB, runs[i].reserved_gib,
                          0.05);
        if (runs[i].tokens_per_second > 0)
            assert_within(number_at(plan, "speed.tokens_per_second_per_gpu"),
                          runs[i].tokens_per_second, 0.25);
        assert_string_not_equal(string_at(plan, "fit.verdict"), "does_not_fit");
        trainfit_result_free(plan);
    }
}

/* IBM's, as nvidia-smi showed them. Their blocks wait for other streams, beside NCCL's buffers. */
static void sharded_runs_match(void **state)
{
#define FSDP                                                                                       \
    "gpu=a100 gpus=2 sharding=fsdp1 batch=2 seq=4096 optimizer=adamw_torch checkpointing "         \
    "attention=flash loss=sliced lora-dropout=0.1 " ATTENTION_ONLY
    static const struct {
        const char *request;
        double allocated_gib, device_gib;
    } sharded[] = {
        {"mistral-7b-v0.1 no-autocast " FSDP, 33.738, 43.3418},
        {"mixtral-8x7b method=lora no-autocast experts=linear " FSDP, 53.602, 61.9121},
        {"llama-2-70b method=qlora no-kbit-upcast " FSDP, 43.4791, 50.7695},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(sharded); i++) {
        trainfit_result *plan = plan_of("%s", sharded[i].request);
        assert_within(number_at(plan, "memory.peak_allocated_bytes") / GIB,
                      sharded[i].allocated_gib, 0.002);
        assert_within(number_at(plan, "memory.peak_device_bytes") / GIB, sharded[i].device_gib,
                      0.04);
        trainfit_result_free(plan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(measured_runs_match),
                                       cmocka_unit_test(sharded_runs_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
