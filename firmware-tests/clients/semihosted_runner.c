/* Has the command line and the files of ExecuTorch's semihosting runner, for a model with one input and one output of
 * SIZE bytes. Its "model" adds each input to the sum of those before. With SERVER it takes --server_mode. */
#include <stdio.h>
#include <string.h>

#include "board.h"

enum { SYS_OPEN = 1, SYS_CLOSE = 2, SYS_WRITE = 5, SYS_READ = 6, SYS_GET_CMDLINE = 0x15 };
enum { READING = 1, WRITING = 5 };

static int open_file(const char *name, int mode)
{
    int length = 0;
    while (name[length])
        length++;
    return semihost(SYS_OPEN, (uintptr_t[]){(uintptr_t)name, mode, length});
}

/* Returns whether all of it was moved. */
static int move(const char *name, int mode, void *bytes, int length)
{
    int file = open_file(name, mode);
    int left = semihost(mode == READING ? SYS_READ : SYS_WRITE, (uintptr_t[]){file, (uintptr_t)bytes, length});
    semihost(SYS_CLOSE, &file);
    return left == 0;
}

#ifdef SERVER
__attribute__((noipa)) char *fgets(char *line, int size, FILE *stream)
{
    (void)stream;
    int file = open_file(":tt", READING);
    int left = semihost(SYS_READ, (uintptr_t[]){file, (uintptr_t)line, size});
    semihost(SYS_CLOSE, &file);
    return left < size ? line : 0;
}
#endif

static const char *option(char *line, const char *name)
{
    for (char *word = line; *word;) {
        char *next = word;
        while (*next++) {}
        if (!strcmp(word, name))
            return next;
        word = next;
    }
    return 0;
}

static int infer(char *line)
{
    static unsigned char input[SIZE], sum[SIZE];
    if (!move(option(line, "-i"), READING, input, SIZE))
        return 0;
    if (input[0] == 0xEE) {
        printf("F [executorch] cannot take this input\n");
        return 0;
    }
    for (int i = 0; i < SIZE; i++)
        sum[i] += input[i];
    printf("writing %s-%d.bin\n", option(line, "-o"), 0);
    printf("one line\nanother line\n");
    return move("out-0.bin", WRITING, sum, SIZE);
}

int main(void)
{
    static char line[256], header[8];
    semihost(SYS_GET_CMDLINE, (uintptr_t[]){(uintptr_t)line, sizeof line - 1});
    for (unsigned i = 0; i < sizeof line; i++)
        line[i] = line[i] == ' ' ? 0 : line[i];
    if (!move(option(line, "-m"), READING, header, sizeof header) || memcmp(header + 4, "ET", 2))
        return 1;
#ifdef SERVER
    if (option(line, "--server_mode")) {
        char request[16];
        while (fgets(request, sizeof request, 0)) {
            if (!infer(line))
                return 1;
            printf("SERVER_INFERENCE_DONE\n");
        }
        return 0;
    }
#endif
    return !infer(line);
}
