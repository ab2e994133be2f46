/* What of a command reaches a record or a page. Every word that must not is "SECRET". */
#include "machines.h"

#include <string.h>

#include "base/strings.h"
#include "host/monitor/command_names.h"

enum { MOST_WORDS = 16, WORD = 256 };

/* Words between '|'. */
static void assert_names(const char *command, const char *wanted)
{
    char room[MOST_WORDS][WORD];
    const char *words[MOST_WORDS + 1] = {NULL};
    for (int i = 0; i < MOST_WORDS && next_item(&command, '|', room[i], WORD); i++)
        words[i] = room[i];
    command_names names = names_in_command(words);
    char shown[WORD] = "";
    for (const char *const *name = names.words; *name; name++)
        append_item(shown, sizeof shown, " ", *name);
    assert_string_equal(shown, wanted);

    /* A report reads the names back as a command. */
    command_names again = names_in_command(names.words);
    assert_memory_equal(&again, &names, sizeof names);
}

static void the_program_and_its_script_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/SECRET/bin/python3.11|-u|-W|SECRET|SECRET/train.py|SECRET.py", "python3.11 train.py"},
        {"python|-Xdev|-um|pkg.train|SECRET", "python -m pkg.train"},
        {"python|-mpkg|SECRET", "python -m pkg"},
        {"python|\xe8\xae\xad.py", "python \xe8\xae\xad.py"},
        {"bash|-euo|pipefail|job.sh|SECRET", "bash job.sh"},
        {"./train.sh|SECRET|python|SECRET.py", "train.sh"},
        {"torchrun|--nproc-per-node|8|--rdzv-conf|token=SECRET|--standalone|train.py|SECRET",
         "torchrun train.py"},
        {"torchrun|--rdzv-id=SECRET.py|--module|pkg|SECRET", "torchrun -m pkg"},
        {"accelerate|launch|--config_file|SECRET.yaml|--multi_gpu|sft.py", "accelerate sft.py"},
        {"deepspeed|--unheard-of|--num_gpus|2|train.py", "deepspeed train.py"},
        {"env|-i|A=SECRET|B=/SECRET|program|SECRET", "program"},
        {"env|-u|SECRET|nohup|python|train.py", "python train.py"},
        {"HF_TOKEN=SECRET|python|train.py", "python train.py"},
        {"srun|-m|SECRET|--export=SECRET|uv|run|torchrun|train.py", "torchrun train.py"},
        {"mpirun|-np|2|-x|A=SECRET|./job.sh|python|-m|SECRET", "mpirun job.sh"},
        {"docker|run|-e|KEY=SECRET|image|python|train.py", "python train.py"},
        {"uv|run|--with|SECRET|train.py", "uv train.py"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_names(cases[i][0], cases[i][1]);
}

static void what_may_be_something_else_is_left_out(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"wandb|login|SECRET", "wandb"},
        {"mysql|-m|SECRET|SECRET.py", "mysql"},
        {"bash|-c|export A=SECRET\npython SECRET.py", "bash"},
        {"bash|-lc|SECRET.sh|SECRET.sh", "bash"},
        {"sh|-s|SECRET.sh", "sh"},
        {"python|-c|SECRET|SECRET.py", "python"},
        {"python|-cSECRET|SECRET.py", "python"},
        {"python|-|SECRET.py", "python"},
        {"python|SECRET|SECRET.py", "python"},
        {"python|-m", "python"},
        {"python|-m|SECRET=1", "python"},
        {"python|https://localhost/SECRET.py", "python"},
        {"uv|run|https://localhost/a?signature=/SECRET.py", "uv"},
        {"torchrun|--unheard-of|SECRET.py|SECRET.py", "torchrun"},
        {"torchrun|-m|--unheard-of|pkg|SECRET", "torchrun"},
        {"env|-S|A=SECRET python train.py", "env"},
        {"env|A=SECRET", "env"},
        {"python train.py --key a/SECRET", ""},
        {"A=SECRET", ""},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_names(cases[i][0], cases[i][1]);
}

static void a_file_that_is_there_may_have_any_folder(void **state)
{
    (void)state;
    char command[WORD];
    use_machine(NULL);
    put_text_file("My Work/lr=3/train.py", "");
    snprintf(command, sizeof command, "python|%s", machine_path("My Work/lr=3/train.py"));
    assert_names(command, "python train.py");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_program_and_its_script_are_named),
        cmocka_unit_test(what_may_be_something_else_is_left_out),
        cmocka_unit_test(a_file_that_is_there_may_have_any_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
