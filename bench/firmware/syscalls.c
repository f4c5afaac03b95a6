/* An RTOS's system calls, in the mix of Zephyr's stress test of them. Unprivileged threads call the kernel through SVC.
 * It serves each call in Thread mode, privileged, on a stack of its own, and checks every pointer with TT. PendSV
 * switches threads and reprograms the MPU, when one yields or SysTick ends its time slice. */
#include <stdbool.h>
#include <stdlib.h>

#include "bench.h"
#include "core.h"

enum { THREADS = 4, TURNS = 12000, TURNS_BETWEEN_YIELDS = 8, TIME_SLICE = 25000 };
enum { TEXT_SIZE = 32, STACK_WORDS = 256, REFUSED = -1 };
enum { PENDSV = 14, SYSTICK = 15, KERNEL_PRIORITY = 0xE0 };
enum { CODE_REGION, FIRST_THREAD_REGION, REGIONS = 8 };
enum { FRAME_LR = 5, FRAME_PC, FRAME_XPSR, BASIC_FRAME, EXTENDED_FRAME = 26 };

#define CONTROL_NPRIV 1u
#define EXC_RETURN_FTYPE (1u << 4)
#define EXC_RETURN_THREAD_PSP 0xFFFFFFFDu
#define XPSR_PADDED (1u << 9)
#define XPSR_THUMB (1u << 24)
#define TT_READ (1u << 18)
#define TT_READ_WRITE (1u << 19)
#define MPU_ENABLE_WITH_DEFAULT_MAP 5u

struct thread {
    uint32_t user_stack[STACK_WORDS], kernel_stack[STACK_WORDS];
    uint32_t *saved_sp, saved_limit, saved_privilege;
    char scratch[TEXT_SIZE];
} __attribute__((aligned(32)));

static struct thread threads[THREADS], *current = threads;
static struct __attribute__((aligned(32))) { char text[TEXT_SIZE]; } shared = {"what the threads share"};
static const char password[TEXT_SIZE] = "what the kernel expects";

static inline uint32_t lock(void)
{
    uint32_t key = MRS(basepri);
    MSR(basepri_max, KERNEL_PRIORITY);
    return key;
}

static inline void unlock(uint32_t key) { MSR(basepri, key); }

/* The calls. */

static inline uint32_t user_rights(const char *address)
{
    uint32_t rights;
    __asm__ volatile("ttt %0, %1" : "=r"(rights) : "r"(address));
    return rights;
}

NOINLINE static bool user_may(uint32_t access, const void *start, size_t size)
{
    uint32_t first = user_rights(start), last = user_rights((const char *)start + size - 1);
    return first == last && (first & access);
}

NOINLINE static int copy_to_user(void *to, const void *from, size_t size)
{
    if (!user_may(TT_READ_WRITE, to, size)) return REFUSED;
    memcpy(to, from, size);
    return 0;
}

/* With the final zero. */
NOINLINE static int user_text_size(const char *text)
{
    int size = (int)strnlen(text, TEXT_SIZE - 1) + 1;
    return user_may(TT_READ, text, (size_t)size) ? size : REFUSED;
}

static int measure_text(uint32_t text, uint32_t result)
{
    int size = user_text_size((const char *)text);
    return copy_to_user((void *)result, &size, sizeof size);
}

static int compare_in(char *buffer, const char *text)
{
    int size = user_text_size(text);
    if (size == REFUSED) return REFUSED;
    memcpy(buffer, text, (size_t)size);
    return strcmp(buffer, password) == 0;
}

static int compare_text(uint32_t text, uint32_t unused)
{
    (void)unused;
    return compare_in(current->scratch, (const char *)text);
}

static int compare_text_on_heap(uint32_t text, uint32_t size)
{
    uint32_t key = lock();
    char *buffer = malloc(TEXT_SIZE + size);
    unlock(key);
    int result = compare_in(buffer, (const char *)text);
    key = lock();
    free(buffer);
    unlock(key);
    return result;
}

static int fetch_text(uint32_t buffer, uint32_t size) { return copy_to_user((void *)buffer, shared.text, size); }

static int multiply(uint32_t factor, uint32_t result)
{
    uint64_t product = (uint64_t)factor * 0x9E3779B9u;
    return copy_to_user((void *)result, &product, sizeof product);
}

static int yield(uint32_t unused, uint32_t also_unused)
{
    (void)unused, (void)also_unused;
    uint32_t key = lock();
    SCB_ICSR = ICSR_PENDSVSET;
    unlock(key);
    return 0;
}

static int report(uint32_t sum, uint32_t unused)
{
    static uint32_t total, reports;
    (void)unused;
    uint32_t key = lock();
    total += sum;
    if (++reports == THREADS) exit(finish(total));
    unlock(key);
    return 0;
}

enum call { MEASURE_TEXT, COMPARE_TEXT, COMPARE_TEXT_ON_HEAP, FETCH_TEXT, MULTIPLY, YIELD, REPORT, CALLS };

__attribute__((used)) int dispatch(uint32_t first, uint32_t second, enum call number)
{
    static int (*const calls[CALLS])(uint32_t, uint32_t) = {
        measure_text, compare_text, compare_text_on_heap, fetch_text, multiply, yield, report,
    };
    return number < CALLS ? calls[number](first, second) : REFUSED;
}

/* Into the kernel and out again. */

struct way_back { uint32_t limit, sp, pc, lr; };

/* Starts with a way_back on the kernel's stack. 0xE0 is KERNEL_PRIORITY. */
ASM_FUNCTION(serve_call,
             "bl dispatch\n"
             "movs r1, #0xE0\n mrs r2, basepri\n msr basepri_max, r1\n isb\n"
             "ldm sp, {r1, r3, r12, lr}\n msr psplim, r1\n msr psp, r3\n"
             "msr basepri, r2\n isb\n"
             "mrs r1, control\n orr r1, #1\n dsb\n msr control, r1\n isb\n"
             "movs r1, #0\n movs r2, #0\n movs r3, #0\n bx r12")

/* Moves the caller's frame to its kernel stack, so that the SVC returns to serve_call, privileged. */
__attribute__((used)) void enter_kernel(uint32_t *frame, uint32_t exc_return)
{
    const uint8_t *next_instruction = (const uint8_t *)frame[FRAME_PC];
    if (next_instruction[-2] != 1) exit(1);
    size_t words = BASIC_FRAME;
    if (!(exc_return & EXC_RETURN_FTYPE)) {
        words = EXTENDED_FRAME;
        ASM("vmov.f32 s0, s0"); /* Completes the lazy stacking. */
    }
    struct way_back *back = (struct way_back *)(current->kernel_stack + STACK_WORDS) - 1;
    back->limit = (uint32_t)current->user_stack;
    back->sp = (uint32_t)(frame + words + (frame[FRAME_XPSR] & XPSR_PADDED ? 1 : 0));
    back->pc = frame[FRAME_PC] | 1;
    back->lr = frame[FRAME_LR];

    uint32_t *moved = (uint32_t *)back - words;
    memcpy(moved, frame, words * sizeof *frame);
    moved[FRAME_PC] = (uint32_t)serve_call & ~1u;
    moved[FRAME_XPSR] &= ~XPSR_PADDED;
    MSR(psplim, current->kernel_stack);
    MSR(psp, moved);
    MSR(control, MRS(control) & ~CONTROL_NPRIV);
}

ASM_FUNCTION(SVC_Handler, "tst lr, #4\n ite eq\n mrseq r0, msp\n mrsne r0, psp\n mov r1, lr\n b enter_kernel")

/* Switching threads. */

static void protect_for(const struct thread *thread)
{
    for (unsigned region = FIRST_THREAD_REGION; region < REGIONS; region++) {
        MPU_RNR = region;
        MPU_RLAR = 0;
    }
    mpu_region(FIRST_THREAD_REGION, &shared, sizeof shared, MPU_ANY_PRIVILEGE | MPU_EXECUTE_NEVER);
    mpu_region(FIRST_THREAD_REGION + 1, thread->user_stack, sizeof thread->user_stack,
               MPU_ANY_PRIVILEGE | MPU_EXECUTE_NEVER);
    SYNC();
}

__attribute__((used)) uint32_t *next_thread(uint32_t *sp)
{
    uint32_t key = lock();
    current->saved_sp = sp;
    current->saved_limit = MRS(psplim);
    current->saved_privilege = MRS(control) & CONTROL_NPRIV;
    current = current == &threads[THREADS - 1] ? threads : current + 1;
    protect_for(current);
    MSR(psplim, current->saved_limit);
    MSR(control, (MRS(control) & ~CONTROL_NPRIV) | current->saved_privilege);
    unlock(key);
    return current->saved_sp;
}

ASM_FUNCTION(PendSV_Handler,
             "mrs r0, psp\n tst lr, #16\n it eq\n vstmdbeq r0!, {s16-s31}\n stmdb r0!, {r4-r11, lr}\n"
             "bl next_thread\n"
             "ldmia r0!, {r4-r11, lr}\n tst lr, #16\n it eq\n vldmiaeq r0!, {s16-s31}\n msr psp, r0\n bx lr")

void SysTick_Handler(void) { SCB_ICSR = ICSR_PENDSVSET; }

/* The threads. */

NOINLINE static uint32_t system_call(enum call number, uint32_t first, uint32_t second)
{
    /* Like Zephyr's stubs, it asks first whether it runs in a user thread. */
    if (MRS(ipsr) != 0 || !(MRS(control) & CONTROL_NPRIV)) return (uint32_t)dispatch(first, second, number);
    register uint32_t r0 __asm__("r0") = first, r1 __asm__("r1") = second, r2 __asm__("r2") = number;
    __asm__ volatile("svc 1" : "+r"(r0), "+r"(r1), "+r"(r2) : : "r3", "r12", "cc", "memory");
    return r0;
}

static void user_thread(uint32_t sum)
{
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        uint32_t size;
        uint64_t product;
        char text[TEXT_SIZE];
        sum = mix(sum, system_call(MEASURE_TEXT, (uint32_t)shared.text, (uint32_t)&size));
        sum = mix(sum, size - strlen(shared.text));
        sum = mix(sum, system_call(COMPARE_TEXT_ON_HEAP, (uint32_t)password, turn % 64));
        sum = mix(sum, system_call(COMPARE_TEXT, (uint32_t)password, 0));
        sum = mix(sum, system_call(FETCH_TEXT, (uint32_t)text, sizeof text));
        sum = mix(sum, strcmp(text, shared.text) == 0);
        sum = mix(sum, system_call(MULTIPLY, turn, (uint32_t)&product));
        sum = mix(sum, (uint32_t)(product >> 20));
        if (turn % TURNS_BETWEEN_YIELDS == 0) {
            /* The kernel must refuse to write to its own memory. */
            sum = mix(sum, system_call(FETCH_TEXT, (uint32_t)threads[0].scratch, TEXT_SIZE));
            system_call(YIELD, 0, 0);
        }
    }
    system_call(REPORT, sum, 0);
    for (;;) system_call(YIELD, 0, 0);
}

/* Goes on as the first thread, unprivileged. Handlers keep the main stack. */
__attribute__((naked)) static void become_thread(__attribute__((unused)) uint32_t *top,
                                                 __attribute__((unused)) void (*entry)(uint32_t))
{
    __asm__("msr psp, r0\n movs r0, #2\n msr control, r0\n isb\n cpsie i\n"
            "movs r0, #3\n msr control, r0\n isb\n movs r0, #0\n bx r1");
}

int main(void)
{
    enum { PUSHED_BY_PENDSV = 9 };
    for (uint32_t index = 1; index < THREADS; index++) {
        struct thread *thread = &threads[index];
        uint32_t *frame = thread->user_stack + STACK_WORDS - BASIC_FRAME;
        frame[0] = index;
        frame[FRAME_PC] = (uint32_t)user_thread & ~1u;
        frame[FRAME_XPSR] = XPSR_THUMB;
        frame[-1] = EXC_RETURN_THREAD_PSP;
        thread->saved_sp = frame - PUSHED_BY_PENDSV;
        thread->saved_limit = (uint32_t)thread->user_stack;
        thread->saved_privilege = CONTROL_NPRIV;
    }
    MPU_MAIR0 = 0xFF;
    mpu_region(CODE_REGION, (void *)0x10000000, 512 * 1024, MPU_ANY_PRIVILEGE | MPU_READ_ONLY);
    protect_for(current);
    MPU_CTRL = MPU_ENABLE_WITH_DEFAULT_MAP;

    ASM("cpsid i");
    SCB_SHPR(PENDSV) = SCB_SHPR(SYSTICK) = KERNEL_PRIORITY;
    start_systick(TIME_SLICE, SYST_INTERRUPT);
    MSR(psplim, current->user_stack);
    become_thread(current->user_stack + STACK_WORDS, user_thread);
}
