/* Prints the nanoseconds that a cache line takes from one busy thread to another. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

/* The first half is not timed, so that the threads have settled on their cores. */
enum { TURNS = 40000 };

static _Alignas(128) atomic_int turn;

static void take_turn(int number)
{
    while (turn != number) {}
    turn = number + 1;
}

static void *take_odd_turns(void *unused)
{
    for (int number = 1; number < TURNS; number += 2)
        take_turn(number);
    return unused;
}

int main(void)
{
    pthread_t other;
    struct timespec start = {0}, end;
    if (pthread_create(&other, NULL, take_odd_turns, NULL) != 0)
        return 1;
    for (int number = 0; number < TURNS; number += 2) {
        take_turn(number);
        if (number == TURNS / 2)
            clock_gettime(CLOCK_MONOTONIC, &start);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%.0f\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / (TURNS / 2));
    return pthread_join(other, NULL);
}
