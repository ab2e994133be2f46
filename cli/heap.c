#include <stdint.h>
#include <stdlib.h>

#include "cli.h"

#ifdef __GLIBC__
#include <malloc.h>
#include <sys/mman.h>

void prefer_huge_pages(void)
{
    const size_t huge_page = (size_t)2 << 20;
    const size_t heap = 14 * huge_page;
    mallopt(M_MMAP_THRESHOLD, (int)(heap + huge_page));
    mallopt(M_TRIM_THRESHOLD, (int)(2 * heap));
    char *block = malloc(heap);
    if (!block)
        return;
    size_t before = huge_page - (uintptr_t)block % huge_page;
    madvise(block + before, heap - huge_page, MADV_HUGEPAGE);
    /* Kept and never touched, so that all which follows is in huge pages. */
    static void *volatile small_pages;
    small_pages = realloc(block, before);
    (void)small_pages;
}
#else
void prefer_huge_pages(void)
{
}
#endif
