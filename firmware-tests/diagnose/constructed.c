/* A program with a constructor. The test wraps symbols of the linker script, to mislead the start-up code. */
static volatile int gain;

__attribute__((constructor)) static void set_gain(void) { gain = 3; }

int main(void)
{
#ifdef CONSTRUCTS_ITSELF
    extern void (*const __init_array_start[])(void), (*const __real___init_array_end[])(void);
    for (void (*const *constructor)(void) = __init_array_start; constructor < __real___init_array_end; constructor++)
        (*constructor)();
#endif
    return gain != 3;
}
