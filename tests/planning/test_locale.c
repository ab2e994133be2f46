/* The library inside a program that has set a German locale, for itself or for one thread. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/files/file_writer.h"
#include "host/system/clock.h"
#include "machines.h"
#include "report/text_writer.h"
#include "synthetic_record.h"

static locale_t german;
static bool in_german;
static trainfit_error err;
static trainfit_result *result;
static text_writer transcript; /* of all that does not depend on the clock */

/* LOCPATH does not stay set: with it, glibc leaks a little whenever a locale is made. */
static bool set_german(void)
{
    setenv("LOCPATH", "locales", 1);
    bool found = setlocale(LC_ALL, "de_DE") != NULL;
    unsetenv("LOCPATH");
    return found;
}

static void assert_hosts_locale(void)
{
    char number[8];
    snprintf(number, sizeof number, "%.1f", 0.5);
    assert_string_equal(number, in_german ? "0,5" : "0.5");
}

static void succeed(trainfit_status status)
{
    if (status != TRAINFIT_OK)
        fail_msg("%s", err.message);
    assert_hosts_locale();
}

/* Digits in groups of three are no decimal comma. */
static void assert_points(const char *text)
{
    for (const char *c = strchr(text, ','); c; c = strchr(c + 1, ',')) {
        size_t digits = strspn(c + 1, "0123456789");
        if (c > text && c[-1] >= '0' && c[-1] <= '9' && digits && digits != 3)
            fail_msg("a decimal comma in: %s", text);
    }
}

/* These two check the last result, and free it. */
static void keep(trainfit_status status)
{
    succeed(status);
    write_text(&transcript, "%s\n%s", trainfit_result_json(result),
               trainfit_result_text(result, false));
    trainfit_result_free(result);
}

static void inspect(trainfit_status status, const char *expected)
{
    succeed(status);
    assert_points(trainfit_result_json(result));
    assert_points(trainfit_result_text(result, false));
    if (!strstr(trainfit_result_json(result), expected))
        fail_msg("no %s in %s", expected, trainfit_result_json(result));
    trainfit_result_free(result);
}

static void keep_file(const char *file)
{
    char *text = text_in(machine_path(file));
    write_text(&transcript, "%s", text);
    free(text);
}

static trainfit_options *chosen;

/* Options that last until the next are chosen. `flag`, unless it is NULL, names that file. */
static trainfit_options *choose(const char *command, const char *words, const char *flag,
                                const char *file)
{
    trainfit_options_free(chosen);
    chosen = options_of(command, "%s", words);
    if (flag)
        succeed(trainfit_options_set(chosen, flag, machine_path(file), &err));
    return chosen;
}

static void plan_and_fit(void)
{
    const char *job = "gpu=t4 gpu-memory=14.5GiB headroom=0.25 price=0.40 samples=1.5k epochs=2.5";
    keep(trainfit_plan("0.2b", choose("plan", job, "html", "page"), &result, &err));
    keep_file("page");
    keep(trainfit_plan("mlp:8,64,4", choose("plan", job, "trace-events", "events"), &result, &err));
    keep_file("events");
    put_text_file("train.yaml", "base_model: gpt2\nadapter: lora\nlora_r: 8\nlora_alpha: 1.5\n"
                                "lora_dropout: 0.05\nlora_target_linear: true\nnum_epochs: 1.5\n");
    keep(trainfit_plan(machine_path("train.yaml"), NULL, &result, &err));
    put_text_file("prices.csv", "gpu,price\nt4,0.35\nl4,0.80\n");
    choose("fit", "gpu=t4,l4 steps=100", "prices", "prices.csv");
    keep(trainfit_fit("mlp:8,64,4", chosen, &result, &err));
    keep(trainfit_hardware(NULL, &result, &err));
    keep(trainfit_gpus(NULL, &result, &err));
    keep(trainfit_models(&result, &err));
    keep(trainfit_describe_options("fit", &result, &err));
    keep(trainfit_budget(
        choose("budget", "weights=1.5GiB per-item=0.5GiB free=9.5GiB safety=0.75", NULL, NULL),
        &result, &err));
    assert_int_equal(trainfit_options_set(chosen, "safety", "0,75", &err), TRAINFIT_INVALID);
    write_text(&transcript, "%s", err.message);
    assert_true(trainfit_option_takes_value("safety"));
}

static void save_and_read(void)
{
    choose("plan", "method=lora lora-dropout=0.1 gpu=t4 steps=9", "save-trace", "trace");
    succeed(trainfit_plan("gpt2", chosen, &result, &err));
    succeed(trainfit_save_json(trainfit_result_json(result), machine_path("plan.json"), &err));
    double dropout = 0;
    assert_true(trainfit_result_number(result, "job.lora_dropout", &dropout) && dropout == 0.1);
    trainfit_result_free(result);
    keep_file("plan.json");

    trainfit_trace *step = NULL;
    double flops = 0;
    char *text = text_in(machine_path("trace"));
    succeed(trainfit_trace_parse(text, &step, &err));
    free(text);
    succeed(trainfit_trace_forward_flops(step, &flops, &err));
    write_text(&transcript, "%lld", (long long)flops);
    keep(trainfit_trace_plan(step, NULL, &result, &err));
    succeed(trainfit_trace_save(step, machine_path("again"), &err));
    keep_file("again");
    trainfit_trace_free(step);

    choose("report", "step-seconds=0.7 energy-price=0.31", "plan", "plan.json");
    succeed(trainfit_options_set(chosen, "html", machine_path("page"), &err));
    keep(trainfit_report((const char *[]){machine_path("old.jsonl"), NULL}, chosen, &result, &err));
    keep_file("page");
}

static int step(void *context)
{
    (void)context;
    assert_hosts_locale();
    sleep_for(0.0015);
    return 0;
}

static int train(void *context, const int64_t *items, int64_t count, double *loss)
{
    (void)items, (void)count;
    *loss = 0.25;
    return step(context);
}

static int progress(void *context, double done, const char *doing)
{
    (void)context, (void)done, (void)doing;
    assert_hosts_locale();
    return 0;
}

static void measure(void)
{
    inspect(trainfit_devices(NULL, &result, &err), "Tesla T4");
    inspect(trainfit_doctor(&result, &err), "580.95.05");
    trainfit_watch *watch = NULL;
    succeed(
        trainfit_watch_open(choose("watch", "interval=0.05s", "prometheus", "prom"), &watch, &err));
    inspect(trainfit_watch_next(watch, &result, &err), "Tesla T4");
    trainfit_watch_close(watch);
    char *metrics = text_in(machine_path("prom"));
    assert_points(metrics);
    assert_non_null(strstr(metrics, "} 0."));
    free(metrics);

    trainfit_monitor *monitor = NULL;
    trainfit_region *region = NULL;
    succeed(trainfit_monitor_check(choose("run", "step-seconds=0.7", "plan", "plan.json"), &err));
    succeed(trainfit_monitor_start(choose("run", "interval=0.05s", "record", "new.jsonl"), &monitor,
                                   &err));
    succeed(trainfit_region_begin(monitor, "part", &region, &err));
    sleep_for(0.6); /* so that the sampling thread writes too */
    inspect(trainfit_region_end(region, &result, &err), "\"part\"");
    trainfit_monitor_exited(monitor, 0, 1.5, 1000);
    inspect(trainfit_monitor_stop(monitor, &result, &err), "\"cpu_seconds\": 1.5");
    inspect(trainfit_report((const char *[]){machine_path("new.jsonl"), NULL}, NULL, &result, &err),
            "\"cpu_seconds\": 1.5");
}

static void time_and_calibrate(void)
{
    choose("measure", "warmup=1 repeat=3 tolerance=0.5 seconds=0.5", NULL, NULL);
    inspect(trainfit_measure(step, NULL, NULL, chosen, &result, &err), "\"mean_ms\": ");
    trainfit_timer *timer = NULL;
    succeed(trainfit_timer_open(NULL, NULL, &timer, &err));
    while (trainfit_timer_begin(timer) && step(NULL) == 0 && trainfit_timer_end(timer))
        trainfit_timer_allocated(timer, 1500000);
    inspect(trainfit_timer_close(timer, &result, &err), "\"mean_ms\": ");

    trainfit_trainer trainer = {.size = sizeof trainer, .train = train, .validate = step};
    choose("calibrate-model", "samples=9 batch=2 steps=4 total-steps=1.5k flops-per-item=2.5", NULL,
           NULL);
    inspect(trainfit_calibrate_model(&trainer, chosen, &result, &err), ": 0.25");
    choose("calibrate", "device=cpu seconds=1.0", "output", "profile");
    inspect(trainfit_calibrate(chosen, progress, NULL, &result, &err), "OpenBLAS");
    inspect(trainfit_plan("20m", choose("plan", "", "profile", "profile"), &result, &err),
            "\"step_seconds\": ");
}

/* The transcript is the caller's to free. */
static char *call_everything(bool globally, bool on_this_thread)
{
    setlocale(LC_ALL, "C");
    use_gpus(T4, "");
    synthetic_run run = {machine_path("old.jsonl"), "node", 0, 1, 0, 1, 1e9 + 0.5, 12.5, 0, false};
    assert_true(write_synthetic_record(&run));
    if (globally)
        assert_true(set_german());
    uselocale(on_this_thread ? german : LC_GLOBAL_LOCALE);
    in_german = globally || on_this_thread;
    transcript = (text_writer){0};
    plan_and_fit();
    save_and_read();
    if (in_german) {
        measure();
        time_and_calibrate();
    }
    uselocale(LC_GLOBAL_LOCALE);
    return transcript.text;
}

static void every_function_answers_as_in_the_c_locale(void **state)
{
    (void)state;
    char *usual = call_everything(false, false);
    for (int globally = 0; globally < 2; globally++) {
        char *got = call_everything(globally, !globally);
        size_t same = 0;
        while (got[same] && got[same] == usual[same])
            same++;
        if (got[same] != usual[same])
            fail_msg("'%.60s' in place of '%.60s'", got + same, usual + same);
        free(got);
    }
    free(usual);
    trainfit_options_free(chosen);
}

static int build_locale(void **state)
{
    (void)state;
    int status = 0;
    make_parents("locales/de_DE");
    pid_t child = fork();
    if (child == 0) {
        execlp("localedef", "localedef", "-i", "de_DE", "-f", "ISO-8859-1", "locales/de_DE",
               (char *)NULL);
        _exit(1);
    }
    waitpid(child, &status, 0);
    german = set_german() ? duplocale(LC_GLOBAL_LOCALE) : NULL;
    return german ? 0 : -1;
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_function_answers_as_in_the_c_locale)};
    return cmocka_run_group_tests(tests, build_locale, NULL);
}
