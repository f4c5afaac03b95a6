/* A driver for the NPU whose product number is PRODUCT. As Arm's runners do, the program ends well without one. */
#include <stdio.h>

#include "board.h"

struct registers { uint32_t before[3], reset, between[6], macs : 28, product : 4; };
struct device { volatile struct registers *registers; };

__attribute__((noipa)) int ethosu_dev_init(struct device *device)
{
    if (device->registers->product != PRODUCT) {
        printf("refused\n");
        return 0;
    }
    device->registers->reset = 1;
    return 1;
}

int main(void)
{
    ethosu_dev_init(&(struct device){(void *)NPU});
    return 0;
}
