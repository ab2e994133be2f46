#include <stdio.h>
#include <string.h>

#include "report/report.h"
#include "spec/option_table.h"

enum { HELP_INDENT = 6 };

static void write_option(text_writer *w, const option *o)
{
    bool is_switch = o->type == OPTION_SWITCH;
    bool on = is_switch && strcmp(o->initial, "true") == 0;
    char usual[64] = "";
    if (o->initial && (on || !is_switch))
        snprintf(usual, sizeof usual, " Default: %s.", on ? "on" : o->initial);
    write_text(w, "  ");
    write_wrapped(w, HELP_INDENT, BOLD "--%s%s" PLAIN "%s%s", on ? "[no-]" : "", o->name,
                  is_switch ? "" : " ", is_switch ? "" : o->values);
    write_text(w, "%*s", HELP_INDENT, "");
    write_wrapped(w, HELP_INDENT, "%s%s", o->help, usual);
}

static const char *what_it_takes(const option *o)
{
    static const char *const names[OPTION_STRING + 1] = {[OPTION_SWITCH] = "nothing",
                                                         [OPTION_CHOICE] = "choice",
                                                         [OPTION_SET] = "choices",
                                                         [OPTION_PATH] = "path"};
    return names[o->type] ? names[o->type] : "value";
}

void report_options(unsigned command, json_writer *json, text_writer *text)
{
    json_place list = put_list(json_begin(json, "trainfit-options"), "options");
    const char *section = "";
    for (const option *o = option_table; o < option_table + option_count; o++) {
        section = o->section ? o->section : section;
        if (!option_is_for(o, command))
            continue;
        if (o->section && (command == FOR_PLAN || command == FOR_FIT))
            write_text(text, "\n" BOLD "%s" PLAIN "\n", section);
        write_option(text, o);
        json_place entry = put_object(list, NULL);
        put_string(entry, "name", o->name);
        put_string(entry, "section", section);
        put_string(entry, "takes", what_it_takes(o));
        put_string(entry, "values", o->values);
        put_string(entry, "default", o->initial);
        put_string(entry, "help", o->help);
    }
}
