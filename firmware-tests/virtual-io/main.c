/* Scenarios for VSI, VIO, the network and a Python peripheral, on Corstone-300. */
#include <stdlib.h>

#include "board.h"
#include "scenario.h"

#define VSI(instance, offset) REG(0x4FF00000u + 0x10000u * (instance) + (offset))
#define USER(instance, index) VSI(instance, 0x300 + 4 * (index))
#define VIO(offset) REG(0x4FEF0000u + (offset))
#define ETHERNET(offset) (*(volatile uint16_t *)(0x41400000u + (offset)))
#define CHECKSUM(offset) REG(0x44000000u + (offset))
#define VTOR 0xE000ED08u
#define NVIC_ISER 0xE000E100u
#define VSI0_IRQ 224

enum { IRQ_ENABLE = 0x000, IRQ_CLEAR = 0x008, IRQ_STATUS = 0x00C };
enum { TIMER_CONTROL = 0x100, TIMER_INTERVAL = 0x104, TIMER_COUNT = 0x108 };
enum { DMA_CONTROL = 0x200, DMA_ADDRESS = 0x204, DMA_BLOCK_SIZE = 0x208, DMA_BLOCKS = 0x20C, DMA_BLOCK_INDEX = 0x210 };
enum { RUN = 1, PERIODIC = 2, WITH_IRQ = 4, WITH_DMA = 8 };
enum { TO_MEMORY = 1, FROM_MEMORY = 3 };

static volatile unsigned interrupts;
static char blocks[3][6];

static void on_vsi0(void)
{
    VSI(0, IRQ_CLEAR) = 1;
    interrupts++;
}

/* The start-up code's table ends before this interrupt. */
static void attach_vsi0(void)
{
    static void (*volatile table[256])(void) __attribute__((aligned(1024)));
    table[16 + VSI0_IRQ] = on_vsi0;
    REG(VTOR) = (uint32_t)table;
    REG(NVIC_ISER + VSI0_IRQ / 32 * 4) = 1u << VSI0_IRQ % 32;
    VSI(0, IRQ_ENABLE) = 1;
}

static void wait_for_interrupts(unsigned count)
{
    while (interrupts < count) {}
    __asm__ volatile("" ::: "memory");
}

static void set_ring(int instance, void *ring, uint32_t block_size, uint32_t count, uint32_t direction)
{
    VSI(instance, DMA_CONTROL) = 0;
    VSI(instance, DMA_ADDRESS) = (uint32_t)ring;
    VSI(instance, DMA_BLOCK_SIZE) = block_size;
    VSI(instance, DMA_BLOCKS) = count;
    VSI(instance, DMA_CONTROL) = direction;
}

static void move_now(int instance, void *block, uint32_t size, uint32_t direction)
{
    set_ring(instance, block, size, 1, direction);
    VSI(instance, TIMER_INTERVAL) = 0;
    VSI(instance, TIMER_CONTROL) = RUN | WITH_DMA;
    while (VSI(instance, TIMER_CONTROL) & RUN) {}
    __asm__ volatile("" ::: "memory");
}

static void show_blocks(void)
{
    for (unsigned i = 0; i < sizeof blocks; i++) {
        char byte = ((char *)blocks)[i];
        printf("%c%s", byte ? byte : '.', i % 6 == 5 ? " " : "");
    }
}

static int one_shot(void)
{
    attach_vsi0();
    set_ring(0, blocks, 5, 1, TO_MEMORY);
    VSI(0, TIMER_CONTROL) = RUN | WITH_DMA | WITH_IRQ;
    wait_for_interrupts(1);
    show_blocks();
    printf("control %lx count %lu\n", VSI(0, TIMER_CONTROL), VSI(0, TIMER_COUNT));
    return 0;
}

/* Four interrupts' worth of blocks go into a ring of three. */
static int ring(void)
{
    attach_vsi0();
    set_ring(0, blocks, 6, 3, TO_MEMORY);
    VSI(0, TIMER_INTERVAL) = 5000;
    VSI(0, TIMER_CONTROL) = RUN | PERIODIC | WITH_DMA | WITH_IRQ;
    wait_for_interrupts(4);
    show_blocks();
    printf("count %lu index %lu\n", VSI(0, TIMER_COUNT), VSI(0, DMA_BLOCK_INDEX));
    return 0;
}

static int audio(void)
{
    VSI(1, TIMER_CONTROL) = 0;
    USER(1, 0) = 0;
    USER(0, 1) = 1;
    USER(0, 2) = 16;
    USER(0, 3) = 16000;
    USER(0, 0) = 1;
    return ring();
}

static int vstream_audio(void)
{
    USER(0, 4) = 1;
    USER(0, 6) = 16;
    USER(0, 5) = 16000;
    USER(0, 0) = 5;
    for (int i = 0; i < 3; i++) {
        printf("%lx ", USER(0, 1));
        move_now(0, blocks[i], 6, TO_MEMORY);
    }
    show_blocks();
    printf("%lx\n", USER(0, 1));
    return 0;
}

static int two_instances(void)
{
    move_now(7, "seven", 5, FROM_MEMORY);
    USER(0, 63) = 0xFFFFFFF0;
    printf("%ld %ld\n", USER(0, 63), USER(7, 63));
    return 0;
}

static int user_register(void)
{
    printf("register %lu\n", USER(0, 1));
    return 0;
}

static int poll_for_ever(void)
{
    while (USER(0, 1) == 0) {}
    return 0;
}

static int bad_block(void)
{
    move_now(2, (void *)0x3007FFFE, 6, FROM_MEMORY);
    return 0;
}

static int leds_and_buttons(void)
{
    VIO(0x00) = 1;
    VIO(0x04) = 3;
    VIO(0x08) = 6;
    VIO(0x18) = -5;
    printf("buttons %lx value %ld\n", VIO(0x0C), VIO(0x18));
    return 0;
}

static void on_checksum(void)
{
    CHECKSUM(0x0C) = 1;
    interrupts++;
}

static int checksum(void)
{
    irq_attach(100, on_checksum);
    CHECKSUM(0x00) = (uint32_t)"123456789";
    CHECKSUM(0x04) = 9;
    CHECKSUM(0x08) = 1;
    wait_for_interrupts(1);
    printf("crc %08lx\n", CHECKSUM(0x10));
    return 0;
}

/* A second's work, awaited by polling. */
static int checksum_polled(void)
{
    CHECKSUM(0x00) = 0x70000000;
    CHECKSUM(0x04) = 1000000;
    CHECKSUM(0x08) = 1;
    while (!CHECKSUM(0x0C)) {}
    return 0;
}

static int fill_blocks(void)
{
    CHECKSUM(0x00) = (uint32_t)blocks;
    __asm__ volatile("" ::: "memory");
    show_blocks();
    printf("%x\n", *(volatile uint8_t *)0x44000041);
    return 0;
}

/* Of a UDP server on loopback. */
volatile uint32_t echo_port = 1;

static int32_t socket_call(int function, uint32_t *block)
{
    __asm__ volatile("" ::: "memory");
    REG(0x4FEE0000u + 4 * function) = (uint32_t)block;
    __asm__ volatile("" ::: "memory");
    return (int32_t)block[0];
}

static int echo(void)
{
    enum { CREATE = 1, RECEIVE = 6, SEND_TO = 9, AGAIN = -6 };
    static const uint8_t loopback[] = {127, 0, 0, 1};
    int32_t socket = socket_call(CREATE, (uint32_t[]){0x5A5A5A5A, 1, 2, 2});
    printf("socket %ld\n", socket);
    socket_call(SEND_TO, (uint32_t[]){0, socket, (uint32_t)"ping", 4, (uint32_t)loopback, 4, echo_port});
    while (socket_call(RECEIVE, (uint32_t[]){0, socket, (uint32_t)blocks, 5}) == AGAIN) {}
    printf("echo %s\n", blocks[0]);
    return 0;
}

static int ethernet(void)
{
    ETHERNET(0xE) = 1;
    printf("bank %x address %x\n", ETHERNET(0xE), ETHERNET(0x4));
    return 0;
}

int main(void)
{
    static const struct scenario scenarios[] = {
        {"one_shot", one_shot}, {"ring", ring}, {"audio", audio}, {"vstream_audio", vstream_audio},
        {"two_instances", two_instances}, {"user_register", user_register}, {"poll_for_ever", poll_for_ever},
        {"bad_block", bad_block}, {"leds_and_buttons", leds_and_buttons}, {"checksum", checksum},
        {"checksum_polled", checksum_polled}, {"fill_blocks", fill_blocks}, {"echo", echo}, {"ethernet", ethernet}, {0},
    };
    return run_scenario(scenarios);
}
