/* The tables of each tool's keys, and what a plan says of a key that is in none. */
#include <string.h>

#include "configs/schema.h"
#include "formats/table.h"
#include "support.h"

#define AXOLOTL "base_model: smollm2-135m\n"
#define TRL "model_name_or_path: smollm2-135m\n"

static void every_key_has_a_class_and_what_is_not_modelled_has_bounds(void **state)
{
    (void)state;
    const char *const tables[] = {
        keys_accelerate,       keys_axolotl,  keys_deepspeed, keys_llama_factory,
        keys_llama_factory_v1, keys_ms_swift, keys_peft,      keys_soup,
        keys_torchtune,        keys_trainer,  keys_trl};
    for (size_t i = 0; i < COUNT(tables); i++) {
        table row;
        int rows = 0;
        for (table_open(&row, tables[i]); table_next(&row); rows++) {
            gap_bounds bounds;
            int kind = position_in("not_modelled|modelled|harmless", table_cell(&row, "class"));
            bool bounded = gap_from_words(table_cell(&row, "adds"), table_cell(&row, "saves"),
                                          table_cell(&row, "time"), &bounds) &&
                           *table_cell(&row, "effect");
            if (kind < 0 || bounded != (kind == 0))
                fail_msg("table %zu: %s", i, table_cell(&row, "key"));
        }
        assert_true(rows > 40);
    }
}

static void a_key_is_named_by_what_it_could_change(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {AXOLOTL "sequence_length: 9", "unknown", "not_modelled", "did you mean sequence_len"},
        {AXOLOTL "Sequence_Len: 9", "unknown", "not_modelled", "did you mean sequence_len"},
        {AXOLOTL "wandb_projct: a", "fits", "warnings", "did you mean wandb_project"},
        /* Axolotl passes over what it does not know, and TRL's own scripts refuse it. */
        {AXOLOTL "our_team: a", "fits", "warnings", "our_team is not a key of Axolotl"},
        {TRL "our_team: a", "unknown", "not_modelled", "our_team is not a key of TRL"},
        {TRL "deepspeed: {zero_optimization: {stge: 3}}", "unknown", "not_modelled",
         "zero_optimization.stage"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        trainfit_result *plan = plan_of("%s gpu=h100", config_file(cases[i][0]));
        if (strcmp(string_at(plan, "fit.verdict"), cases[i][1]) != 0 ||
            !says(plan, cases[i][2], cases[i][3]))
            fail_msg("%s:\n%s", cases[i][0], trainfit_result_text(plan, false));
        trainfit_result_free(plan);
    }
}

static void harmless_keys_and_neutral_values_pass_in_silence(void **state)
{
    (void)state;
    trainfit_result *plan = plan_of(
        "%s gpu=h100",
        config_file(
            TRL "learning_rate: 1e-5\nreport_to: none\ntorch_compile: false\nnum_generations:"));
    assert_int_equal(trainfit_result_length(plan, "not_modelled"), 0);
    assert_int_equal(trainfit_result_length(plan, "warnings"), 0);
    trainfit_result_free(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_has_a_class_and_what_is_not_modelled_has_bounds),
        cmocka_unit_test(a_key_is_named_by_what_it_could_change),
        cmocka_unit_test(harmless_keys_and_neutral_values_pass_in_silence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
