/* Replacing a file while the disk or a signal gets in the way. test_outputs.py has the commands. */
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/files/file_writer.h"
#include "machines.h"

static char path[512];

/* These two take the C library's place. The library calls fsync once the text is written. */
static struct {
    bool no_links; /* as without /proc, which leaves only a temporary file with a name */
    int syncs, at_sync, signal_number, code;
} trouble;

int fsync(int fd)
{
    (void)fd;
    if (++trouble.syncs != trouble.at_sync)
        return 0;
    if (trouble.signal_number)
        raise(trouble.signal_number);
    errno = trouble.code;
    return trouble.code ? -1 : 0;
}

#ifdef __linux__
#include <sys/syscall.h>

int linkat(int fromfd, const char *from, int tofd, const char *to, int flags)
{
    errno = ENOENT;
    return trouble.no_links ? -1 : (int)syscall(SYS_linkat, fromfd, from, tofd, to, flags);
}
#endif

static void start_with_an_old_file(bool named)
{
    use_machine(NULL);
    put_text_file("file", "old");
    snprintf(path, sizeof path, "%s", machine_path("file"));
    memset(&trouble, 0, sizeof trouble);
    trouble.no_links = named;
    trouble.at_sync = named ? 2 : 1;
}

static void assert_only_file_holds(const char *wanted)
{
    char *text = text_in(path);
    assert_string_equal(text, wanted);
    free(text);
    glob_t hidden = {0};
    assert_int_equal(glob(machine_path(".[!.]*"), 0, NULL, &hidden), GLOB_NOMATCH);
    globfree(&hidden);
}

static void assert_killed_while_writing(int signal_number)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        signal(signal_number, SIG_DFL);
        trouble.signal_number = signal_number;
        _exit((int)write_file(path, CACHE_FILE, "new", NULL));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == signal_number);
}

static void a_signal_leaves_one_whole_file(void **state)
{
    (void)state;
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < 2 * COUNT(signals); i++) {
        start_with_an_old_file(i % 2);
        assert_killed_while_writing(signals[i / 2]);
        assert_only_file_holds("new");
    }
}

static void even_a_kill_leaves_nothing_behind(void **state)
{
    (void)state;
    start_with_an_old_file(true);
    assert_int_equal(write_file(path, CACHE_FILE, "new", NULL), TRAINFIT_OK);
    if (trouble.syncs == 1)
        skip(); /* this file system has no files without a name */
    start_with_an_old_file(false);
    assert_killed_while_writing(SIGKILL);
    assert_only_file_holds("old");
}

static void a_disk_that_fails_late_keeps_the_old_file(void **state)
{
    (void)state;
    for (int named = 0; named < 2; named++) {
        trainfit_error err;
        start_with_an_old_file(named);
        trouble.code = ENOSPC;
        assert_int_equal(write_file(path, CACHE_FILE, "new", &err), TRAINFIT_IO);
        assert_non_null(strstr(err.message, "file: No space left"));
        assert_only_file_holds("old");
    }
}

static void permissions_are_kept_either_way(void **state)
{
    (void)state;
    for (int named = 0; named < 2; named++) {
        struct stat info;
        start_with_an_old_file(named);
        chmod(path, 0662);
        assert_int_equal(write_file(path, CACHE_FILE, "new", NULL), TRAINFIT_OK);
        assert_int_equal(stat(path, &info), 0);
        assert_int_equal(info.st_mode & 0777, 0662);
        assert_only_file_holds("new");
    }
}

/* Either signal would end this program. */
static void a_failed_write_raises_no_signal_in_the_host(void **state)
{
    (void)state;
    start_with_an_old_file(false);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    trainfit_options *recording = options_of("run", "record=%s", machine_path("run.jsonl"));
    trainfit_monitor *monitor = NULL;
    trainfit_error err;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max});
    trainfit_status saved = write_file(path, CACHE_FILE, "new", NULL);
    trainfit_status started = trainfit_monitor_start(recording, &monitor, &err);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(saved, TRAINFIT_IO);
    assert_int_equal(started, TRAINFIT_IO);
    assert_non_null(strstr(err.message, "run.jsonl: File too large"));
    assert_int_equal(access(machine_path("run.jsonl"), F_OK), -1);
    assert_only_file_holds("old");

    trainfit_result *used = NULL;
    assert_int_equal(trainfit_monitor_start(recording, &monitor, NULL), TRAINFIT_OK);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max});
    trainfit_monitor_stop(monitor, &used, NULL);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(says(used, "warnings", "File too large"));
    trainfit_result_free(used);
    trainfit_options_free(recording);

    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[1]);
    assert_int_equal(trainfit_save_json("{}", path, &err), TRAINFIT_IO);
    assert_non_null(strstr(err.message, "its reader has gone"));
    close(ends[1]);
}

static void json_replaces_only_its_own_format(void **state)
{
    (void)state;
    static const struct {
        const char *earlier, *later;
        bool replaced;
    } cases[] = {
        {"{\"a\": 1, \"format\": \"trainfit-plan\"}", "{\"format\": \"trainfit-plan\"}", true},
        {"\xef\xbb\xbf{\r\n\"format\": \"trainfit-plan\"}", "{\"format\": \"trainfit-plan\"}",
         true},
        {"{\"format\": \"trainfit-profile\"}", "{\"format\": \"trainfit-plan\"}", false},
        {"{\"model_type\": \"gpt2\"}", "{\"format\": \"trainfit-plan\"}", false},
        {"{\"model_type\": \"gpt2\"}", "{\"loss\": 1}", false},
        {"{\"loss\": 2, \"step\": 2}", "{\"loss\": 1}", false},
        {"{\"loss\": 2}", "{\"loss\": 1}", true},
        {"{\"loss\": 2}\n{\"loss\": 3}\n", "{\"loss\": 1}", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        start_with_an_old_file(false);
        put_text_file("file", cases[i].earlier);
        assert_int_equal(trainfit_save_json(cases[i].later, path, NULL),
                         cases[i].replaced ? TRAINFIT_OK : TRAINFIT_INVALID);
        if (!cases[i].replaced)
            assert_only_file_holds(cases[i].earlier);
    }
}

static void the_cache_does_not_write_through_a_link(void **state)
{
    (void)state;
    start_with_an_old_file(false);
    assert_int_equal(symlink("file", machine_path("link")), 0);
    assert_int_equal(write_file(machine_path("link"), CACHE_FILE, "new", NULL), TRAINFIT_INVALID);
    assert_only_file_holds("old");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_leaves_one_whole_file),
        cmocka_unit_test(even_a_kill_leaves_nothing_behind),
        cmocka_unit_test(a_disk_that_fails_late_keeps_the_old_file),
        cmocka_unit_test(permissions_are_kept_either_way),
        cmocka_unit_test(a_failed_write_raises_no_signal_in_the_host),
        cmocka_unit_test(json_replaces_only_its_own_format),
        cmocka_unit_test(the_cache_does_not_write_through_a_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
