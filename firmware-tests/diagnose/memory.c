/* Misuses of memory, each beside a healthy program that looks like it. The test loads a name at CHOICE. */
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

#define CHOICE ((const char *)0x90000000)
#define NOINLINE __attribute__((noinline))
#define DCIMVAC REG(0xE000EF5C)
#define DCISW REG(0xE000EF60)
#define DCCIMVAC REG(0xE000EF70)
#define DCCISW REG(0xE000EF74)
#define DATA_CACHE (1 << 16)

extern char __StackLimit[], __heap_start[];
extern void (*const __Vectors[128])(void);
static volatile uint32_t sink;

/* Keeps the compiler from knowing a value, and from dropping the writes behind it. */
#define HIDE(value) ({ __auto_type hidden_ = (value); __asm__ volatile("" : "+r"(hidden_) : : "memory"); hidden_; })

NOINLINE static void fill(volatile char *bytes, int count) { while (count--) *bytes++ = 'x'; }
NOINLINE static void use_stack(int bytes) { char room[bytes]; fill(HIDE(&room[0]), bytes); sink++; }
void SysTick_Handler(void) { sink++; }

/* Frames that have returned. */

struct view { int *values; int rest[3]; };
static struct view view, copied_view;

NOINLINE static int sum_view(struct view *seen) { volatile int total = 0; total += HIDE(seen)->values[1]; return total; }
NOINLINE static void copy_view(void) { *HIDE(&copied_view) = *HIDE(&view); }
NOINLINE static void open_view(void) { int values[4] = {1, 2, 3, 4}; view.values = values; copy_view(); sink = sum_view(&copied_view); }
NOINLINE static void read_deep(struct view *seen) { char cover[100]; fill(HIDE(&cover[0]), 100); sink = sum_view(seen); fill(cover, 1); }
NOINLINE static int *make_total(void) { int total[8] = {1}; return HIDE(&total[0]); }
NOINLINE static void hide_local(void) { int local[16] = {1}; sink = ~(uint32_t)HIDE(&local[0]); }

static void covered_frame(void) { open_view(); read_deep(&view); }
static void copied_pointer(void) { open_view(); read_deep(&copied_view); }
static void returned_local(void) { sink = *make_total(); }
static void disguised_pointer(void) { hide_local(); sink = *(int *)~sink; }
static void lent_in_time(void) { for (int i = 0; i < 3; i++) open_view(); }

/* It goes down from a local of a function that has returned, while interrupts use the same stack. */
static void painted_downwards(void)
{
    use_stack(4000);
    start_systick(500, SYST_INTERRUPT);
    for (volatile int *word = make_total(); word >= (int *)__StackLimit; word--)
        *word = 0x5A5A5A5A;
}

/* Return addresses. */

NOINLINE static void format_label(int length) { char label[12]; fill(HIDE(&label[0]), length); sink++; }
NOINLINE static void format_and_quit(int length) { char label[12]; fill(HIDE(&label[0]), length); exit(0); }
static jmp_buf escape;
NOINLINE static void give_up(void) { format_label(HIDE(12)); longjmp(escape, 1); }

static void smashed_return(void) { format_label(HIDE(48)); sink++; }
static void smashed_before_exit(void) { format_and_quit(HIDE(48)); }
static void full_label(void) { if (!setjmp(escape)) give_up(); use_stack(200); format_and_quit(HIDE(12)); }

/* Null pointers. */

struct shape { int rank, size[4]; };
NOINLINE static int width_of(struct shape *shape) { return HIDE(shape)->size[1]; }

static void null_read(void) { sink = SCB_VTOR; sink = width_of(HIDE((struct shape *)0)); }
static void null_write(void) { fill(malloc(HIDE(1 << 20)), 100); }

static void moved_vectors(void)
{
    static uint32_t table[128] __attribute__((aligned(512)));
    sink = *(volatile uint32_t *)SCB_VTOR;
    memcpy(table, HIDE(&__Vectors[0]), sizeof table);
    SCB_VTOR = (uint32_t)table;
}

/* Heap blocks. */

NOINLINE static char *make_block(int bytes) { return HIDE((char *)malloc(bytes)); }
NOINLINE static void drop_block(char *block) { free(HIDE(block)); sink++; }

static void block_overrun(void) { fill(make_block(21), 22); }
static void block_underrun(void) { sink = make_block(32)[-1]; }
static void freed_block(void) { char *block = make_block(40); make_block(8); drop_block(block); sink = block[20]; }
static void freed_twice(void) { char *block = make_block(40); make_block(8); drop_block(block); drop_block(block); }
static void moved_block(void) { char *block = make_block(40); make_block(8); sink = (uint32_t)realloc(HIDE(block), 4000); fill(block, 1); }

static void wipe_heap(void) { make_block(40); for (volatile char *byte = __heap_start + 8192; byte > __heap_start;) *--byte = 0; }
static void used_after_wipe(void) { wipe_heap(); make_block(8); }
static void lost_terminator(void) { ((volatile char *)make_block(5))[5] = 0; }

static void busy_heap(void)
{
    char *blocks[16] = {0};
    for (uint32_t round = 0, random = 1; round < 300; round++) {
        random = random * 1664525 + 1013904223;
        char **block = &blocks[random >> 28];
        int size = 1 + (random >> 16) % 90;
        if (round % 4 != 0)
            free(*block);
        *block = round % 4 == 0 ? realloc(*block, size) : round % 4 == 1 ? calloc(size, 1) : round % 4 == 2 ? memalign(32, size) : malloc(size);
        fill(*block, size);
        (*block)[size - 1] = 0;
        char *copy = strdup(HIDE(*block));
        sink = strlen(HIDE(copy)) + strcmp(HIDE(copy), *block);
        free(copy);
    }
    fill(blocks[0], malloc_usable_size(blocks[0]));
}

/* The stacks of threads. */

__attribute__((naked)) static void on_thread(__attribute__((unused)) void *top, __attribute__((unused)) void (*entry)(void))
{
    __asm__("push {r4, lr}\n msr psp, r0\n mrs r4, control\n orr r2, r4, #2\n msr control, r2\n isb\n"
            "blx r1\n msr control, r4\n isb\n pop {r4, pc}");
}

static struct { volatile uint32_t handle, queue[15]; uint64_t stack[128]; } pool;

NOINLINE static double first_of(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    double first = va_arg(arguments, double);
    va_end(arguments);
    return first;
}

static void hungry_worker(void) { use_stack(HIDE(600)); sink++; }
static void queue_worker(void) { for (int i = 0; i < 15; i++) pool.queue[i] = pool.handle + i; hungry_worker(); }
static void printing_worker(void) { sink = first_of(HIDE(1), 2.5); }

/* As a secure service does: it borrows a higher stack for one call, and comes back to a frame that is still lent. */
__attribute__((naked)) static void call_on(__attribute__((unused)) void *top, __attribute__((unused)) void (*entry)(void))
{
    __asm__("push {r4, lr}\n mov r4, sp\n mov sp, r0\n blx r1\n mov sp, r4\n pop {r4, pc}");
}

static void borrowing_worker(void)
{
    int values[4] = {1, 2, 3, 4};
    view.values = values;
    call_on(make_block(1024) + 1024, hungry_worker);
    sink = sum_view(&view);
}

/* Half a context switch. The exception's frame takes 32 bytes, and this as many again. */
ASM_FUNCTION(SVC_Handler, "mrs r0, psp\n stmdb r0!, {r4-r11}\n bx lr")
ASM_FUNCTION(yielding_worker, "svc #0\n bx lr")

static void yield_with_room(int words)
{
    MSR(control, MRS(control) & ~4); /* no floating-point registers to stack */
    MSR(psplim, pool.stack);
    on_thread(pool.stack + words / 2, yielding_worker);
}

static void cramped_switch(void) { yield_with_room(12); }
static void roomy_switch(void) { yield_with_room(16); }
static void borrowed_stack(void) { on_thread(pool.stack + 128, borrowing_worker); }
static void small_heap_stack(void) { make_block(500); on_thread(make_block(512) + 512, hungry_worker); }
static void large_heap_stack(void) { char *stack = make_block(1024); on_thread(stack + 1024, hungry_worker); free(stack); fill(make_block(1024), 1024); }
static void pooled_stack(void) { MSR(psplim, pool.stack); on_thread(pool.stack + 128, queue_worker); }
static void misaligned_thread(void) { on_thread((char *)(pool.stack + 128) - 4, printing_worker); }
static void aligned_thread(void) { on_thread(pool.stack + 128, printing_worker); }

/* As FreeRTOS starts its first task: the main stack is emptied, and the argument comes from a frame that is made up. */
ASM_FUNCTION(PendSV_Handler, "mvn lr, #2\n bx lr")
static void reading_task(struct view *argument) { sink = sum_view(argument); exit(0); }
static void freeing_task(struct view *argument) { (void)argument; freed_twice(); sink++; }

NOINLINE static void start_task(void (*task)(struct view *), struct view *argument)
{
    volatile uint32_t *frame = (uint32_t *)(pool.stack + 124);
    frame[0] = (uint32_t)argument;
    frame[5] = (uint32_t)on_thread;
    frame[6] = (uint32_t)task & ~1u;
    frame[7] = 1 << 24;
    MSR(psp, frame);
    MSR(control, MRS(control) & ~4);
    __asm__ volatile("msr msp, %0\n str %1, [%2]\n dsb\n isb" : : "r"(__Vectors[0]), "r"(ICSR_PENDSVSET), "r"(&SCB_ICSR) : "memory");
}

static int task_values[4];
static void local_argument(void) { struct view argument = {.values = task_values}; start_task(reading_task, HIDE(&argument)); sink++; }
static void static_argument(void) { view.values = task_values; start_task(reading_task, &view); }
static void freed_twice_in_task(void) { start_task(freeing_task, 0); }

/* Variables. */

static struct { uint32_t state[60], output[60]; } filter;
/* Arrays in assembly so that their order is certain. */
__asm__(".section .bss.taps, \"aw\", %nobits\n .balign 8\n .space 8\n"
        ".type taps, %object\n .size taps, 240\n taps: .space 240\n"
        ".type results, %object\n .size results, 240\n results: .space 248\n slots_start:\n"
        ".type own_slots, %object\n .size own_slots, 40\n own_slots: .space 40\n"
        ".type more_slots, %object\n .size more_slots, 40\n more_slots: .space 40\n slots_end:\n .text");
extern uint32_t taps[], results[], own_slots[];

NOINLINE static void count_up(volatile uint32_t *words, int count) { for (int i = 0; i < count; i++) words[i] = i; }

static void long_memset(void) { memset(taps, 0, HIDE(244)); sink++; }
static void long_loop(void) { count_up(taps, HIDE(64)); }

static void neighbours_in_turn(void)
{
    for (int i = 0; i < HIDE(2); i++)
        count_up(HIDE(i ? results : taps), HIDE(60));
    for (int i = 0; i < HIDE(2); i++)
        memset(HIDE(i ? results : taps), 0, HIDE(240));
    count_up(filter.state, HIDE(120));
    /* Pools that are put together from several variables. */
    count_up(own_slots + 2, HIDE(16));
#pragma GCC unroll 1
    for (volatile uint32_t *record = HIDE(&taps[0]); record < results + 60; record += 16)
        *record = 1;
}

/* The data cache. */

static struct { volatile uint32_t received[7], frames; } shared __attribute__((section(".npu_arena"), aligned(32)));

static void count_frame(void) { SCB_CCR |= DATA_CACHE; SYNC(); shared.frames = 1; SYNC(); }
static void each_line(volatile uint32_t *operation) { for (uint32_t line = 0; line < 1024; line++) *operation = line << 30 | line >> 2 << 5; }

static void dropped_line(void) { count_frame(); DCIMVAC = (uint32_t)shared.received; sink = shared.frames; }
static void dropped_cache(void) { count_frame(); each_line(&DCISW); sink = shared.frames; }
static void cleaned_line(void) { count_frame(); DCCIMVAC = (uint32_t)shared.received; sink = shared.frames; }
static void cleaned_cache(void) { count_frame(); each_line(&DCCISW); sink = shared.frames; }
static void rewritten_line(void) { count_frame(); each_line(&DCISW); shared.frames = 2; sink += shared.frames; }

/* Vector tables. */

static void on_interrupt(void) { sink++; }

static void interrupt_through(uint32_t header_bytes)
{
    static void (*volatile image[256])(void) __attribute__((aligned(1024)));
    image[header_bytes / 4 + 16 + NPU_IRQ] = on_interrupt;
    SCB_VTOR = (uint32_t)image + header_bytes;
    (&NVIC_ISER0)[NPU_IRQ / 32] = 1 << NPU_IRQ % 32;
    NVIC_STIR = NPU_IRQ;
    SYNC();
}

static void loose_table(void) { interrupt_through(256); }
static void aligned_table(void) { interrupt_through(0); }

#define CASE(name) {#name, name}
static const struct { const char *name; void (*run)(void); } cases[] = {
    CASE(covered_frame), CASE(copied_pointer), CASE(returned_local), CASE(disguised_pointer), CASE(lent_in_time),
    CASE(painted_downwards), CASE(smashed_return), CASE(smashed_before_exit), CASE(full_label), CASE(null_read),
    CASE(null_write), CASE(moved_vectors), CASE(block_overrun), CASE(block_underrun), CASE(freed_block), CASE(freed_twice),
    CASE(moved_block), CASE(busy_heap), CASE(small_heap_stack), CASE(large_heap_stack), CASE(pooled_stack),
    CASE(misaligned_thread), CASE(aligned_thread), CASE(dropped_line), CASE(dropped_cache), CASE(cleaned_line),
    CASE(cleaned_cache), CASE(rewritten_line), CASE(loose_table), CASE(aligned_table), CASE(wipe_heap),
    CASE(used_after_wipe), CASE(lost_terminator), CASE(borrowed_stack), CASE(cramped_switch), CASE(roomy_switch),
    CASE(local_argument), CASE(static_argument), CASE(freed_twice_in_task), CASE(long_memset), CASE(long_loop),
    CASE(neighbours_in_turn),
};

int main(void)
{
    char headroom[64];
    fill(HIDE(&headroom[0]), sizeof headroom);
    for (unsigned i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(cases[i].name, CHOICE) == 0) {
            cases[i].run();
            return 0;
        }
    return 99;
}
