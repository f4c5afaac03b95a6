/* What the clients share. */
#pragma once

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : (printf("failed at line %d: %s: %m\n", __LINE__, #condition), exit(1)))
#define FAILS(error, call) MUST((call) == -1 && errno == (error))

struct data { char *bytes; size_t size; long offset; };

static inline struct data load(const char *path) {
    FILE *file = fopen(path, "rb");
    MUST(file && !fseek(file, 0, SEEK_END));
    struct data data = {malloc(ftell(file)), ftell(file), -1};
    rewind(file);
    MUST(fread(data.bytes, 1, data.size, file) == data.size && !fclose(file));
    return data;
}

/* Adds to out0.bin, which each run starts afresh. */
static inline void save_output(const void *bytes, size_t size) {
    static FILE *file;
    MUST(file || (file = fopen("out0.bin", "wb")));
    MUST(fwrite(bytes, 1, size, file) == size && !fflush(file));
}
