/* What a trainer's file can do beyond the plain loop: several models, and batches of several
 * shapes. */
#include "support.h"

#include "host/local/local.h"
#include "lookup/find.h"
#include "memory/sums.h"
#include "spec/option_table.h"
#include "spec/resolve.h"
#include "time/workload.h"
#include "trainers/loop.h"
#include "trainers/simulate.h"

enum { SHORT = 128, LONG = 512, BATCH = 2 };

typedef struct {
    program_inventory inventory;
    int64_t peak_bytes;
    double flops;
} outcome;

static outcome run_with(trainer_fn *trainer, const char *name, int64_t seq)
{
    model m = {0};
    job j;
    job_init(&j, FOR_PLAN, &local_host);
    j.batch = BATCH;
    j.seq = seq;
    spec s = usual_spec_of(&j);
    arena work = {0};
    program prog;
    timeline line;
    workload kernels;
    assert_int_equal(model_find(name, &(model_lookup){.host = &local_host}, &m, NULL, NULL),
                     TRAINFIT_OK);
    assert_int_equal(simulate(trainer, &m, &s, FOLDED_LAYERS, &work, &prog, NULL), TRAINFIT_OK);
    assert_true(prog.repeated_count > 0);
    assert_int_equal(timeline_build(&prog, GPU_MEMORY, &line, NULL), TRAINFIT_OK);
    assert_int_equal(workload_build(&prog, &kernels, NULL), TRAINFIT_OK);
    outcome o = {prog.inventory, sum_tensors(&line, BATCH).peak_bytes,
                 count_flops(&kernels, BATCH).matmul};
    workload_free(&kernels);
    timeline_free(&line);
    program_free(&prog);
    arena_free(&work);
    model_free(&m);
    return o;
}

static void micro_step(graph *g, const network *net, const micro_batch *batch)
{
    begin_forward(g, PHASE_FORWARD);
    backward(g, compute_loss(g, net, batch).loss);
    drop_graph(g);
}

static void train_on_two_lengths(graph *g, const model *m)
{
    network net = load_network(g, m);
    parallel_wrap(g);
    micro_batch shorter = collate(g, &net, (batch_shape){.seq = SHORT});
    micro_batch longer = collate(g, &net, (batch_shape){.seq = LONG});
    begin_step(g);
    micro_step(g, &net, &shorter);
    begin_repeated(g);
    micro_step(g, &net, &longer);
    end_repeated(g, 1);
    step_optimizer(g);
}

static void one_network_runs_on_several_shapes(void **state)
{
    (void)state;
    static const char *const names[] = {"smollm2-135m", "bert-base", "t5-base"};
    for (size_t i = 0; i < COUNT(names); i++) {
        outcome shorter = run_with(train_plain, names[i], SHORT);
        outcome longer = run_with(train_plain, names[i], LONG);
        outcome both = run_with(train_on_two_lengths, names[i], LONG);
        assert_memory_equal(&both.inventory, &longer.inventory, sizeof both.inventory);
        assert_true(both.flops == shorter.flops + longer.flops);
        assert_true(both.peak_bytes > longer.peak_bytes); /* by the first one's gradients */
    }
}

static void train_two_models(graph *g, const model *m)
{
    network policy = load_network(g, m);
    network critic = load_network(g, m);
    parallel_wrap(g);
    micro_batch batch = collate(g, &policy, g->spec->batch);
    begin_step(g);
    begin_repeated(g);
    micro_step(g, &policy, &batch);
    micro_step(g, &critic, &batch);
    end_repeated(g, 1);
    step_optimizer(g);
}

static void a_run_may_have_several_models(void **state)
{
    (void)state;
    outcome one = run_with(train_plain, "smollm2-135m", LONG);
    outcome two = run_with(train_two_models, "smollm2-135m", LONG);
    assert_int_equal(two.inventory.parameters, 2 * one.inventory.parameters);
    assert_int_equal(two.inventory.gradient_bytes, 2 * one.inventory.gradient_bytes);
    assert_int_equal(two.inventory.state_bytes, 2 * one.inventory.state_bytes);
    assert_true(two.flops == 2 * one.flops);
    /* At the second one's peak, the first holds all but its activations. */
    int64_t first =
        one.inventory.weight_bytes + one.inventory.gradient_bytes + one.inventory.state_bytes;
    assert_in_range(two.peak_bytes - one.peak_bytes, first, first + MIB);
}

static void the_plain_loop_is_the_default(void **state)
{
    (void)state;
    trainfit_result *unnamed = plan_of("gpt2");
    assert_string_equal(string_at(unnamed, "job.trainer"), "plain");
    assert_int_equal(planned_integer("memory.peak_reserved_bytes", "gpt2 trainer=plain"),
                     integer_at(unnamed, "memory.peak_reserved_bytes"));
    trainfit_result_free(unnamed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(one_network_runs_on_several_shapes),
                                       cmocka_unit_test(a_run_may_have_several_models),
                                       cmocka_unit_test(the_plain_loop_is_the_default)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
