/* Peaks against PyTorch's own, which scripts/record_ranks.py and record_savers.py recorded. */
#include "support.h"

#include "formats/json_reader.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *path;
    double tolerance;
} recording;

static bool misses(const trainfit_result *plan, const char *path, json_value *row, const char *key,
                   double tolerance)
{
    json_value *recorded = json_get(row, key);
    double wanted = json_number(recorded);
    if (!recorded || fabs(number_at(plan, path) - wanted) <= tolerance * wanted)
        return false;
    print_error("%s: %s is %.0f, and PyTorch has %.0f\n", json_text(json_get(row, "options")), path,
                number_at(plan, path), wanted);
    return true;
}

static void recorded_peaks_match(void **state)
{
    const recording *r = *state;
    FILE *file = fopen(r->path, "r");
    assert_non_null(file);
    char text[4096];
    int rows = 0;
    int missed = 0;
    for (; fgets(text, sizeof text, file); rows++) {
        json_tree tree = {0};
        assert_int_equal(parse_own_json(r->path, text, &tree, NULL), TRAINFIT_OK);
        json_value *row = tree.root;
        assert_non_null(json_get(row, "peak_bytes"));
        char *config = json_print(json_get(row, "config"), false);
        trainfit_result *plan = plan_of("%s gpu=a100 %s", scratch_file("%s", config),
                                        json_text(json_get(row, "options")));
        missed += misses(plan, "memory.peak_tensor_bytes", row, "peak_bytes", r->tolerance);
        missed += misses(plan, "model.trainable_parameters", row, "trainable_parameters", 0);
        missed += misses(plan, "memory.optimizer_bytes", row, "optimizer_bytes", 0.001);
        trainfit_result_free(plan);
        free(config);
        json_free(&tree);
    }
    fclose(file);
    assert_true(rows > 0);
    assert_int_equal(missed, 0);
}

int main(void)
{
    recording ranks = {TEST_DATA "/ranks.jsonl", 0.03};
    recording savers = {TEST_DATA "/savers.jsonl", 0.001};
    const struct CMUnitTest tests[] = {
        {"ranks_match", recorded_peaks_match, .initial_state = &ranks},
        {"savers_and_tasks_match", recorded_peaks_match, .initial_state = &savers}};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
