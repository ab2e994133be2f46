#include "machines.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strings.h"
#include "host/monitor/history.h"
#include "host/monitor/record.h"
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

static void ranks_at_different_times_add_up(void **state)
{
    (void)state;
    const synthetic_run runs[] = {
        {.host = "a", .ranks = 3, .gpus = 1, .started = 5000, .seconds = 4},
        {.host = "a", .rank = 1, .ranks = 3, .gpus = 1, .started = 1000, .seconds = 10},
        {.host = "b",
         .rank = 2,
         .ranks = 3,
         .first_gpu = 1,
         .gpus = 1,
         .started = 9000,
         .seconds = 6},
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

static void two_launches_are_not_taken_for_one(void **state)
{
    (void)state;
    static const struct {
        synthetic_run first, second;
        const char *sign; /* NULL for one launch */
    } cases[] = {
        {{.host = "a", .ranks = 2}, {.host = "a", .ranks = 2, .started = 50}, "the same rank"},
        {{.host = "a", .ranks = 2}, {.host = "b", .ranks = 2, .started = 1}, "the same rank"},
        {{.host = "a", .ranks = 2}, {.host = "a", .rank = 1, .ranks = 4}, "ranks differ"},
        {{.host = "a"}, {.host = "a", .started = 50}, "one ended before"},
        {{.host = "a", .started = 50}, {.host = "a", .ranks = 1}, "one ended before"},
        {{.host = "a"}, {.host = "a", .started = 1}, NULL},
        {{.host = "a"}, {.host = "b", .started = 50}, NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        synthetic_run runs[] = {cases[i].first, cases[i].second};
        runs[0].seconds = runs[1].seconds = 10;
        write_records(runs, COUNT(runs));
        trainfit_result *result = NULL;
        trainfit_error err = {""};
        assert_int_equal(
            trainfit_report((const char *[]){paths[0], paths[1], NULL}, NULL, &result, &err),
            cases[i].sign ? TRAINFIT_INVALID : TRAINFIT_OK);
        assert_true(!cases[i].sign || strstr(err.message, cases[i].sign));
        trainfit_result_free(result);
    }
}

static void there_may_be_more_records_than_open_files(void **state)
{
    (void)state;
    enum { RANKS = 100 };
    static char names[RANKS][256];
    const char *list[RANKS + 1] = {0};
    use_machine(NULL);
    for (int rank = 0; rank < RANKS; rank++) {
        snprintf(names[rank], sizeof names[rank], "%s%d", machine_path("rank"), rank);
        list[rank] = names[rank];
        assert_true(write_synthetic_record(&(synthetic_run){.path = list[rank],
                                                            .host = "a",
                                                            .rank = rank,
                                                            .ranks = RANKS,
                                                            .first_gpu = rank,
                                                            .gpus = 1,
                                                            .seconds = 20}));
    }
    struct rlimit usual;
    trainfit_result *merged = NULL;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, usual.rlim_max});
    trainfit_status status = trainfit_report(list, NULL, &merged, NULL);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(status, TRAINFIT_OK);
    assert_true(is_whole(merged));
    assert_within(number_at(merged, "energy_joules"), RANKS * 20 * 100, 1e-9);
    assert_int_equal(integer_at(merged, "samples"), RANKS * 41);
    trainfit_result_free(merged);
}

/* One thread works for 35 s and then sleeps for 29. Windows last 0.5 s, and scans come each 1.75.
 */
static void write_one_thread(bool names_scans)
{
    use_machine(NULL);
    copy_string(paths[0], sizeof paths[0], machine_path("run.jsonl"));
    FILE *file = fopen(paths[0], "w");
    assert_non_null(file);
    fputs(HEADER, file);
    double found = 0;
    for (int window = 0; window < 128; window++) {
        double scan = floor((window + 1) * 0.5 / 1.75) * 1.75;
        fprintf(file, "{\"at\":%g,\"run\":[0.5,10,null,%g,null,null,null,null,1],", window * 0.5,
                fmin(scan, 35) - found);
        found = fmin(scan, 35);
        if (names_scans)
            fprintf(file, "\"scan\":[%g,%g],", scan, found);
        fputs("\"gpus\":[]}\n", file);
    }
    fclose(file);
}

static void cores_are_drawn_from_scan_to_scan(void **state)
{
    (void)state;
    for (int names_scans = 0; names_scans < 2; names_scans++) {
        write_one_thread(names_scans);
        usage u = {.keeps_history = true};
        assert_int_equal(merge_records((const char *[]){paths[0], NULL}, &u, NULL), TRAINFIT_OK);
        const history_slot *slots = host_track(u.history, HOST_CORES)->slots;
        double drawn_seconds = 0;
        for (int i = 0; i < HISTORY_SLOTS; i++) {
            double at = i * u.history->slot_seconds;
            drawn_seconds += slots[i].integral;
            if (at < (names_scans ? 35 : 30))
                assert_within(slot_mean(&slots[i]), 1, names_scans ? 1e-9 : 0.1);
            else if (at >= (names_scans ? 35 : 46) && at < 63)
                assert_true(slot_mean(&slots[i]) == 0);
        }
        assert_within(drawn_seconds, 35, 1e-9);
        usage_free(&u);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_that_several_ranks_saw_counts_once),
        cmocka_unit_test(ranks_at_different_times_add_up),
        cmocka_unit_test(two_launches_are_not_taken_for_one),
        cmocka_unit_test(there_may_be_more_records_than_open_files),
        cmocka_unit_test(cores_are_drawn_from_scan_to_scan),
        cmocka_unit_test(a_long_run_is_small_and_keeps_its_last_second),
        cmocka_unit_test(a_cut_or_damaged_record_gives_what_it_has),
        cmocka_unit_test(other_files_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
