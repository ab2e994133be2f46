#include "base/strings.h"
#include "host/report/report.h"

static void write_check(text_writer *w, const check *c, const char *state)
{
    enum { NAME_COLUMNS = 11, STATE_COLUMNS = 8, INDENT = NAME_COLUMNS + STATE_COLUMNS };
    static const char *const colors[] = {
        [CHECK_OK] = GREEN, [CHECK_ABSENT] = DIM, [CHECK_OFF] = YELLOW, [CHECK_FAILED] = RED};
    write_text(w, BOLD "%-*s" PLAIN "%s%-*s" PLAIN, NAME_COLUMNS, c->name, colors[c->state],
               STATE_COLUMNS, state);
    write_wrapped(w, INDENT, "%s", c->detail.message);
    if (!*c->remedy.message)
        return;
    write_text(w, "%*s", INDENT, "");
    write_wrapped(w, INDENT, "For %s: %s.", c->used_for, c->remedy.message);
}

void report_doctor(const checkup *all, json_writer *json, text_writer *text)
{
    json_place root = json_begin(json, "trainfit-doctor");
    put_string(root, "trainfit_version", TRAINFIT_VERSION);
    write_text(text, "trainfit %s. Planning for a named GPU needs none of these.\n\n",
               TRAINFIT_VERSION);
    json_place list = put_list(root, "checks");
    for (const check *c = all->checks; c < all->checks + all->count; c++) {
        list_item state = item_at("ok|absent|off|failed", (int)c->state);
        json_place in = put_object(list, NULL);
        put_string(in, "name", c->name);
        put_string(in, "used_for", c->used_for);
        put_string(in, "state", state.text);
        put_string(in, "detail", c->detail.message);
        put_text(in, "remedy", c->remedy.message);
        write_check(text, c, state.text);
    }
    put_all_notes(root, &all->notes);
    write_text(text, "%s", all->notes.count ? "\n" : "");
    write_all_notes(text, &all->notes);
}
