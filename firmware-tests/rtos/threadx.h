/* The records of ThreadX. The thread's lacks many members, so that only DWARF finds the later ones. */
struct TX_THREAD_STRUCT {
    uint32_t id, runs, *sp, *stack_start;
    char *stack_end;
    const char *tx_thread_name;
    uint32_t tx_thread_priority, tx_thread_state;
    struct { void *tx_timer_internal_list_head; } tx_thread_timer;
    void *tx_thread_entry, *tx_thread_suspend_control_block;
    struct TX_THREAD_STRUCT *tx_thread_created_next;
};
struct object {
    uint32_t id;
    const char *name;
    uint32_t count;
    struct TX_THREAD_STRUCT *owner;
};

struct TX_THREAD_STRUCT threads[THREADS], *_tx_thread_current_ptr, *_tx_thread_created_ptr;
struct object bus_lock = {.id = 0x4D555445}, log_lock = {.id = 0x4D555445}, samples = {.id = 0x53454D41};

static void publish(void)
{
    struct object *const objects[LOCKS] = {&bus_lock, &log_lock, &samples};
    for (int lock = 0; lock < SAMPLES; lock++)
        objects[lock]->owner = holder[lock] == NONE ? 0 : &threads[holder[lock]];
    for (int index = 0; index < THREADS; index++) {
        int lock = awaited[index];
        threads[index] = (struct TX_THREAD_STRUCT){
            .id = 0x54485244, .sp = saved[index] + 1, .stack_start = stacks[index],
            .stack_end = (char *)stacks[index] + sizeof stacks[index] - 1, .tx_thread_name = names[index],
            .tx_thread_priority = index == IDLE, .tx_thread_state = lock == NONE ? 0 : lock == SAMPLES ? 6 : 13,
            .tx_thread_suspend_control_block = lock == NONE ? 0 : objects[lock],
            .tx_thread_created_next = &threads[(index + 1) % THREADS]};
    }
    _tx_thread_created_ptr = threads;
    _tx_thread_current_ptr = &threads[current];
}
