/* Compresses a log and a table of samples with Zstandard, at a level of each strategy, and expands them again. */
#include "bench.h"
#include "zstd.h"

enum { SIZE = 48 * 1024, LONGEST_LINE = 80 };

static char plain[SIZE], packed[ZSTD_COMPRESSBOUND(SIZE)], expanded[SIZE];

/* Lines of text in the first half, and slowly changing 16-bit samples in the second. */
static void make_input(void)
{
    static const char *const events[] = {"link up", "link down", "sample ready", "battery low", "door open", "retry"};
    size_t at = 0;
    for (unsigned now = 0; at < SIZE / 2; now += next_random() % 50) {
        unsigned value = next_random();
        at += (size_t)snprintf(plain + at, LONGEST_LINE, "[%8u] node %u: %s (%u)\n", now, value % 12,
                               events[(value >> 8) % 6], value >> 26);
    }
    for (int16_t level = 0; at + sizeof level <= SIZE; at += sizeof level) {
        level += (int16_t)(next_random() % 7) - 3;
        memcpy(plain + at, &level, sizeof level);
    }
}

int main(void)
{
    static const int levels[] = {1, 3, 5, 7, 11, 13};
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    ZSTD_DCtx *expander = ZSTD_createDCtx();
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    for (int round = 1; round <= ROUNDS; round++) {
        uint32_t sum = 0;
        make_input();
        for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
            ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, levels[i]);
            size_t size = ZSTD_compress2(compressor, packed, sizeof packed, plain, SIZE);
            if (ZSTD_isError(size)) return 1;
            if (ZSTD_decompressDCtx(expander, expanded, SIZE, packed, size) != SIZE) return 1;
            if (memcmp(plain, expanded, SIZE) != 0) return 1;
            sum = mix(sum, size);
        }
        finish(sum);
    }
    return 0;
}
