#include "host/monitor/command_names.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/strings.h"

/* Programs that are given a script. A flag that is not listed is taken to have a value. */
typedef struct {
    const char *names;       /* without a version */
    const char *subcommands; /* that may come before the script */
    const char *letters;     /* of short flags that have no value */
    const char *switches;    /* the long ones */
    const char *no_script;   /* letters of flags after which there is none */
    bool has_modules;
} runner;

static const runner runners[] = {
    {"python|pypy", "", "bBdEiIOPqRsSuvx", "", "c", true},
    {"sh|bash|zsh|dash", "", "aeilnuvx", "--login|--noprofile|--norc|--posix", "cs", false},
    {"torchrun", "", "", "--standalone|--run-path|--run_path|--no-python|--no_python", "", true},
    {"accelerate", "launch", "q",
     "--cpu|--multi_gpu|--multi-gpu|--use_deepspeed|--use-deepspeed|--use_fsdp|--use-fsdp|--debug",
     "", true},
    {"deepspeed", "", "", "--no_local_rank|--no_ssh|--no_ssh_check|--bind_cores_to_rank", "", true},
    {"uv", "run", "qv", "--frozen|--locked|--no-sync|--active|--script", "", true},
    {"srun|sbatch|mpirun|mpiexec|nohup|time", "", "", "--exclusive|--label|--oversubscribe", "",
     false},
};

/* Programs that start another, which then counts as the program if it is a runner. */
static const char wrappers[] =
    "env|srun|mpirun|mpiexec|nohup|time|timeout|nice|sudo|stdbuf|taskset|numactl|nsys|uv|poetry|"
    "pixi|conda|mamba|micromamba|docker|podman|apptainer|singularity";

static bool is_made_of(const char *word, const char *marks)
{
    for (const unsigned char *c = (const unsigned char *)word; *c; c++)
        if (*c < 0x80 && !isalnum(*c) && !strchr(marks, *c))
            return false;
    return *word && *word != '-';
}

/* The last part of a path. Empty for what may be a URL, an assignment or a line for a shell. */
static const char *file_name(const char *word)
{
    struct stat info;
    if (!is_made_of(word, "/._-+") && !(stat(word, &info) == 0 && S_ISREG(info.st_mode)))
        return "";
    return strrchr(word, '/') ? strrchr(word, '/') + 1 : word;
}

static bool is_script(const char *word)
{
    const char *extension = strrchr(file_name(word), '.');
    return extension && position_in(".py|.sh|.bash|.zsh|.slurm|.sbatch", extension) >= 0;
}

static bool is_assignment(const char *word)
{
    return *word != '-' && strchr(word, '=') && !*file_name(word);
}

static const runner *runner_named(const char *word)
{
    char name[32];
    copy_string(name, sizeof name, file_name(word));
    for (size_t end = strlen(name); end > 0 && strchr("0123456789.", name[end - 1]);)
        name[--end] = '\0';
    for (const runner *r = runners; r < runners + COUNT(runners); r++)
        if (position_in(r->names, name) >= 0)
            return r;
    return NULL;
}

/* Past env's assignments, and past wrappers. */
static const char *const *find_program(const char *const *command)
{
    const char *const *next = command + 1;
    const char *name = file_name(*command);
    if (strcmp(name, "env") == 0) {
        while (*next && (is_assignment(*next) || position_in("-i|--", *next) >= 0))
            next++;
        if (*next && *file_name(*next))
            return next;
    }
    for (; position_in(wrappers, name) >= 0 && *next && !is_script(*next); next++)
        if (runner_named(*next))
            return next;
    return command;
}

typedef enum { FLAG_ALONE, FLAG_WITH_VALUE, FLAG_WITH_MODULE, FLAG_WITHOUT_SCRIPT } flag_use;

/* `*attached` is a value that is part of the same word, or else empty. */
static flag_use read_flag(const runner *r, const char *word, const char **attached)
{
    *attached = strchr(word, '=') ? strchr(word, '=') : "";
    if (!word[1])
        return FLAG_WITHOUT_SCRIPT;
    if (word[1] == '-' && r->has_modules && strcmp(word, "--module") == 0)
        return FLAG_WITH_MODULE;
    if (word[1] == '-')
        return !word[2] || position_in(r->switches, word) >= 0 ? FLAG_ALONE : FLAG_WITH_VALUE;
    const char *rest = word + 1 + strspn(word + 1, r->letters);
    if (!*rest)
        return FLAG_ALONE;
    if (strchr(r->no_script, *rest))
        return FLAG_WITHOUT_SCRIPT;
    *attached = strcmp(word, "-np") == 0 ? "" : rest + 1;
    return *rest == 'm' && r->has_modules ? FLAG_WITH_MODULE : FLAG_WITH_VALUE;
}

static void find_script(const runner *r, const char *const *word, const char **names)
{
    for (; *word && (**word == '-' || position_in(r->subcommands, *word) >= 0); word++) {
        const char *attached = "";
        flag_use use = **word == '-' ? read_flag(r, *word, &attached) : FLAG_ALONE;
        const char *value = *attached ? attached : word[1];
        if (use == FLAG_WITH_MODULE && value && is_made_of(value, "._")) {
            names[0] = "-m";
            names[1] = value;
        }
        if (use == FLAG_WITH_MODULE || use == FLAG_WITHOUT_SCRIPT)
            return;
        if (use == FLAG_ALONE || *attached || !value || *value == '-')
            continue;
        /* Either that flag has no value, or its value is no script: there is no telling. */
        if (is_script(*++word))
            return;
    }
    if (*word && is_script(*word))
        names[0] = file_name(*word);
}

command_names names_in_command(const char *const *command)
{
    command_names names = {{NULL}};
    while (*command && is_assignment(*command))
        command++;
    while (*command && find_program(command) != command)
        command = find_program(command);
    if (!*command || !*file_name(*command))
        return names;
    names.words[0] = file_name(*command);
    const runner *r = runner_named(*command);
    if (r)
        find_script(r, command + 1, names.words + 1);
    return names;
}
