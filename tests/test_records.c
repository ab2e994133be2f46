#include "machines.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strings.h"
#include "measure/redact.h"
#include "synthetic_record.h"

static char paths[8][256];

static void write_records(const synthetic_run *runs, size_t count)
{
    use_machine(NULL);
    for (size_t i = 0; i < count; i++) {
        synthetic_run run = runs[i];
        snprintf(paths[i], sizeof paths[i], "%s%zu.jsonl", machine_path("run"), i);
        run.path = paths[i];
        assert_true(write_synthetic_record(&run));
    }
}

static trainfit_result *report_of(size_t count)
{
    const char *list[COUNT(paths) + 1] = {0};
    for (size_t i = 0; i < count; i++)
        list[i] = paths[i];
    trainfit_result *result = NULL;
    trainfit_error err;
    if (trainfit_report(list, NULL, &result, &err) != TRAINFIT_OK)
        fail_msg("%s", err.message);
    return result;
}

static bool is_whole(const trainfit_result *result)
{
    bool complete = false;
    assert_true(trainfit_result_boolean(result, "complete", &complete));
    return complete;
}

static void a_gpu_that_several_ranks_saw_counts_once(void **state)
{
    (void)state;
    const synthetic_run runs[] = {
        {.host = "a", .rank = 0, .ranks = 5, .gpus = 2, .started = 1000, .seconds = 10},
        {.host = "a", .rank = 1, .ranks = 5, .gpus = 2, .started = 1000.2, .seconds = 12},
        {.host = "b",
         .rank = 3,
         .ranks = 5,
         .first_gpu = 2,
         .gpus = 1,
         .started = 1001,
         .seconds = 10,
         .exit_code = 7},
    };
    write_records(runs, COUNT(runs));
    copy_string(paths[3], sizeof paths[3], paths[0]);
    trainfit_result *merged = report_of(4);
    assert_int_equal(trainfit_result_length(merged, "devices"), 3);
    assert_int_equal(trainfit_result_length(merged, "ranks"), 3);
    assert_within(number_at(merged, "duration_seconds"), 12.2, 1e-6);
    assert_within(number_at(merged, "energy_joules"), 100 * (2 * 12.2 + 10), 1e-6);
    assert_within(number_at(merged, "host.energy_joules"), 10 * (12.2 + 10), 1e-6);
    assert_within(number_at(merged, "peak_power_watts"), 300, 1e-9);
    assert_within(number_at(merged, "peak_temperature_c"), 60, 1e-9);
    assert_int_equal(integer_at(merged, "peak_memory_bytes"), 6 * GIB);
    assert_int_equal(integer_at(merged, "exit_code"), 7);
    assert_int_equal(integer_at(merged, "fullest_rank"), 3);
    assert_int_equal(integer_at(merged, "slowest_rank"), 1);
    assert_non_null(strstr(trainfit_result_text(merged, false), "2 of 5 ranks: 2, 4"));
    trainfit_result_free(merged);
}

static void runs_at_different_times_add_up(void **state)
{
    (void)state;
    const synthetic_run runs[] = {
        {.host = "a", .ranks = 1, .gpus = 1, .started = 5000, .seconds = 4},
        {.host = "a", .ranks = 1, .gpus = 1, .started = 1000, .seconds = 10},
        {.host = "b", .ranks = 1, .first_gpu = 1, .gpus = 1, .started = 9000, .seconds = 6},
    };
    write_records(runs, COUNT(runs));
    trainfit_result *merged = report_of(3);
    assert_within(number_at(merged, "energy_joules"), 2000, 1e-9);
    assert_within(number_at(merged, "duration_seconds"), 20, 1e-9);
    assert_within(number_at(merged, "mean_power_watts"), 100, 1e-9);
    assert_within(number_at(merged, "peak_power_watts"), 100, 1e-9);
    trainfit_result_free(merged);
}

static void a_long_run_is_small_and_keeps_its_last_second(void **state)
{
    (void)state;
    const synthetic_run run = {
        .host = "a", .ranks = 1, .gpus = 1, .seconds = 30007, .killed = true};
    write_records(&run, 1);
    struct stat info;
    assert_int_equal(stat(paths[0], &info), 0);
    assert_true(info.st_size < 2 * MIB);
    trainfit_result *read = report_of(1);
    assert_false(is_whole(read));
    assert_true(is_unknown(read, "exit_code"));
    assert_within(number_at(read, "energy_joules"), 3000700, 1e-9);
    assert_int_equal(integer_at(read, "samples"), 60015);
    trainfit_result_free(read);
}

static void a_cut_or_damaged_record_gives_what_it_has(void **state)
{
    (void)state;
    const synthetic_run run = {.host = "a", .ranks = 1, .gpus = 1, .seconds = 10};
    write_records(&run, 1);
    FILE *file = fopen(paths[0], "r+");
    assert_non_null(file);
    assert_int_equal(fseek(file, 1000, SEEK_SET), 0);
    fputc('#', file);
    fclose(file);
    trainfit_result *read = report_of(1);
    assert_false(is_whole(read));
    assert_true(says(read, "warnings", "damaged from line"));
    assert_within(number_at(read, "energy_joules"), 950, 1e-9);
    trainfit_result_free(read);

    assert_int_equal(truncate(paths[0], 800), 0);
    read = report_of(1);
    assert_true(says(read, "warnings", "is incomplete"));
    assert_in_range((int)number_at(read, "energy_joules"), 50, 300);
    trainfit_result_free(read);
}

static void other_files_are_refused(void **state)
{
    (void)state;
#define HEADER "{\"format\": \"trainfit-record\", \"version\": 1, \"started\": 1, \"gpus\": []}\n"
    static const char *const cases[][2] = {
        {"", "not a trainfit record"},
        {"{\"format\": \"trainfit-plan\"}", "not a trainfit record"},
        {"{\"format\": \"trainfit-record\", \"version\": 2}", "version 2 of trainfit-record"},
        {"{\"format\": \"trainfit-record\", \"version\": 1}", "damaged"},
        {HEADER HEADER, ":2: another record begins"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        trainfit_result *result = NULL;
        trainfit_error err;
        const char *list[] = {scratch_file("%s", cases[i][0]), NULL};
        assert_int_equal(trainfit_report(list, NULL, &result, &err), TRAINFIT_INVALID);
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

static void secrets_are_taken_out_of_a_command(void **state)
{
    (void)state;
    /* Arguments between '|'. */
    static const char *const cases[][2] = {
        {"--token|abc|--lr|1e-4", "--token|[redacted]|--lr|1e-4"},
        {"--hub_token=a/b:c|--max-tokens|9|--tokenizer=t5",
         "--hub_token=[redacted]|--max-tokens|9|--tokenizer=t5"},
        {"env|WANDB_API_KEY=0123abcd|python", "env|WANDB_API_KEY=[redacted]|python"},
        {"hf_AbCdEfGhIjKlMnOpQrSt|hf_dataset_cache_dir", "[redacted]|hf_dataset_cache_dir"},
        {"https://me:pw@example.org/x?token=abc&y=1",
         "https://[redacted]@example.org/x?token=[redacted]&y=1"},
        {"HF_TOKEN='a b' train --password x; ls",
         "HF_TOKEN='[redacted]' train --password [redacted]; ls"},
        {"{\"api_key\": \"abc\", \"n\": 1}", "{\"api_key\": \"[redacted]\", \"n\": 1}"},
        {"Authorization: Bearer abc.def", "Authorization: Bearer [redacted]"},
        {"--use-auth-token|--seed|1|key|value", "--use-auth-token|--seed|1|key|value"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char argument[256];
        char clean[256];
        char all[256] = "";
        bool secret_next = false;
        for (const char *list = cases[i][0]; next_item(&list, '|', argument, sizeof argument);) {
            redact(argument, &secret_next, clean, sizeof clean);
            append_item(all, sizeof all, "|", clean);
        }
        assert_string_equal(all, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_that_several_ranks_saw_counts_once),
        cmocka_unit_test(runs_at_different_times_add_up),
        cmocka_unit_test(a_long_run_is_small_and_keeps_its_last_second),
        cmocka_unit_test(a_cut_or_damaged_record_gives_what_it_has),
        cmocka_unit_test(other_files_are_refused),
        cmocka_unit_test(secrets_are_taken_out_of_a_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
