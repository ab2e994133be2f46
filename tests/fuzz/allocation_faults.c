/* Fails each allocation of each case in turn: that one alone, and then all from it on. The answer
 * must be TRAINFIT_NO_MEMORY or the right one, and nothing may leak.
 *
 *     test_allocation_faults [--all] [CASE]
 *
 * Without --all, an allocation is skipped if one with the same call stack has already been failed:
 * every plan writes its JSON with the same thousand. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "allocation_cases.h"
#include "base/strings.h"
#include "failing_heap.h"
#include "host/files/file.h"
#include "tiny_model.h"

typedef struct {
    trainfit_status status;
    trainfit_error err;
    heap_report heap;
    char answer[1 << 17];
    char *written; /* NULL if no file was */
} outcome;

enum { NONE = -1, MOST_ALLOCATIONS = 1 << 16 };

static uint64_t stacks[MOST_ALLOCATIONS];
static bool fails_all;

static bool is_new(uint64_t stack)
{
    static uint64_t seen[MOST_ALLOCATIONS];
    static size_t count;
    for (size_t i = 0; i < count; i++)
        if (seen[i] == stack)
            return false;
    assert_true(count < MOST_ALLOCATIONS);
    seen[count++] = stack;
    return true;
}

static void keep_answer(const trainfit_result *result, const char *steady, outcome *o)
{
    char path[64];
    if (!steady || !*steady)
        snprintf(o->answer, sizeof o->answer, "%s%s", steady ? "" : trainfit_result_json(result),
                 trainfit_result_text(result, false));
    while (next_item(&steady, '|', path, sizeof path)) {
        char item[256];
        double number = NAN;
        bool on = false;
        const char *text = trainfit_result_string(result, path);
        bool known = text || trainfit_result_number(result, path, &number) ||
                     trainfit_result_boolean(result, path, &on);
        snprintf(item, sizeof item, "%s: %s %g %d", path, text ? text : "", number, on);
        append_item(o->answer, sizeof o->answer, "\n", known ? item : "(unknown)");
    }
}

static void attempt(const allocation_case *c, long failing, bool for_good, outcome *o)
{
    trainfit_options *options = NULL;
    trainfit_result *result = NULL;
    o->answer[0] = o->err.message[0] = '\0';
    free(o->written);

    if (failing == NONE)
        note_allocations(stacks, MOST_ALLOCATIONS);
    else
        fail_allocation(failing, for_good);
    o->status = try_options(c->command, c->words, &options, &o->err);
    if (o->status == TRAINFIT_OK)
        o->status = c->ask(c->target, options, &result, &o->err);
    if (result)
        keep_answer(result, c->steady, o);
    trainfit_result_free(result);
    trainfit_options_free(options);
    dlerror(); /* the loader keeps its last message until that has been read twice */
    dlerror();
    o->heap = restore_heap();

    read_text_file(OUTPUT, 1, &o->written, NULL);
    remove(OUTPUT);
    remove("record");
}

static const char *fault_of(const outcome *got, const outcome *right)
{
    if (got->heap.leaks && !got->heap.failed_in_leaky_call)
        return "a leak";
    if (got->written && (!right->written || strcmp(got->written, right->written) != 0))
        return "a wrong file";
    if (got->status == TRAINFIT_NO_MEMORY)
        return *got->answer || !strstr(got->err.message, "out of memory") ? "an unclean error"
                                                                          : NULL;
    if (got->status != TRAINFIT_OK)
        return "another error";
    return strcmp(got->answer, right->answer) != 0 || !got->written != !right->written
               ? "a wrong answer"
               : NULL;
}

static void lay_out(const allocation_case *c)
{
    char path[PATH_MAX];
    char *text = NULL;
    if (c->machine && strcmp(c->machine, "nvidia") == 0)
        use_gpus(T4, "");
    else
        use_machine(c->machine);
    put_text_file("tiny/config.json", TINY_CONFIG);
    put_text_file("hub/models--a--b/refs/main", "abc");
    put_text_file("hub/models--a--b/snapshots/abc/config.json", TINY_CONFIG);
    setenv("HF_HUB_CACHE", "hub", 1);
    setenv("OPENBLAS_NUM_THREADS", "1", 1); /* whose threads would meet failures as they start */
    if (c->files) {
        snprintf(path, sizeof path, CASES "/%s", c->files);
        assert_int_equal(read_text_file(path, 1, &text, NULL), TRAINFIT_OK);
        const char *first = *text == '#' ? strchr(text, '\n') + 1 : text;
        size_t split = strcspn(first, "\f");
        put_file("first", first, split);
        put_text_file("second", first + split + (first[split] != '\0'));
        free(text);
    }
    assert_int_equal(chdir(machine_path("")), 0);
    setenv("TRAINFIT_SYSROOT", ".", 1);
}

static void survives_each_failure(void **state)
{
    static outcome right;
    static outcome got;
    const allocation_case *c = *state;
    int faults = 0;
    lay_out(c);
    /* The first run loads what stays loaded. */
    attempt(c, LONG_MAX, false, &right);
    attempt(c, NONE, false, &right);
    if (right.status != TRAINFIT_OK || right.heap.leaks || strstr(right.answer, "(unknown)"))
        fail_msg("%d leaks: %s%s", right.heap.leaks, right.err.message, right.answer);

    long tried = 0;
    assert_in_range(right.heap.allocations, 1, MOST_ALLOCATIONS);
    for (long i = 0; i < 2 * right.heap.allocations; i++) {
        if (i % 2 == 0 && !fails_all && !is_new(stacks[i / 2])) {
            i++;
            continue;
        }
        attempt(c, i / 2, i % 2, &got);
        const char *fault = fault_of(&got, &right);
        tried += i % 2 && got.heap.failed;
        if (fault && faults++ < 5)
            print_error("allocation %ld%s: %s. %s\n", i / 2, i % 2 ? " and on" : "", fault,
                        got.err.message);
    }
    print_message("failed %ld of %ld allocations\n", tried, right.heap.allocations);
    assert_int_equal(faults, 0);
    assert_true(tried > 0);
}

static int leave_folder(void **state)
{
    (void)state;
    return chdir("..");
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[64];
    for (size_t i = 0; i < allocation_case_count; i++)
        tests[i] = (struct CMUnitTest){allocation_cases[i].name, survives_each_failure, NULL,
                                       leave_folder, (void *)&allocation_cases[i]};
    fails_all = argc > 1 && strcmp(argv[1], "--all") == 0;
    if (argc > 1 + fails_all)
        cmocka_set_test_filter(argv[1 + fails_all]);
    return _cmocka_run_group_tests("allocation faults", tests, allocation_case_count, NULL, NULL);
}
