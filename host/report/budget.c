#include "base/units.h"
#include "host/report/report.h"

void report_budget(const budget *b, const job *j, json_writer *json, text_writer *text)
{
    json_place root = json_begin(json, "trainfit-budget");
    put_integer(root, "items", b->items);
    put_count(root, "usable_bytes", b->usable_bytes);
    put_count(root, "free_bytes", b->free_bytes);
    put_text(root, "device", b->device);
    put_all_notes(root, &b->notes);

    write_text(text, "%s%lld item%s" PLAIN, b->items ? BOLD : RED, (long long)b->items,
               b->items == 1 ? "" : "s");
    if (isnan(b->free_bytes))
        write_text(text, "\n");
    else
        write_wrapped(text, 0,
                      "%s: %.3g%% of %s free%s%s, less %s of weights, leaves %s for items of %s",
                      b->capped ? " (the maximum)" : "", j->safety * 100,
                      bytes_label((int64_t)b->free_bytes).text, *b->device ? " on " : "", b->device,
                      bytes_label(j->weights).text, bytes_label((int64_t)b->usable_bytes).text,
                      bytes_label(j->per_item).text);
    write_all_notes(text, &b->notes);
}
