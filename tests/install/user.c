/* A user's program, in C and C++ at once, with names that the library has inside it too. */
#include <stdio.h>
#include <trainfit.h>

#ifdef __cplusplus
extern "C" {
#endif
int plan_free(void);
int linear(void);
int plan_free(void)
{
    return 1;
}
int linear(void)
{
    return 2;
}
#ifdef __cplusplus
}
#endif

int main(void)
{
    trainfit_options *options = NULL;
    trainfit_result *plan = NULL;
    trainfit_error err;
    if (trainfit_options_new("plan", &options, &err) != TRAINFIT_OK ||
        trainfit_options_set(options, "gpu", "t4", &err) != TRAINFIT_OK ||
        trainfit_plan("gpt2", options, &plan, &err) != TRAINFIT_OK)
        puts(err.message);
    else
        printf("%s %s %d\n", trainfit_version(), trainfit_result_string(plan, "fit.verdict"),
               plan_free() + linear());
    trainfit_result_free(plan);
    trainfit_options_free(options);
    return 0;
}
