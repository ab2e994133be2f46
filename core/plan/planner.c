#include "plan/planner.h"

#include <stdlib.h>

#include "memory/allocator.h"
#include "plan/resolve.h"
#include "spec/resolve.h"

static void free_simulation(simulation **link)
{
    simulation *s = *link;
    *link = s->next;
    while (s->replays) {
        remembered *next = s->replays->next;
        free(s->replays);
        s->replays = next;
    }
    workload_free(&s->workload);
    timeline_free(&s->timeline);
    program_free(&s->simulated);
    free(s);
}

static void free_simulations(planner *p)
{
    arena_free(&p->work);
    while (p->simulations)
        free_simulation(&p->simulations);
}

void planner_forget_other_batches(planner *p)
{
    for (simulation **link = &p->simulations; *link;) {
        if ((*link)->batch == job_simulated_batch(&p->job, p->job.batch))
            link = &(*link)->next;
        else
            free_simulation(link);
    }
}

void planner_free(planner *p)
{
    free_simulations(p);
    if (p->usual)
        free_simulations(p->usual);
    free(p->usual);
    p->usual = NULL;
}

bool planner_supports(const planner *p, const hardware *h)
{
    if (p->subject->recorded)
        return !recording_mismatch(p->subject->recorded, h);
    return check_kernels(&p->job, h, NULL) == TRAINFIT_OK;
}

static int64_t pad_multiple_on(const job *j, const hardware *h)
{
    bool cudnn = h->architecture == ARCH_HOPPER || h->architecture == ARCH_BLACKWELL_HBM;
    bool matters = j->cudnn_pad_multiple && (j->seq % j->cudnn_pad_multiple || j->eval_seq);
    return cudnn && matters ? j->cudnn_pad_multiple : j->pad_multiple;
}

trainfit_status planner_simulate(planner *p, const hardware *h, int64_t batch, simulation **out)
{
    TRY(unless_interrupted(&p->job, p->err));
    const recording *recorded = p->subject->recorded;
    if (!recorded)
        TRY(check_kernels(&p->job, h, p->err));
    simulation wanted = {.precision = recorded ? p->job.precision : precision_on(&p->job, h),
                         .kernels = kernel_class_of(h),
                         .pad_multiple = pad_multiple_on(&p->job, h),
                         .batch = job_simulated_batch(&p->job, batch)};
    for (simulation *s = p->simulations; s; s = s->next) {
        *out = s;
        if (s->precision == wanted.precision && s->kernels == wanted.kernels &&
            s->batch == wanted.batch && s->pad_multiple == wanted.pad_multiple)
            return TRAINFIT_OK;
    }

    simulation *s = malloc(sizeof *s);
    if (!s)
        return out_of_memory(p->err);
    *s = wanted;
    s->next = p->simulations;
    *out = p->simulations = s;
    bool on_cpu = s->kernels == FOR_CPU;
    s->program = recorded ? program_for(recorded, batch) : &s->simulated;
    if (!recorded) {
        sdpa_kernels sdpa = on_cpu ? SDPA_CPU : (sdpa_kernels)s->kernels;
        spec resolved =
            spec_of(&p->job, (run_conditions){s->precision, sdpa, s->batch, s->pad_multiple});
        TRY(simulate(trainer_of(&resolved), &p->subject->model, &resolved, p->detail, &p->work,
                     &s->simulated, p->err));
    }
    TRY(timeline_build(s->program, on_cpu ? CPU_MEMORY : GPU_MEMORY, &s->timeline, p->err));
    return workload_build(s->program, &s->workload, p->err);
}

trainfit_status planner_time(planner *p, const hardware *h, step_cost *cost, flop_counts *flops)
{
    if (job_usual_seq(&p->job) != p->job.seq && !p->subject->recorded) {
        p->usual = p->usual ? p->usual : calloc(1, sizeof *p->usual);
        if (!p->usual)
            return out_of_memory(p->err);
        p->usual->subject = p->subject;
        p->usual->err = p->err;
        p->usual->job = p->job;
        p->usual->job.seq = job_usual_seq(&p->job);
        p = p->usual;
    }
    const job *j = &p->job;
    simulation *s = NULL;
    TRY(planner_simulate(p, h, j->batch, &s));
    if (!p->subject->recorded)
        workload_repeat(&s->workload, max64(1, j->grad_accum - 1));
    cluster links = cluster_of(j);
    *cost = h->gpu && !j->left_out.other_job ? estimate_step(&s->workload, j->batch, h->gpu, &links)
                                             : (step_cost){.seconds = NAN, .joules = NAN};
    if (flops)
        *flops = count_flops(&s->workload, j->batch);
    return TRAINFIT_OK;
}

tensor_totals simulation_totals(simulation *s, int64_t batch)
{
    if (s->summed_batch != batch)
        s->totals = sum_tensors(&s->timeline, batch);
    s->summed_batch = batch;
    return s->totals;
}

static bool answers(const remembered *r, replay_settings asked)
{
    return r->settings.batch == asked.batch && r->settings.expandable == asked.expandable &&
           r->settings.workspace_bytes == asked.workspace_bytes &&
           r->result.peak_reserved <= asked.capacity && asked.capacity < r->result.least_refused;
}

trainfit_status planner_replay(planner *p, const hardware *h, int64_t batch, int64_t capacity,
                               replay_result *out)
{
    simulation *s = NULL;
    TRY(planner_simulate(p, h, batch, &s));
    /* Many GPUs are asked about the job's own batch, and most of them need no replay. */
    if (batch == p->job.batch && simulation_totals(s, batch).peak_bytes > capacity) {
        *out = (replay_result){0};
        return TRAINFIT_OK;
    }
    replay_settings settings = {.batch = batch,
                                .capacity = capacity,
                                .workspace_bytes = architecture_of(h)->workspace_bytes,
                                .expandable = p->job.allocator == ALLOCATOR_EXPANDABLE};
    for (const remembered *r = s->replays; r; r = r->next) {
        if (answers(r, settings)) {
            *out = r->result;
            return TRAINFIT_OK;
        }
    }
    TRY(replay(&s->timeline, settings, out, p->err));
    remembered *r = malloc(sizeof *r);
    if (!r)
        return out_of_memory(p->err);
    *r = (remembered){.settings = settings, .result = *out, .next = s->replays};
    s->replays = r;
    return TRAINFIT_OK;
}

trainfit_status planner_replay_own(planner *p, const hardware *h, replay_result *out,
                                   int64_t *capacity)
{
    *out = (replay_result){0};
    *capacity = h->usable_bytes;
    if (h->bounded)
        TRY(planner_replay(p, h, p->job.batch, *capacity, out));
    if (out->ran)
        return TRAINFIT_OK;
    *capacity = UNLIMITED;
    return planner_replay(p, h, p->job.batch, *capacity, out);
}
