/* The records of FreeRTOS. Members are added to the task's and the queue's, so that only DWARF finds the later ones. */
struct xLIST;
struct xLIST_ITEM {
    uint32_t xItemValue;
    struct xLIST_ITEM *pxNext, *pxPrevious;
    void *pvOwner;
    struct xLIST *pxContainer;
};
struct xLIST {
    uint32_t count;
    void *index;
    struct { uint32_t xItemValue; struct xLIST_ITEM *pxNext, *pxPrevious; } xListEnd;
};
struct tskTaskControlBlock {
    uint32_t *pxTopOfStack, added[3];
    struct xLIST_ITEM xStateListItem, xEventListItem;
    uint32_t uxPriority, *pxStack;
    char pcTaskName[12];
};
struct QueueDefinition {
    void *storage, *next_free;
    union { struct { void *xMutexHolder; uint32_t depth; } xSemaphore; } u;
    struct xLIST xTasksWaitingToSend, xTasksWaitingToReceive;
    uint32_t added[5], uxItemSize;
};

struct tskTaskControlBlock tasks[THREADS], *pxCurrentTCB, *xIdleTaskHandle;
struct xLIST pxReadyTasksLists[2], xSuspendedTaskList;
/* Queues come from a heap, and the program has only their handles. */
struct QueueDefinition pool[16], *bus_lock, *log_lock, *samples;

static void clear(struct xLIST *list)
{
    list->xListEnd.xItemValue = ~0u;
    list->xListEnd.pxNext = (void *)&list->xListEnd;
}

static void insert(struct xLIST *list, struct xLIST_ITEM *item, void *owner)
{
    *item = (struct xLIST_ITEM){.pxNext = list->xListEnd.pxNext, .pvOwner = owner, .pxContainer = list};
    list->xListEnd.pxNext = item;
}

static void publish(void)
{
    struct QueueDefinition *queues = pool + 1;
    bus_lock = &queues[BUS], log_lock = &queues[LOG], samples = samples ? samples : &queues[SAMPLES];
    samples->storage = samples;
    clear(&pxReadyTasksLists[0]), clear(&pxReadyTasksLists[1]), clear(&xSuspendedTaskList);
    for (int lock = 0; lock < LOCKS; lock++) {
        clear(&queues[lock].xTasksWaitingToSend), clear(&queues[lock].xTasksWaitingToReceive);
        queues[lock].u.xSemaphore.xMutexHolder = lock != SAMPLES && holder[lock] != NONE ? &tasks[holder[lock]] : 0;
    }
    for (int thread = 0; thread < THREADS; thread++) {
        struct tskTaskControlBlock *task = &tasks[thread];
        int lock = awaited[thread];
        task->pxTopOfStack = saved[thread];
        task->pxStack = stacks[thread];
        task->uxPriority = thread != IDLE;
        memcpy(task->pcTaskName, names[thread], strlen(names[thread]));
        insert(lock == NONE ? &pxReadyTasksLists[task->uxPriority] : &xSuspendedTaskList, &task->xStateListItem, task);
        task->xEventListItem.pxContainer = 0;
        if (lock != NONE)
            insert(&queues[lock].xTasksWaitingToReceive, &task->xEventListItem, task);
    }
    xIdleTaskHandle = &tasks[IDLE];
    pxCurrentTCB = &tasks[current];
}
