/* Writes the record of a made-up run on 8 GPUs, for benchmarks.
 *
 *     write_record FILE DAYS */
#include <stdlib.h>

#include "synthetic_record.h"

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    synthetic_run run = {.path = argv[1],
                         .host = "node",
                         .ranks = 1,
                         .gpus = 8,
                         .seconds = strtod(argv[2], NULL) * 86400};
    return write_synthetic_record(&run) ? 0 : 1;
}
