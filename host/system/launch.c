#include "host/system/launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/strings.h"
#include "base/units.h"

static double count_in(const char *variable)
{
    const char *text = getenv(variable);
    double value = 0;
    bool valid = text && parse_number(text, &value) && value >= 0 && value <= MOST_RANKS;
    return valid && value == floor(value) ? value : NAN;
}

launch_place describe_launch(void)
{
    /* The innermost launcher first: torchrun under srun has both sets. */
    static const char *const variables[][2] = {
        {"RANK", "WORLD_SIZE"},           {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
        {"PMI_RANK", "PMI_SIZE"},         {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
        {"SLURM_PROCID", "SLURM_NTASKS"}, {"NODE_RANK", "NNODES"},
    };
    launch_place run = {"", NAN, NAN};
    const char *source = NULL;
    for (size_t i = 0; i < COUNT(variables) && isnan(run.ranks); i++) {
        if (!source && !isnan(count_in(variables[i][0])))
            source = variables[i][0];
        if (source && strcmp(source, variables[i][0]) == 0) {
            run.rank = count_in(source);
            run.ranks = count_in(variables[i][1]);
        }
    }
    gethostname(run.host, sizeof run.host - 1);
    make_printable(run.host);
    return run;
}

void expand_name(const char *pattern, const char *host, double rank, char *path, size_t size)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%d", isnan(rank) ? 0 : (int)rank);
    path[0] = '\0';
    for (const char *c = pattern; *c; c++) {
        const char itself[] = {*c, '\0'};
        const char *piece = itself;
        if (*c == '%' && c[1] && strchr("hr%", c[1]) && *++c != '%')
            piece = *c == 'h' ? host : digits;
        append_item(path, size, "", piece);
    }
}
