/* Our runner's inference, with a mistake in how the CPU and the NPU share memory. The test loads a name at CHOICE. */
#define main runner_main
#include "../runner/main.c"
#undef main

#define CHOICE ((const char *)0x90000000)
#define CCR REG(0xE000ED14)
#define DCIMVAC 0xE000EF5C
#define DCCMVAC 0xE000EF68
/* Two NPU commands. The second changes nothing in this stream. */
enum { DMA_WAIT = 0x11, SET_DMA_SIZE1 = 0x133 };

static volatile uint8_t *input;
static uint8_t tightly_coupled[64 * 1024] __attribute__((aligned(16)));

static bool chosen(const char *name) { return strcmp(name, CHOICE) == 0; }

void SysTick_Handler(void) { *input = 0; }

static void maintain(uint32_t operation)
{
    for (uint32_t offset = 0; offset < sizeof arena + 32; offset += 32)
        REG(operation) = (uint32_t)arena + offset;
}

int main(void)
{
    struct job job;
    CCR |= 1 << 16; /* the data cache */
    if (!prepare(&job))
        return 1;
    input = arena + job.inputs->tensor[0].offset;
    volatile uint8_t *output = arena + job.outputs->tensor[0].offset;
    *output = 0; /* which brings its line into the cache */
    if (chosen("no_wait"))
        for (volatile uint32_t *word = (uint32_t *)job.payload, *end = word + 700; word < end; word++)
            if (*word == DMA_WAIT)
                *word = SET_DMA_SIZE1, REG(DCCMVAC) = (uint32_t)word;
    if (!chosen("no_clean"))
        maintain(DCCMVAC);
    if (chosen("race")) {
        REG(0xE000E014) = 1000;
        REG(0xE000E010) = 7;
    }
    uint8_t *scratch = chosen("no_input") ? (uint8_t *)0x31100000 : chosen("unreachable") ? tightly_coupled : arena;
    npu_run(job.payload, job.weights, scratch);
    if (!chosen("no_invalidate"))
        maintain(DCIMVAC);
    for (int i = 0; i < CLASSES; i++)
        scores[i] = (int8_t)output[i];
    return !check_scores();
}
