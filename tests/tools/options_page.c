/* Prints docs/options.md from the option table. */
#include <stdio.h>
#include <string.h>

#include "base/strings.h"
#include "spec/option_table.h"

static void print_list(const char *list, const char *separator)
{
    for (const char *c = list; *c; c++) {
        if (*c == '|')
            fputs(separator, stdout);
        else if (*c == '=')
            fputs("` for `", stdout);
        else
            putchar(*c);
    }
}

static void print_row(const option *o)
{
    bool is_switch = o->type == OPTION_SWITCH;
    char command[32];
    printf("| `--%s` |", o->name);
    for (const char *list = COMMAND_NAMES; next_item(&list, '|', command, sizeof command);)
        if (option_is_for(o, command_named(command)))
            printf(" %s", command);
    printf(" | ");
    if (is_switch) {
        printf("| %s", strcmp(o->initial, "true") == 0 ? "on" : "off");
    } else {
        printf("`");
        print_list(o->values, "`, `");
        printf(o->initial ? "` | `%s`" : "` |%s", o->initial ? o->initial : "");
    }
    printf(" | %s", o->help);
    if (o->synonyms) {
        printf(" Also `");
        print_list(o->synonyms, "`, `");
        printf("`.");
    }
    printf(" |\n");
}

int main(void)
{
    printf("# Options\n\n"
           "<!-- Written by `build/tests/options_page`, from core/spec/option_table.c. -->\n\n"
           "These are the commands' flags, the keys of `trainfit_options_set`, and the "
           "keys of a\nplan's `job`. In names and choices, `_` is the same as `-`. Each switch has "
           "a `--no-` form. Sizes are\nbinary: `24GiB`, `24GB` and `24G` are the same. Only the "
           "run's length takes `k`, `M`, `B` and `T`,\nsince `--seq 4k` could mean 4,000 or "
           "4,096.\n");
    for (const option *o = option_table; o < option_table + option_count; o++) {
        if (o->section)
            printf("\n## %s\n\n| Option | Commands | Values | Default | Meaning "
                   "|\n|---|---|---|---|---|\n",
                   o->section);
        print_row(o);
    }
    return 0;
}
