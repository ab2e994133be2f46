/* Commands, assignments, and the blocks that make a variable's value depend on the run. */
#include <string.h>

#include "base/strings.h"
#include "shell/expansion.h"

enum { MOST_BLOCKS = 32 };

typedef enum { BLOCK_BRANCH, BLOCK_CASE, BLOCK_LOOP, BLOCK_FUNCTION, BLOCK_SUBSHELL } block_kind;

typedef struct {
    block_kind kind;
    const variable *before;
} block;

typedef struct {
    scanner in;
    shell_command *first, **end, current;
    const variable *prefixes; /* of the current command */
    block blocks[MOST_BLOCKS];
    int depth;
    bool guarded; /* by a test before && or by || */
    bool function_follows, exports_all, has_exited;
    const char *heredoc_end;
    struct {
        const char *next; /* NULL outside loops */
        place at;
        shell_command **end;
        int depth;
        bool again;
    } loop; /* the outermost */
} parser;

static bool is_inside(const parser *p, block_kind kind)
{
    for (int i = 0; i < p->depth; i++)
        if (p->blocks[i].kind == kind)
            return true;
    return false;
}

static const char *doubted(const parser *p, const char *name, place at)
{
    return shell_format(p->in.sh,
                        UNKNOWN_OPENS "$%s, which line %d sets as the script runs," UNKNOWN_CLOSES,
                        name, at.line);
}

static void assign(parser *p, variable v)
{
    const variable *old = find_variable(p->in.sh, p->in.variables, v.name);
    v.exported |= p->exports_all || (old && old->exported);
    v.set_by_function = is_inside(p, BLOCK_FUNCTION) || (old && old->set_by_function);
    if (p->guarded)
        v.value = doubted(p, v.name, v.at);
    p->in.variables = with_variable(p->in.sh, p->in.variables, v);
}

static void assign_unknown(parser *p, const char *name, place at)
{
    assign(p, (variable){.name = name, .value = doubted(p, name, at), .at = at});
}

/* What a block has set holds within it. Past its end, it may or may not have run. */
static void end_branch(parser *p)
{
    if (!p->depth)
        return;
    const variable *set = p->in.variables;
    const variable *before = p->blocks[p->depth - 1].before;
    p->in.variables = before;
    for (; set != before && p->blocks[p->depth - 1].kind != BLOCK_SUBSHELL; set = set->earlier)
        assign(p,
               (variable){set->name, doubted(p, set->name, set->at), set->exported, .at = set->at});
    p->blocks[p->depth - 1].before = p->in.variables;
}

static void open_block(parser *p, block_kind kind)
{
    if (p->depth == MOST_BLOCKS)
        shell_fault(p->in.sh, p->in.at, "blocks are nested deeper than the limit of 32 levels");
    p->blocks[p->depth++] = (block){p->function_follows ? BLOCK_FUNCTION : kind, p->in.variables};
    p->function_follows = p->guarded = false;
}

/* A loop is read twice, since its later rounds start with what its body sets. */
static void close_block(parser *p)
{
    end_branch(p);
    p->depth -= p->depth > 0;
    if (!p->loop.next || p->depth > p->loop.depth)
        return;
    if (!p->loop.again) {
        p->in.next = p->loop.next;
        p->in.at = p->loop.at;
        p->end = p->loop.end;
        *p->end = NULL;
    }
    p->loop.again = !p->loop.again;
    p->loop.next = NULL;
}

static bool read_keyword(parser *p)
{
    const char *start = p->in.next;
    int length = (int)strcspn(start, " \t\n;&|<>()");
    const char *name = shell_format(p->in.sh, "%.*s", length, start);
    bool loops = position_in("for|select|while|until", name) >= 0;
    if (!loops && position_in("if|then|elif|else|fi|do|done|case|esac|{|}|!|function", name) < 0)
        return false;
    if (loops && !p->loop.next) {
        p->loop.next = start;
        p->loop.at = p->in.at;
        p->loop.end = p->end;
        p->loop.depth = p->depth;
    }
    p->in.next += length;
    if (loops || position_in("if|case|{", name) >= 0)
        open_block(p, loops ? BLOCK_LOOP : *name == 'c' ? BLOCK_CASE : BLOCK_BRANCH);
    else if (position_in("fi|done|esac|}", name) >= 0)
        close_block(p);
    else if (position_in("elif|else", name) >= 0)
        end_branch(p);
    if (position_in("for|select|case", name) >= 0) /* whose words are no command */
        add_word(p->in.sh, &p->current.words, plain_word(name, p->in.at));
    if (strcmp(name, "function") == 0) {
        p->in.next += strspn(p->in.next, " \t");
        scan_word(&p->in, false);
        p->function_follows = true;
    }
    return true;
}

static void skip_blanks(scanner *s, bool lines_too)
{
    for (;; advance(s)) {
        if (*s->next == '#')
            s->next += strcspn(s->next, "\n");
        if (*s->next == '\\' && s->next[1] == '\n')
            advance(s);
        else if (!*s->next || !strchr(lines_too ? " \t\n" : " \t", *s->next))
            return;
    }
}

static const char *read_array(scanner *s)
{
    word_list elements = {0};
    place opened = s->at;
    for (advance(s); skip_blanks(s, true), *s->next != ')';) {
        if (!*s->next || strchr(";&|<>(", *s->next))
            shell_fault(s->sh, opened, "what opens here lacks its closing ); add that");
        add_fields(s->sh, &elements, scan_word(s, true), s->at);
    }
    advance(s);
    return with_arguments(s->sh, NULL, elements)->value;
}

static bool read_assignment(parser *p)
{
    scanner *s = &p->in;
    const char *verb = p->current.words.count ? p->current.words.items[0].text : NULL;
    int length = (int)name_length(s->next);
    bool appends = s->next[length] == '+';
    if (!length || s->next[length + appends] != '=' ||
        (verb && position_in("export|declare|typeset|local|readonly", verb) < 0))
        return false;
    variable v = {.name = shell_format(s->sh, "%.*s", length, s->next), .at = s->at};
    s->next += length + appends + 1;
    bool array = *s->next == '(';
    const variable *outside = s->variables;
    v.value = array ? read_array(s) : word_from(s->sh, scan_word(s, false), v.at).marked;
    const variable *old = appends ? find_variable(s->sh, outside, v.name) : NULL;
    if (old && old->value)
        v.value = shell_format(s->sh, "%s%s%s", old->value, array && *old->value ? FIELD_ENDS : "",
                               v.value);
    if (verb) {
        v.exported = *verb == 'e' ||
                     strcmp(p->current.words.items[p->current.words.count - 1].text, "-x") == 0;
        assign(p, v);
        return true;
    }
    /* Until a word follows, it may be a plain assignment, which the next one sees. */
    p->prefixes = with_variable(s->sh, p->prefixes, v);
    if (!p->prefixes->earlier)
        p->current.variables = s->variables;
    assign(p, v);
    return true;
}

static void read_redirection(parser *p)
{
    scanner *s = &p->in;
    const char *sign = s->next += strspn(s->next, "0123456789&");
    size_t length = strspn(sign, "<>");
    bool heredoc = length == 2 && *sign == '<';
    s->next += length + (sign[length] && strchr(heredoc ? "-" : "&|", sign[length]));
    skip_blanks(s, false);
    if (*s->next == '(') {
        skip_parentheses(s);
        return;
    }
    const char *target = word_from(s->sh, scan_word(s, false), s->at).text;
    if (heredoc)
        p->heredoc_end = target;
    else if (*sign == '>' && sign[length] != '&')
        p->current.writes = target;
}

static void skip_heredoc(parser *p)
{
    scanner *s = &p->in;
    for (bool ended = !p->heredoc_end; !ended && *s->next; advance(s)) {
        s->next += strspn(s->next, "\t");
        size_t length = strcspn(s->next, "\n");
        ended = length == strlen(p->heredoc_end) && strncmp(s->next, p->heredoc_end, length) == 0;
        s->next += length;
    }
    p->heredoc_end = NULL;
}

static void change_folder(parser *p, const word *to)
{
    const variable *here = find_variable(p->in.sh, p->in.variables, "PWD");
    bool relative =
        here && here->value && !strchr("/~", *to->marked) && strcmp(here->value, ".") != 0;
    assign(p, (variable){"PWD",
                         relative ? shell_format(p->in.sh, "%s/%s", here->value, to->marked)
                                  : to->marked,
                         .at = to->at});
}

static void run_builtin(parser *p, word_list words)
{
    const char *verb = words.items[0].text;
    p->has_exited = strcmp(verb, "exit") == 0 && !p->depth && !p->guarded;
    if (strcmp(verb, "shift") == 0)
        assign_unknown(p, POSITIONAL, words.items[0].at);
    for (int i = 1; i < words.count; i++) {
        const word *w = &words.items[i];
        const char *name = shell_format(p->in.sh, "%.*s", (int)name_length(w->text), w->text);
        const variable *old =
            strcmp(verb, "export") == 0 ? find_variable(p->in.sh, p->in.variables, name) : NULL;
        if (position_in("read|let|getopts|mapfile|readarray", verb) >= 0 ||
            (i == 1 && position_in("for|select", verb) >= 0))
            assign_unknown(p, name, w->at);
        else if (strcmp(verb, "unset") == 0)
            assign(p, (variable){name, NULL, .at = w->at});
        else if (old)
            assign(p, (variable){name, old->value, .exported = true, .at = old->at});
        else if (position_in("cd|pushd", verb) >= 0 && *w->text != '-')
            change_folder(p, w);
        else if (strcmp(verb, "set") == 0 && strcmp(w->text, "--") == 0)
            assign_unknown(p, POSITIONAL, w->at);
        else if (strcmp(verb, "set") == 0 && *w->text && strchr("-+", *w->text) &&
                 strchr(w->text, 'a'))
            p->exports_all = *w->text == '-';
    }
}

static void end_command(parser *p)
{
    shell *sh = p->in.sh;
    shell_command *c = &p->current;
    if (c->words.count) {
        c->variables = p->in.variables;
        for (const variable *v = p->prefixes; v; v = v->earlier)
            if (v == find_variable(sh, p->prefixes, v->name))
                c->variables = with_variable(sh, c->variables,
                                             (variable){v->name, v->value, true, .at = v->at});
        c->in_function = is_inside(p, BLOCK_FUNCTION);
        *p->end = memcpy(shell_alloc(sh, sizeof *c), c, sizeof *c);
        p->end = &(*p->end)->next;
        run_builtin(p, c->words);
    }
    *c = (shell_command){0};
    p->prefixes = NULL;
}

/* Whatever ((…)) names, it may set. */
static void read_arithmetic_command(parser *p)
{
    const char *c = p->in.next;
    place at = p->in.at;
    skip_parentheses(&p->in);
    for (int length = 0; c < p->in.next; c += max64(length, 1)) {
        length = (int)name_length(c);
        const char *after = c + length + strspn(c + length, " ");
        bool sets = (*after == '=' && after[1] != '=') ||
                    (*after && strchr("+-*/%", *after) && (after[1] == '=' || after[1] == *after));
        if (length && (sets || (c[-1] == c[-2] && strchr("+-", c[-1]))))
            assign_unknown(p, shell_format(p->in.sh, "%.*s", length, c), at);
    }
    add_word(p->in.sh, &p->current.words, plain_word("test", at));
}

static void read_operator(parser *p)
{
    scanner *s = &p->in;
    char sign = *s->next;
    bool doubled = strchr(";&|", sign) && s->next[1] == sign;
    bool tests = p->current.words.count &&
                 (position_in("[|[[|test|grep|command|which", p->current.words.items[0].text) >= 0);
    bool ends_pattern = sign == ')' && p->depth && p->blocks[p->depth - 1].kind == BLOCK_CASE;
    bool defines = sign == '(' && s->next[1 + strspn(s->next + 1, " ")] == ')';
    if (ends_pattern || defines)
        p->current.words.count = 0;
    if (defines) {
        skip_parentheses(s);
        p->function_follows = true;
        return;
    }
    end_command(p);
    advance(s);
    s->next += doubled;
    p->guarded = doubled && sign != ';' && (sign == '|' || tests || p->guarded);
    if (sign == '\n')
        skip_heredoc(p);
    else if (sign == '(')
        open_block(p, BLOCK_SUBSHELL);
    else if (sign == ')' && !ends_pattern)
        close_block(p);
    else if (sign == ';' && doubled)
        end_branch(p);
    else if (doubled)
        skip_blanks(s, !p->heredoc_end);
}

static void read_word(parser *p)
{
    /* A prefix is for the command's environment, and its own words do not see it. */
    if (p->prefixes && !p->current.words.count)
        p->in.variables = p->current.variables;
    place at = p->in.at;
    add_fields(p->in.sh, &p->current.words, scan_word(&p->in, true), at);
}

shell_command *read_script(shell *sh, const char *text, place start, const variable *variables)
{
    parser *p = shell_alloc(sh, sizeof *p);
    p->in = (scanner){.sh = sh, .next = text, .at = start, .variables = variables};
    p->end = &p->first;
    while (skip_blanks(&p->in, false), *p->in.next && !p->has_exited) {
        const char *c = p->in.next;
        char after_digits = c[strspn(c, "0123456789")];
        if (after_digits == '<' || after_digits == '>' || strncmp(c, "&>", 2) == 0)
            read_redirection(p);
        else if (strncmp(c, "((", 2) == 0)
            read_arithmetic_command(p);
        else if (strchr("\n;&|()", *c))
            read_operator(p);
        else if (!read_assignment(p) && (p->current.words.count || p->prefixes || !read_keyword(p)))
            read_word(p);
    }
    end_command(p);
    return p->first;
}
