/* Uses its kernel as ordinary programs do. `client NAME [ARGUMENT]` runs one of the scenarios at the end.
 *
 * Those that end well hold on Linux itself too, which is what the tests compare. */
#include "common.h"

#include <dirent.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>

enum { PAGE = 4096, THREADS = 4, ROUNDS = 20000 };

static const char *argument;
static void *volatile bad_pointer = (void *)16;

static void use_files(void) {
    char text[32] = "";
    struct stat status;
    MUST(!mkdir("made", 0777) && !chdir("made"));
    FAILS(EEXIST, mkdir(".", 0777));
    MUST(!mkdir("private", 0700) && !stat("private", &status) && (status.st_mode & 0777) == 0700 && !rmdir("private"));
    int file = open("b", O_RDWR | O_CREAT | O_EXCL, 0666);
    FAILS(EEXIST, open("b", O_RDWR | O_CREAT | O_EXCL, 0666));
    MUST(writev(file, (struct iovec[]){{"one ", 4}, {"two", 3}}, 2) == 7 && pwrite(file, "O", 1, 0) == 1);
    MUST(write(open("b", O_WRONLY | O_APPEND), "!", 1) == 1 && lseek(dup(file), 0, SEEK_SET) == 0);
    MUST(read(file, text, sizeof text) == 8 && !fstat(file, &status) && S_ISREG(status.st_mode));
    printf("%s %ld %.3s\n", text, (long)status.st_size, (char *)mmap(NULL, 8, PROT_READ, MAP_PRIVATE, file, 0));
    FAILS(EFAULT, pread(file, bad_pointer, 1, 0));
    FAILS(EFAULT, open(bad_pointer, O_RDONLY));
    FAILS(EFAULT, syscall(SYS_fstat, file, bad_pointer));
    FAILS(EBADF, write(open("b", O_RDONLY), "x", 1));
    FAILS(ENOTDIR, open("b/c", O_RDONLY));
    FAILS(EISDIR, open(".", O_WRONLY));
    FAILS(ENOENT, stat("absent", &status));
    MUST(!ftruncate(file, 3) && !rename("b", "c") && !close(creat("a", 0666)));
    struct dirent **entries;
    for (int count = scandir(".", &entries, NULL, alphasort), i = 0; i < count; i++) puts(entries[i]->d_name);
    FAILS(ENOTEMPTY, rmdir("../made"));
    MUST(!unlink("a") && !unlink("c") && !chdir("..") && !rmdir("made"));
    MUST(fgets(text, sizeof text, stdin) && getchar() == EOF);
    puts(text);
}

static sigjmp_buf escape;
static void *volatile fault_address;

static void on_fault(int number, siginfo_t *information, void *context) {
    fault_address = information->si_addr;
    siglongjmp(escape, 1);
}

static void use_memory(void) {
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 7, 3 * PAGE);
    MUST(!madvise(pages, PAGE, MADV_DONTNEED) && !mprotect(pages + PAGE, PAGE, PROT_READ));
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    if (!sigsetjmp(escape, 1)) ((volatile char *)pages)[PAGE] = 1;
    printf("%d %d fault in page %ld\n", pages[0], pages[PAGE], ((char *)fault_address - pages) / PAGE);
    MUST(!munmap(pages, PAGE));
    FAILS(ENOMEM, mprotect(pages, PAGE, PROT_READ));
    MUST(mmap(NULL, -PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED && errno == ENOMEM);
    size_t size = 1 << 18, sum = 0;
    unsigned char *grown = NULL;
    for (; size < 200 << 20; size *= 3) MUST(grown = realloc(grown, size)), memset(grown + size / 2, size % 251, 1 << 16);
    for (size_t at = 0; at < size / 3; at += PAGE) sum += grown[at];
    printf("sum %zu\n", sum);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static atomic_int is_released;
static atomic_uint order;
static long total;
static __thread long own;

static void *count(void *number) {
    pthread_barrier_wait(&barrier);
    /* This makes no call, so the others must be given their turns. */
    while (!is_released) continue;
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&mutex);
        total++, own += (long)number;
        pthread_mutex_unlock(&mutex);
        order = order * 31 + (long)number;
    }
    return (void *)own;
}

static void use_threads(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (long i = 0; i < THREADS; i++) MUST(!pthread_create(&threads[i], NULL, count, (void *)i));
    pthread_barrier_wait(&barrier);
    usleep(1000);
    is_released = 1;
    for (long i = 0; i < THREADS; i++) {
        void *result;
        MUST(!pthread_join(threads[i], &result) && (long)result == i * ROUNDS);
    }
    printf("total %ld\n", total);
}

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void *write_late(void *descriptor) {
    usleep(2000);
    MUST(!eventfd_write((long)descriptor, 5));
    return NULL;
}

static volatile sig_atomic_t alarms;
static void on_alarm(int number) { alarms++; }

static void use_waits(void) {
    int ends[2], counter = eventfd(0, 0), set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = 9};
    pthread_t thread;
    double start = seconds();
    MUST(!pipe(ends) && poll(&(struct pollfd){ends[0], POLLIN}, 1, 10) == 0 && seconds() - start >= 0.01);
    MUST(!epoll_ctl(set, EPOLL_CTL_ADD, counter, &event) && !pthread_create(&thread, NULL, write_late, (void *)(long)counter));
    MUST(epoll_wait(set, &event, 1, -1) == 1 && event.data.u32 == 9 && !pthread_join(thread, NULL));
    struct timespec past = {0};
    pthread_mutex_lock(&mutex);
    MUST(pthread_cond_timedwait(&(pthread_cond_t)PTHREAD_COND_INITIALIZER, &mutex, &past) == ETIMEDOUT);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    FAILS(EINTR, read(ends[0], &event, 1));
    while (alarms < 3) continue;
    signal(SIGPIPE, SIG_IGN);
    MUST(!close(ends[0]));
    FAILS(EPIPE, write(ends[1], "x", 1));
    puts("waited");
}

static void show_timing(void) {
    use_threads();
    sleep(3600);
    printf("order %u at %.9f\n", order, seconds());
}

static void *write_through_null(void *unused) { return *(int *volatile *)NULL = 0; }

static void crash_in_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, write_through_null, NULL);
    pthread_join(thread, NULL);
}

static void recurse(void) { if (argument) recurse(); }
static void give_up(void) { abort(); }
static void lock_twice(void) { pthread_mutex_lock(&mutex), pthread_mutex_lock(&mutex); }
static void spin(void) { for (;;) continue; }

static void ask_for_sockets(void) {
    for (int i = 0; i < 3; i++) FAILS(ENOSYS, socket(AF_UNIX, SOCK_STREAM, 0));
    FAILS(ENOSYS, syscall(9999));
    FAILS(ENOSYS, fork());
    FAILS(ENOTTY, ioctl(STDIN_FILENO, FIONREAD, &(int){0}));
    void *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, open("client", O_RDONLY), 0);
    FAILS(EINVAL, madvise(copy, PAGE, MADV_DONTNEED));
}

#ifdef __aarch64__
/* Gaps among the half-precision instructions. The first is data to the code before it, and the second is run. */
static void run_gap(void) {
    unsigned word;
    __asm__ volatile("ldr %w0, 1f; b 2f; 1: .inst 0x0e402fa0; 2:" : "=r"(word));
    printf("%08x\n", word);
    fflush(stdout);
    __asm__ volatile(".inst 0x0e780800");
}
#else
static void run_gap(void) {}
#endif

static void read_file(void) { printf("%.6s\n", load(argument).bytes); }
static void write_file(void) { MUST(fopen(argument, "w")); }
static void show_variable(void) { puts(getenv(argument) ?: "unset"); }

int main(int count, char **arguments) {
    argument = arguments[2];
#define SCENARIO(name) if (!strcmp(arguments[1], #name)) return name(), 0;
    SCENARIO(use_files) SCENARIO(use_memory) SCENARIO(use_threads) SCENARIO(use_waits) SCENARIO(show_timing)
    SCENARIO(crash_in_thread) SCENARIO(recurse) SCENARIO(give_up) SCENARIO(lock_twice) SCENARIO(spin)
    SCENARIO(ask_for_sockets) SCENARIO(read_file) SCENARIO(write_file) SCENARIO(show_variable) SCENARIO(run_gap)
    return 77;
}
