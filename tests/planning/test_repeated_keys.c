/* A key that a JSON file gives twice is never taken in silence. */
#include "support.h"

#include <stdio.h>
#include <string.h>

#include "formats/json_reader.h"
#include "host/local/local.h"
#include "lookup/find.h"
#include "model/model.h"

#define GPT2 "{\"model_type\": \"gpt2\", \"n_embd\": 64, \"n_head\": 2, \"n_layer\": 2,\n"

static void assert_warns(trainfit_result *plan, const char *words)
{
    if (!says(plan, "warnings", words))
        fail_msg("no warning holds '%s'", words);
    trainfit_result_free(plan);
}

static void each_kind_of_config_takes_the_later_value_and_says_so(void **state)
{
    (void)state;
    const char *path = scratch_file(GPT2 "\"n_layer\": 3}");
    assert_int_equal(planned_integer("model.layers", "%s", path), 3);
    assert_warns(plan_of("%s", path), ":2: n_layer is given twice");
    model m = {0};
    notes said = {0};
    assert_int_equal(
        model_find(path, &(model_lookup){.host = &local_host, .offline = true}, &m, &said, NULL),
        TRAINFIT_OK);
    assert_non_null(strstr(said.items[0].sentence, ":2: n_layer is given twice"));
    notes_free(&said);
    model_free(&m);

    path = scratch_file("{\"zero_optimization\": {\"stage\": 3,\n\n\"stage\": 1}}");
    trainfit_result *plan = plan_of("gpt2 gpus=2 deepspeed=%s", path);
    assert_string_equal(string_at(plan, "job.sharding"), "zero1");
    assert_warns(plan, ":3: stage is given twice");

    path = scratch_file("{\"peft_type\": \"LORA\", \"base_model_name_or_path\": \"gpt2\", \"r\": 8,"
                        "\"target_modules\": [\"c_attn\"], \"r\": 64}");
    assert_int_equal(planned_integer("job.lora_rank", "%s", path), 64);
    assert_warns(plan_of("%s", path), ":1: r is given twice");
}

static void only_one_objects_own_keys_count(void **state)
{
    static const struct {
        const char *text;
        int warnings;
    } cases[] = {
        {"{\"a\": 1, \"b\": {\"a\": 2}, \"c\": [{\"a\": 3}, {\"a\": 4}]}", 0},
        {"{\"a\": [1, {\"b\": 2}] , \"a\":\n[1, {\"b\": 2}]}", 0},
        {"{\"a\": \"\\\", \\\"a\\\": 2\", \"ab\": 3}", 0},
        {"{\"a\": 1, // \"a\": 2, it's {\n /* \"a\": 3 */ \"b\": 1}", 0},
        {"{\"a\": {\"b\": 1}, \"c\": 0, \"a\": {\"b\": 2}}", 1},
        {"{\"a\": null, \"\\u0061\": 1}", 1},
        {"{'a': 1, /* } */ \"a\": 2}", 1},
        {"{\"\": 1, \"\": 2, \"b\": [{\"c\": 1, \"c\": 12}]}", 2},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_tree tree = {0};
        notes said = {0};
        assert_int_equal(parse_json("f", cases[i].text, &tree, &said, NULL), TRAINFIT_OK);
        if (said.count != cases[i].warnings)
            fail_msg("%s has %d warnings", cases[i].text, said.count);
        notes_free(&said);
        json_free(&tree);
    }
}

static void an_edited_profile_with_two_values_is_refused(void **state)
{
    char request[512];
    (void)state;
    snprintf(request, sizeof request, "gpt2 profile=%s",
             scratch_file("{\"format\": \"trainfit-profile\", \"version\": 1,\n\"version\": 2}"));
    assert_refused(request, ":2: version is given twice");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_config_takes_the_later_value_and_says_so),
        cmocka_unit_test(only_one_objects_own_keys_count),
        cmocka_unit_test(an_edited_profile_with_two_values_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
