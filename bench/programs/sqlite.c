/* Runs workload.sql on a database in memory, and prints a digest of the rows that each round gives. */
#include <stdlib.h>

#include "bench.h"
#include "embed.h"
#include "sqlite3.h"

EMBED(workload, "workload.sql");

static int no_entropy(sqlite3_vfs *vfs, int count, char *bytes)
{
    (void)vfs;
    memset(bytes, 0, (size_t)count);
    return count;
}

/* A database in memory opens no file, but SQLite wants a file system all the same. */
int sqlite3_os_init(void)
{
    static sqlite3_vfs none = {.iVersion = 1, .mxPathname = 64, .zName = "none", .xRandomness = no_entropy};
    return sqlite3_vfs_register(&none, 1);
}

/* pick(N) in SQL: a repeatable random number below N. */
static void pick(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    sqlite3_result_int64(context, next_random() % (uint32_t)sqlite3_value_int(arguments[0]));
}

static int absorb_row(void *digest, int columns, char **values, char **names)
{
    (void)names;
    uint32_t *sum = digest;
    for (int column = 0; column < columns; column++)
        for (const char *text = values[column]; text && *text; text++)
            *sum = mix(*sum, (uint8_t)*text);
    return 0;
}

int main(void)
{
    sqlite3 *database;
    if (sqlite3_open(":memory:", &database) != SQLITE_OK) return 1;
    sqlite3_create_function(database, "pick", 1, SQLITE_UTF8, NULL, pick, NULL, NULL);
    for (int round = 1; round <= ROUNDS; round++) {
        uint32_t sum = 0;
        if (sqlite3_exec(database, workload, absorb_row, &sum, NULL) != SQLITE_OK) {
            puts(sqlite3_errmsg(database));
            return 1;
        }
        finish(sum);
    }
    return sqlite3_close(database);
}
