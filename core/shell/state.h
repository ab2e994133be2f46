/* What a script has set so far, and the blocks that make that depend on the run. */
#pragma once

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

bool is_inside(const parser *p, block_kind kind);
void open_block(parser *p, block_kind kind);
void end_branch(parser *p);
void close_block(parser *p);

void set_variable(parser *p, variable v);
void assign_unknown(parser *p, const char *name, place at);

/* Does to the variables what `cd`, `export`, `read` and their like would. */
void run_builtin(parser *p, word_list words);
