/* A plan's first line. */
#include <stdio.h>
#include <string.h>

#include "base/strings.h"
#include "base/units.h"
#include "plan/bounds.h"
#include "report/report.h"

typedef struct {
    char text[64];
} need;

/* From the plan's peak up to that with every bound; or from below, where it has none. */
static need needed_gib(const plan *p)
{
    need words;
    label planned = gib_label(p->allocated_bytes);
    label most = gib_label(size_add(p->allocated_bytes, p->added_bytes));
    bool fails = p->verdict == VERDICT_NO;
    if (fails && (p->job.left_out.other_job || p->job.left_out.unbounded))
        snprintf(words.text, sizeof words.text, "at least %s", gib_label(p->least_bytes).text);
    else if (fails || strcmp(planned.text, most.text) == 0)
        snprintf(words.text, sizeof words.text, "%s", planned.text);
    else
        snprintf(words.text, sizeof words.text, "%.24s to %.24s", planned.text, most.text);
    return words;
}

static void write_unknown(text_writer *w, const plan *p, const char *where)
{
    const hardware *h = &p->hardware;
    label planned = gib_label(p->allocated_bytes);
    label usable = gib_label(h->usable_bytes);
    write_wrapped(w, 0, YELLOW "UNKNOWN" PLAIN ": %s", p->unknown_because);
    write_heading(w, "Memory");
    if (!h->bounded)
        write_wrapped(w, MARGIN, "%s GiB without that", planned.text);
    else if (p->added_bytes == TOO_LARGE || p->job.left_out.saves)
        write_wrapped(w, MARGIN, "%s GiB without that, and %s GiB is usable on %s", planned.text,
                      usable.text, where);
    else
        write_wrapped(w, MARGIN, "%s GiB, and %s GiB is usable on %s", needed_gib(p).text,
                      usable.text, where);
}

void verdict_text(const plan *p, text_writer *w)
{
    const hardware *h = &p->hardware;
    char where[160] = "";
    if (p->job.gpus > 1)
        snprintf(where, sizeof where, "each of %s x ", grouped_label((double)p->job.gpus).text);
    append_item(where, sizeof where, "", *h->name ? h->name : "this GPU");
    const char *approximately = architecture_of(h)->cuda_allocator ? "" : " (approximate)";
    need needed = needed_gib(p);
    label usable = gib_label(h->usable_bytes);
    int64_t spare = h->usable_bytes - p->allocated_bytes;
    if (p->unknown_because)
        write_unknown(w, p, where);
    else if (p->verdict == VERDICT_FITS)
        write_wrapped(
            w, 0, GREEN "FITS" PLAIN "%s on %s: needs %s of %s GiB usable, with %s GiB to spare",
            approximately, where, needed.text, usable.text, gib_label(spare - p->added_bytes).text);
    else if (p->verdict == VERDICT_TIGHT && waits_for_streams(&p->job))
        write_wrapped(w, 0,
                      YELLOW "TIGHT" PLAIN "%s on %s: needs %s of %s GiB usable; runs, but blocks "
                             "that wait for collectives may leave no headroom",
                      approximately, where, needed.text, usable.text);
    else if (p->verdict == VERDICT_TIGHT)
        write_wrapped(w, 0,
                      YELLOW "TIGHT" PLAIN
                             "%s on %s: needs %s of %s GiB usable; runs without %.3g%% headroom",
                      approximately, where, needed.text, usable.text, p->job.headroom * 100);
    else if (p->verdict == VERDICT_NO && spare < 0)
        write_wrapped(w, 0, RED "DOES NOT FIT" PLAIN "%s on %s: needs %s GiB, and %s GiB is usable",
                      approximately, where, needed.text, usable.text);
    else if (p->verdict == VERDICT_NO)
        write_wrapped(
            w, 0, RED "DOES NOT FIT" PLAIN "%s on %s: needs %s of %s GiB, and fragments the rest",
            approximately, where, needed.text, usable.text);
    else if (p->verdict == VERDICT_UNKNOWN)
        write_wrapped(
            w, 0, YELLOW "UNKNOWN" PLAIN " on %s: needs %s GiB; give its memory with --gpu-memory",
            where, needed.text);
    else
        write_wrapped(w, 0,
                      BOLD "NEEDS %s GiB" PLAIN "; name a GPU with --gpu for a verdict and a speed",
                      needed.text);
}
