/* What --trainer and each tool's own rules do to a plan. tests/data/trainers holds the sizes to
 * dry runs; these are the cases that its sweeps do not draw. */
#include <stdio.h>
#include <string.h>

#include "support.h"

#define PEAK "memory.peak_allocated_bytes"
#define TRL "model_name_or_path: llama-3.2-1b\ndtype: bfloat16\nper_device_train_batch_size: 2\n"
#define LORA "llama-3.2-1b method=lora batch=2 seq=2048 precision=bf16 gpu=a100 "

enum { VOCABULARY = 128256 };

static void flags_with_a_trainer_give_the_plan_of_its_file(void **state)
{
    (void)state;
    static const char *const files[][2] = {
        {"trl", TRL "use_peft: true\nmax_length: 2048\n"},
        {"axolotl", "base_model: llama-3.2-1b\nadapter: lora\nlora_r: 16\nsequence_len: 2048\n"
                    "micro_batch_size: 2\n"},
        {"llama-factory", "model_name_or_path: llama-3.2-1b\nstage: sft\nbf16: true\n"
                          "per_device_train_batch_size: 2\n"},
        {"ms-swift", "model: llama-3.2-1b\ntuner_type: lora\ntorch_dtype: bfloat16\n"
                     "max_length: 2048\nper_device_train_batch_size: 2\n"},
    };
    for (size_t i = 0; i < COUNT(files); i++) {
        trainfit_result *by_file = plan_of("%s gpu=a100", config_file(files[i][1]));
        trainfit_result *by_flags = plan_of(LORA "trainer=%s", files[i][0]);
        assert_string_equal(string_at(by_file, "job.trainer"), files[i][0]);
        assert_int_equal(integer_at(by_flags, PEAK), integer_at(by_file, PEAK));
        assert_int_not_equal(integer_at(by_flags, PEAK), planned_integer(PEAK, LORA));
        trainfit_result_free(by_flags);
        trainfit_result_free(by_file);
    }
}

static void the_text_names_the_trainer_and_its_release(void **state)
{
    (void)state;
    trainfit_result *current = plan_of(LORA "trainer=trl");
    trainfit_result *older = plan_of(LORA "trainer=trl trainer-version=0.29");
    assert_non_null(strstr(trainfit_result_text(current, false), "TRL 1.20"));
    assert_non_null(strstr(trainfit_result_text(older, false), "TRL 0.29"));
    assert_string_equal(string_at(current, "job.loss"), "chunked");
    assert_string_equal(string_at(older, "job.loss"), "standard");
    trainfit_result_free(older);
    trainfit_result_free(current);
    assert_refused("gpt2 trainer-version=0.29", "give --trainer");
}

static void transformers_4_has_its_own_defaults(void **state)
{
    (void)state;
    trainfit_result *plan =
        plan_of("qwen3-30b-a3b trainer=transformers checkpointing transformers-version=4.51");
    assert_string_equal(string_at(plan, "job.experts"), "linear");
    assert_string_equal(string_at(plan, "job.optimizer"), "adamw-foreach");
    trainfit_result_free(plan);
}

static void kept_predictions_are_there_twice_as_they_are_joined(void **state)
{
    (void)state;
    const char *request = LORA "trainer=transformers checkpointing eval-batch=1 eval-predictions";
    trainfit_result *more = plan_of("%s=40", request);
    assert_string_equal(string_at(more, "memory.peak_allocated_phase"), "evaluation");
    assert_non_null(strstr(trainfit_result_text(more, false), "eval_accumulation_steps"));
    assert_within((double)(integer_at(more, PEAK) - planned_integer(PEAK, "%s=30", request)),
                  2.0 * 10 * 2048 * VOCABULARY * 4, 0.001);
    trainfit_result_free(more);
    assert_refused("gpt2 eval-batch=1 eval-predictions=4", "give --trainer transformers");
}

static void packs_cost_a_mask_without_flash_attention(void **state)
{
    (void)state;
    const char *job = "llama-3.2-1b trainer=trl precision=bf16 batch=1 seq=16384 gpu=a100 packing";
    trainfit_result *masked = plan_of("%s", job);
    trainfit_result *flash = plan_of("%s attention=flash", job);
    assert_true(number_at(masked, "speed.step_seconds") >
                2 * number_at(flash, "speed.step_seconds"));
    const char *backward = "memory.phase_allocated_bytes.backward";
    assert_true(integer_at(masked, backward) - integer_at(flash, backward) >= 16384LL * 16384);
    trainfit_result_free(flash);
    trainfit_result_free(masked);
}

static void a_precomputed_reference_takes_no_memory(void **state)
{
    (void)state;
    const char *bytes = "memory.reference_bytes";
    assert_int_equal(planned_integer(bytes, "%s", config_file(TRL "beta: 0.1\n")),
                     planned_integer("memory.weight_bytes", "llama-3.2-1b precision=bf16"));
    assert_int_equal(
        planned_integer(bytes, "%s", config_file(TRL "precompute_ref_log_probs: true\n")), 0);
}

/* The reference's pass leaves DeepSpeed's hooks unable to release any layer in backward. */
static void zero3_gathers_the_whole_model_for_dpo_with_adapters(void **state)
{
    (void)state;
    const char *job = "llama-3.1-8b trainer=ms-swift seq=64 gpus=8 sharding=zero3 precision=bf16 "
                      "checkpointing=false";
    int64_t weights = planned_integer("memory.weight_bytes", "llama-3.1-8b precision=bf16");
    assert_true(planned_integer(PEAK, "%s task=dpo", job) > weights);
    assert_true(planned_integer(PEAK, "%s", job) < weights / 2);
}

static void a_refusal_speaks_in_the_files_keys(void **state)
{
    (void)state;
    static const char *const files[][2] = {
        {TRL "use_peft: true\nlora_target_modules: [lm_head]\n", "lora_target_modules"},
        {TRL "use_peft: true\nlora_target_modules: [nothing]\n", "lora_target_modules"},
        {TRL "optim: adafactor\nfsdp: true\nfsdp_config: {version: 1}\n", "optim: adafactor"},
    };
    for (size_t i = 0; i < COUNT(files); i++) {
        char request[256];
        snprintf(request, sizeof request, "%s gpus=2", config_file(files[i][0]));
        assert_refused(request, files[i][1]);
    }
}

static void torchtune_adapts_its_head_under_a_chunked_loss(void **state)
{
    (void)state;
    static const char file[] =
        "model: {_component_: torchtune.models.llama3_1.lora_llama3_1_8b, lora_attn_modules: "
        "[q_proj], apply_lora_to_output: %s}\ntokenizer: {max_seq_len: 512}\nbatch_size: 1\n"
        "loss: {_component_: torchtune.modules.loss.CEWithChunkedOutputLoss}\n"
        "optimizer: {_component_: torch.optim.AdamW}\n";
    int64_t trained[2];
    for (int adapts = 0; adapts < 2; adapts++) {
        char text[512];
        snprintf(text, sizeof text, file, adapts ? "true" : "false");
        trained[adapts] = planned_integer("model.trainable_parameters", "%s", config_file(text));
    }
    assert_int_equal(trained[1] - trained[0], 8 * (4096 + VOCABULARY));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_with_a_trainer_give_the_plan_of_its_file),
        cmocka_unit_test(the_text_names_the_trainer_and_its_release),
        cmocka_unit_test(transformers_4_has_its_own_defaults),
        cmocka_unit_test(kept_predictions_are_there_twice_as_they_are_joined),
        cmocka_unit_test(packs_cost_a_mask_without_flash_attention),
        cmocka_unit_test(a_precomputed_reference_takes_no_memory),
        cmocka_unit_test(zero3_gathers_the_whole_model_for_dpo_with_adapters),
        cmocka_unit_test(a_refusal_speaks_in_the_files_keys),
        cmocka_unit_test(torchtune_adapts_its_head_under_a_chunked_loss)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
