/* Public functions switch their thread to the C locale, so that "0.4" reads and prints the same
 * inside any program. */
#pragma once

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

/* Returns what to give to leave_c_locale. */
static inline locale_t enter_c_locale(void)
{
    locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return c ? uselocale(c) : (locale_t)0;
}

static inline void leave_c_locale(locale_t previous)
{
    if (previous)
        freelocale(uselocale(previous));
}
