/* The records of RTX 5, which every build lays out alike. */
struct thread {
    uint8_t id, state, unused[2];
    const char *name;
    struct thread *next, *previous, *delay_next, *delay_previous, *joiner;
    uint32_t delay;
    uint8_t priority, base_priority, exc_return, options;
    uint32_t flags[3], *stack, stack_size, *sp;
};
struct object {
    uint8_t id, unused[3];
    const char *name;
    struct thread *waiters, *owner;
};

struct {
    uint32_t kernel[5];
    struct thread *running, *chosen;
    uint32_t ready_head[2];
    struct thread *ready, *idle, *delayed, *waiting, *ended;
} osRtxInfo;
struct thread threads[THREADS];
struct object bus_lock = {.id = 0xF5}, log_lock = {.id = 0xF5}, samples = {.id = 0xF6};

static void publish(void)
{
    struct object *const objects[LOCKS] = {&bus_lock, &log_lock, &samples};
    void *last_waiter[LOCKS] = {&bus_lock, &log_lock, &samples};
    for (int lock = 0; lock < SAMPLES; lock++)
        objects[lock]->owner = holder[lock] == NONE ? 0 : &threads[holder[lock]];
    osRtxInfo.ready = osRtxInfo.waiting = 0;
    for (int index = 0; index < THREADS; index++) {
        struct thread *thread = &threads[index];
        int lock = awaited[index];
        *thread = (struct thread){.id = 0xF1, .state = 1, .name = names[index], .priority = index != IDLE, .delay = ~0u,
                                  .exc_return = 0xFD, .stack = stacks[index], .stack_size = sizeof stacks[index],
                                  .sp = saved[index] + 2};
        if (lock != NONE) {
            thread->state = lock == SAMPLES ? 0x63 : 0x53;
            thread->previous = last_waiter[lock];
            last_waiter[lock] = thread;
            thread->delay_next = osRtxInfo.waiting;
            osRtxInfo.waiting = thread;
        } else if (index != current) {
            thread->next = osRtxInfo.ready;
            osRtxInfo.ready = thread;
        }
    }
    osRtxInfo.idle = &threads[IDLE];
    osRtxInfo.running = &threads[current];
}
