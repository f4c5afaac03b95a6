/* The records of Zephyr with neither thread names nor a list of threads, which is its default. */
struct ring { struct ring *head, *tail; };
struct k_thread {
    struct { struct ring node, *pended_on; uint8_t thread_state; int8_t prio; } base;
    struct { uint32_t v1, others[7], *psp; } callee_saved;
    struct ring join_queue;
    struct { uint32_t *start, size; } stack_info;
};
struct k_mutex { struct ring wait_q; struct k_thread *owner; };
struct k_sem { struct ring wait_q; uint32_t count; };

struct z_kernel { struct { uint32_t nested; struct k_thread *current, *idle_thread; } cpus[1]; } _kernel;
struct k_thread _k_thread_obj_sensor, logger, monitor, z_idle_threads[1];
struct k_mutex bus_lock, log_lock;
struct k_sem samples;

static void publish(void)
{
    struct k_thread *const threads[THREADS] = {&_k_thread_obj_sensor, &logger, &monitor, z_idle_threads};
    struct ring *const queues[LOCKS] = {&bus_lock.wait_q, &log_lock.wait_q, &samples.wait_q};
    bus_lock.owner = holder[BUS] == NONE ? 0 : threads[holder[BUS]];
    log_lock.owner = holder[LOG] == NONE ? 0 : threads[holder[LOG]];
    for (int index = 0; index < THREADS; index++) {
        struct k_thread *thread = threads[index];
        int lock = awaited[index];
        thread->base.pended_on = lock == NONE ? 0 : queues[lock];
        thread->base.thread_state = lock == NONE ? 0 : 2;
        thread->base.prio = index == IDLE;
        memcpy(&thread->callee_saved, saved[index] + 2, 32);
        thread->callee_saved.psp = saved[index] + 10;
        thread->join_queue.head = &thread->join_queue;
        thread->stack_info.start = stacks[index];
        thread->stack_info.size = sizeof stacks[index];
    }
    _kernel.cpus[0].idle_thread = z_idle_threads;
    _kernel.cpus[0].current = threads[current];
}
