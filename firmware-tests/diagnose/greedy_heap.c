/* Takes BYTES from an sbrk that, like many projects' own, checks nothing. */
#include <stddef.h>

extern char __heap_start[];

__attribute__((noipa)) void *_sbrk(ptrdiff_t bytes)
{
    static char *top = __heap_start;
    top += bytes;
    return top - bytes;
}

int main(void)
{
    return _sbrk(BYTES) == NULL;
}
