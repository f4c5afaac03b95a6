/* Built with -D_exit=unused_exit, which hides the start-up code's own, so that it ends in newlib's loop. */
#include <string.h>

#define CHOICE ((const char *)0x90000000)

int main(void)
{
    return strcmp(CHOICE, "failing") == 0 ? 93 : 0;
}
