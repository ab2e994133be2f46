/* Calibration of a model through callbacks, and the MLP that the example calibrates. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/strings.h"
#include "host/files/file.h"
#include "host/files/file_writer.h"
#include "mlp.h"
#include "support.h"

typedef struct {
    char calls[64]; /* a letter for each */
    char fails;
    uint64_t digest;
    char checkpoint[256];
} diary;

static int called(void *context, char letter)
{
    diary *d = context;
    append_item(d->calls, sizeof d->calls, "", (char[]){letter, '\0'});
    return d->fails == letter;
}

static int train(void *context, const int64_t *items, int64_t count, double *loss)
{
    diary *d = context;
    assert_int_equal(count, 8);
    for (int64_t i = 0; i < count; i++) {
        assert_in_range(items[i], 0, 99);
        d->digest = d->digest * 101 + (uint64_t)items[i];
    }
    *loss = (double)strlen(d->calls);
    return called(d, 't');
}

static int validate(void *context)
{
    return called(context, 'v');
}

static int keep_state(void *context)
{
    return called(context, 'k');
}

static int restore_state(void *context)
{
    return called(context, 'r');
}

static int save_checkpoint(void *context, const char *path)
{
    diary *d = context;
    copy_string(d->checkpoint, sizeof d->checkpoint, path);
    assert_int_equal(write_file(path, CACHE_FILE, "12345", NULL), TRAINFIT_OK);
    return called(d, 's');
}

static int gpu_memory(void *context, int64_t *allocated, int64_t *reserved, int64_t *peak)
{
    *allocated = MIB;
    *reserved = 4 * MIB;
    *peak = 3 * MIB / 2;
    return called(context, 'm');
}

static trainfit_status calibrate(diary *d, const char *words, trainfit_result **out,
                                 trainfit_error *err)
{
    const trainfit_trainer trainer = {
        sizeof trainer,  d,          NULL,          train,     validate,
        save_checkpoint, keep_state, restore_state, gpu_memory};
    trainfit_options *options = NULL;
    *out = NULL;
    trainfit_status status = try_options("calibrate-model", words, &options, err);
    if (status == TRAINFIT_OK)
        status = trainfit_calibrate_model(&trainer, options, out, err);
    trainfit_options_free(options);
    return status;
}

#define JOB "samples=100 batch=8 steps=5"

static void the_report_follows_from_the_steps(void **state)
{
    diary d = {0};
    trainfit_result *r = NULL;
    (void)state;
    assert_int_equal(calibrate(&d, JOB " total-steps=1k flops-per-item=70", &r, NULL), TRAINFIT_OK);
    assert_string_equal(d.calls, "ktttttvmsr");
    double step = number_at(r, "step_time_seconds");
    assert_int_equal(integer_at(r, "calibration_steps"), 5);
    assert_int_equal(integer_at(r, "estimated_train_flops"), 3 * 70 * 8 * 1000);
    assert_int_equal(integer_at(r, "checkpoint_size_bytes"), 5);
    assert_within(number_at(r, "last_calibration_loss"), 5, 0);
    assert_within(number_at(r, "points_per_sec"), 8 / step, 1e-12);
    assert_within(number_at(r, "estimated_total_seconds"), 1000 * step, 1e-12);
    assert_within(number_at(r, "gpu_memory_peak_allocated_mb"), 1.5, 0);
    *strrchr(d.checkpoint, '/') = '\0';
    assert_int_not_equal(access(d.checkpoint, F_OK), 0);
    trainfit_result_free(r);
}

static void a_report_has_every_key_of_a_released_one(void **state)
{
    (void)state;
    diary d = {0};
    trainfit_result *r = NULL;
    assert_int_equal(calibrate(&d, JOB, &r, NULL), TRAINFIT_OK);
    json_tree now = {0};
    json_tree released = {0};
    assert_int_equal(parse_own_json("result", trainfit_result_json(r), &now, NULL), TRAINFIT_OK);
    assert_int_equal(read_json_file(TEST_DATA "/../compat/0.1/calibration.json", &released, NULL),
                     TRAINFIT_OK);
    JSON_EACH (then, released.root)
        if (!json_member(now.root, json_key(then)))
            fail_msg("%s has gone", json_key(then));
    json_free(&released);
    json_free(&now);
    trainfit_result_free(r);
}

static void the_seed_decides_the_batches(void **state)
{
    const char *const jobs[] = {JOB " seed=3", JOB " seed=3", JOB " seed=4"};
    diary runs[3] = {0};
    (void)state;
    for (size_t i = 0; i < COUNT(jobs); i++) {
        trainfit_result *r = NULL;
        assert_int_equal(calibrate(&runs[i], jobs[i], &r, NULL), TRAINFIT_OK);
        assert_true(is_unknown(r, "estimated_train_flops"));
        trainfit_result_free(r);
    }
    assert_true(runs[0].digest == runs[1].digest && runs[0].digest != runs[2].digest);
}

static void state_is_restored_after_any_failure(void **state)
{
    static const char *const seen[] = {"k", "ktr", "ktttttvr", "ktttttvmsr"};
    trainfit_result *r = NULL;
    (void)state;
    for (size_t i = 0; i < COUNT(seen); i++) {
        diary d = {.fails = "ktvs"[i]};
        assert_int_equal(calibrate(&d, JOB, &r, NULL), TRAINFIT_STOPPED);
        assert_string_equal(d.calls, seen[i]);
    }
    static const char *const bad[] = {JOB " steps=0", "batch=8 steps=5",
                                      JOB " checkpoint-dir=no/such"};
    for (size_t i = 0; i < COUNT(bad); i++) {
        diary d = {0};
        assert_int_equal(calibrate(&d, bad[i], &r, NULL), TRAINFIT_INVALID);
        assert_string_equal(d.calls, "");
    }
}

static void saving_sorts_keys_and_makes_folders(void **state)
{
    (void)state;
    const char *path = "saved/inner/report.json";
    assert_int_equal(trainfit_save_json("{\"b\":[{\"z\":0.1,\"y\":null}],\"a\":true}", path, NULL),
                     0);
    assert_int_equal(trainfit_save_json("[", path, NULL), TRAINFIT_INVALID);
    char *text = text_in(path);
    assert_string_equal(text, "{\n  \"a\": true,\n  \"b\": [\n    {\n      \"y\": null,\n"
                              "      \"z\": 0.1\n    }\n  ]\n}\n");
    free(text);
    assert_int_equal(remove(path) | rmdir("saved/inner") | rmdir("saved"), 0);
}

enum { ROWS = 6, INPUTS = 3, OUTPUTS = 2 };

static mlp *small_mlp(float targets[ROWS * OUTPUTS])
{
    uint32_t seed = 5;
    mlp *net = mlp_new((const int[]){INPUTS, 8, 5, OUTPUTS}, 3, ROWS, seed);
    assert_non_null(net);
    for (int i = 0; i < ROWS * INPUTS; i++)
        net->values[0][i] = uniform(&seed);
    for (int i = 0; i < ROWS * OUTPUTS; i++)
        targets[i] = uniform(&seed);
    return net;
}

static void the_mlps_gradients_match_finite_differences(void **state)
{
    const float step = 1e-3F;
    float targets[ROWS * OUTPUTS];
    mlp *net = small_mlp(targets);
    (void)state;
    mlp_loss(net, targets, ROWS);
    mlp_backward(net, targets, ROWS);
    size_t large = 0;
    for (size_t i = 0; i < net->count; i++) {
        float kept = net->parameters[i];
        net->parameters[i] = kept + step;
        double above = mlp_loss(net, targets, ROWS);
        net->parameters[i] = kept - step;
        double slope = (above - mlp_loss(net, targets, ROWS)) / (2 * step);
        net->parameters[i] = kept;
        if (fabs(slope - net->gradients[i]) > 5e-5)
            fail_msg("parameter %zu: %g, not %g", i, net->gradients[i], slope);
        large += fabs(slope) > 1e-3;
    }
    assert_true(large > net->count / 4);
    mlp_free(net);
}

static void the_mlp_learns(void **state)
{
    float targets[ROWS * OUTPUTS];
    mlp *net = small_mlp(targets);
    (void)state;
    double first = mlp_loss(net, targets, ROWS);
    for (int i = 0; i < 500; i++) {
        mlp_loss(net, targets, ROWS);
        mlp_backward(net, targets, ROWS);
        mlp_update(net, 0.01F);
    }
    assert_true(mlp_loss(net, targets, ROWS) < first / 10);
    mlp_free(net);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_report_follows_from_the_steps),
        cmocka_unit_test(a_report_has_every_key_of_a_released_one),
        cmocka_unit_test(the_seed_decides_the_batches),
        cmocka_unit_test(state_is_restored_after_any_failure),
        cmocka_unit_test(saving_sorts_keys_and_makes_folders),
        cmocka_unit_test(the_mlps_gradients_match_finite_differences),
        cmocka_unit_test(the_mlp_learns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
