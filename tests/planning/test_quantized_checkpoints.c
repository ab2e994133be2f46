/* Checkpoints that are stored quantized, against sizes worked out from each format's layout. */
#include "support.h"

/* Two layers, whose seven projections are all 256 × 256. */
#define LLAMA                                                                                      \
    "{\"model_type\": \"llama\", \"hidden_size\": 256, \"num_hidden_layers\": 2, "                 \
    "\"intermediate_size\": 256, \"quantization_config\": {%s}}"
#define BNB "\"load_in_4bit\": true"
#define AWQ "\"quant_method\": \"awq\", \"bits\": 4, \"group_size\": 128"

static const int64_t side = 256, matrix = 256L * 256, projections = 14;

/* What the stored format takes off the size of the 16-bit weights. */
static int64_t saving(const char *quantization, const char *options)
{
    const char *path = scratch_file(LLAMA, quantization);
    trainfit_result *plan =
        plan_of("%s method=lora adapter-precision=bf16 no-kbit-upcast %s", path, options);
    int64_t bytes =
        2 * integer_at(plan, "model.parameters") - integer_at(plan, "memory.weight_bytes");
    trainfit_result_free(plan);
    return bytes;
}

static void each_format_has_its_own_codes_and_scales(void **state)
{
    (void)state;
    const int64_t groups = matrix / 128;
    const struct {
        const char *config;
        int64_t bytes; /* of one projection */
    } cases[] = {
        {BNB, matrix / 2 + matrix / 64 * 4 + 16L * 4},
        {AWQ, matrix / 2 + groups * 2 + groups / 2},
        {"\"quant_method\": \"gptq\", \"bits\": 4",
         matrix / 2 + groups * 2 + groups / 2 + side * 4},
        {"\"quant_method\": \"gptq\", \"bits\": 8, \"group_size\": -1",
         matrix + side * (2 + 1 + 4)},
        {"\"quant_method\": \"gptq\", \"bits\": 3",
         matrix * 3 / 8 + groups * 2 + groups * 3 / 8 + side * 4},
        {"\"quant_method\": \"fp8\", \"weight_block_size\": [128, 64]", matrix + 2L * 4 * 4},
        {"\"quant_method\": \"fp8\", \"weight_block_size\": null, \"activation_scheme\": "
         "\"static\"",
         matrix + 4 + 4},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(saving(cases[i].config, ""), projections * (2 * matrix - cases[i].bytes));
}

static void skip_lists_are_honoured_however_they_are_written(void **state)
{
    (void)state;
    static const struct {
        const char *config;
        int64_t skipped;
    } cases[] = {
        {AWQ ", \"modules_to_not_convert\": null", 0},
        {AWQ ", \"modules_to_not_convert\": [\"lm_head\", \"gate\", \"visual\"]", 0},
        {AWQ ", \"modules_to_not_convert\": [\"down_proj\"]", 2},
        {AWQ ", \"modules_to_not_convert\": [\"model.layers.1.mlp\"]", 3},
        {AWQ ", \"modules_to_not_convert\": [\"language_model.model.layers.0.\"]", 7},
        {AWQ ", \"modules_to_not_convert\": [\"model.layers.*.self_attn\"]", 8},
        {AWQ ", \"modules_to_not_convert\": [\".*\\\\.q_proj\", \"layers.0.mlp.up_proj.weight\"]",
         3},
    };
    int64_t each = saving(AWQ, "") / projections;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(saving(cases[i].config, ""), each * (projections - cases[i].skipped));
    assert_int_equal(saving(BNB ", \"llm_int8_skip_modules\": [\"model.layers.1.mlp\"]", ""),
                     saving(BNB, "") / projections * (projections - 3));
}

static void mxfp4_holds_the_experts_alone(void **state)
{
    (void)state;
    int64_t experts = 24LL * 32 * 3 * 2880 * 2880;
    int64_t whole = planned_integer("memory.weight_bytes", "gpt-oss-20b method=lora quant=none");
    trainfit_result *plan = plan_of("gpt-oss-20b method=lora");
    assert_int_equal(whole - integer_at(plan, "memory.weight_bytes"),
                     2 * experts - experts / 2 - experts / 32);
    assert_true(says(plan, "not_modelled", "--quant none"));
    trainfit_result_free(plan);
}

static void a_skipped_tower_stays_in_16_bits(void **state)
{
    (void)state;
    int64_t projected = 40LL * 5120 * (2 * 4096 + 2 * 1024 + 3 * 32768);
    int64_t whole =
        planned_integer("memory.weight_bytes", "devstral-small-2-24b method=lora quant=none");
    assert_int_equal(whole -
                         planned_integer("memory.weight_bytes", "devstral-small-2-24b method=lora"),
                     projected - 40L * 7 * 8);
}

static void experts_that_transformers_4_quantized_stay_so(void **state)
{
    (void)state;
    for (int version = 4; version <= 5; version++) {
        const char *path = scratch_file(
            "{\"model_type\": \"mixtral\", \"hidden_size\": 256, \"num_hidden_layers\": 2, "
            "\"transformers_version\": \"%d.1.0\", \"quantization_config\": {" BNB "}}",
            version);
        trainfit_result *plan = plan_of("%s method=lora", path);
        assert_string_equal(string_at(plan, "job.experts"), version == 4 ? "linear" : "fused");
        trainfit_result_free(plan);
    }
}

static void other_weights_are_planned_only_when_asked_for(void **state)
{
    (void)state;
    assert_int_equal(saving(AWQ, "method=qlora"), saving(AWQ, ""));
    assert_int_equal(saving(AWQ, "quant=4bit"), saving(AWQ, ""));
    assert_int_equal(saving(AWQ, "quant=none"), 0);
    assert_int_equal(saving(AWQ, "method=full"), 0);
    assert_int_equal(saving(BNB, "quant=none"), saving(BNB, ""));
}

static void what_cannot_be_sized_leaves_no_verdict(void **state)
{
    (void)state;
    static const char *const configs[] = {
        "\"quant_method\": \"compressed-tensors\"",
        "\"quant_method\": \"gptq\", \"dynamic\": {\"-:.*mlp.*\": {}}",
        AWQ ", \"modules_to_not_convert\": [\"(q|k)_proj\"]",
    };
    for (size_t i = 0; i < COUNT(configs); i++) {
        trainfit_result *plan = plan_of("%s method=lora gpu=h100", scratch_file(LLAMA, configs[i]));
        assert_string_equal(string_at(plan, "fit.verdict"), "unknown");
        assert_true(says(plan, "not_modelled", "own quantization"));
        trainfit_result_free(plan);
    }
    assert_refused(scratch_file(LLAMA, "\"quant_method\": \"gptq\", \"bits\": 16"), "from 1 to 8");
    assert_refused(scratch_file(LLAMA, AWQ ", \"modules_to_not_convert\": [1]"), "modules' names");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_format_has_its_own_codes_and_scales),
        cmocka_unit_test(skip_lists_are_honoured_however_they_are_written),
        cmocka_unit_test(mxfp4_holds_the_experts_alone),
        cmocka_unit_test(a_skipped_tower_stays_in_16_bits),
        cmocka_unit_test(experts_that_transformers_4_quantized_stay_so),
        cmocka_unit_test(other_weights_are_planned_only_when_asked_for),
        cmocka_unit_test(what_cannot_be_sized_leaves_no_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
