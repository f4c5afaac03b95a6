/* A client of Arm's driver. UAPI names the header to build with.
 *
 *   client info
 *   client run|cancel|misuse NETWORK [constant=FILE] [scratch=BYTES] [threads=N] [in=FILE[@OFFSET]]... [out=BYTES[@OFFSET]]...
 *   client model NETWORK [in=FILE]...
 *
 * A tensor with an offset lies in the intermediate buffer. Thread N writes all its outputs to outN.bin. */
#include "common.h"

#include <pthread.h>

#include UAPI

/* By their positions in the U85's list: NPU active, and beats read from external memory. */
enum { EVENT_ACTIVE = 4, EVENT_EXTERNAL_READS = 82 };
enum { MAX_THREADS = 16, ROUNDS = 3, QUEUED = 16 };

struct tensors { struct data each[ETHOSU_FD_MAX]; unsigned count; };

static int device;
static struct data network, constant;
static struct tensors inputs, outputs;
static size_t scratch;

static int create_network(uint32_t type, const void *bytes, size_t size) {
    struct npu_network request = {.type = type, .network = {.data_ptr = (uintptr_t)bytes, .size = size}};
    return ioctl(device, ETHOSU_IOCTL_NETWORK_CREATE, &request);
}

static int open_network(void) {
    int descriptor = create_network(ETHOSU_UAPI_NETWORK_USER_BUFFER, network.bytes, network.size);
    MUST(descriptor >= 0);
    return descriptor;
}

/* One batch, filled through write(). */
static void create_buffers(const struct data *contents, unsigned count, void *descriptors) {
    struct npu_buffers request = {.num = count};
    for (unsigned i = 0; i < count; i++) request.sizes[i] = contents[i].size;
    MUST(ioctl(device, ETHOSU_IOCTL_BUFFERS_CREATE, &request) == 0);
    for (unsigned i = 0; i < count; i++)
        MUST(!contents[i].bytes || write(request.fds[i], contents[i].bytes, contents[i].size) == (ssize_t)contents[i].size);
    memcpy(descriptors, request.fds, count * sizeof(int));
}

static char *map(int descriptor, size_t size) {
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    MUST(bytes != MAP_FAILED && lseek(descriptor, 0, SEEK_END) == (off_t)size);
    return bytes;
}

static struct npu_inference prepare(void) {
    struct npu_inference request = {.ifm_count = inputs.count, .ofm_count = outputs.count, .constant_fd = -1};
    request.pmu_config = (struct npu_pmu_config){.events = {EVENT_ACTIVE, 0, EVENT_EXTERNAL_READS}, .cycle_count = 1};
    if (inputs.count) create_buffers(inputs.each, inputs.count, request.ifm_fd);
    create_buffers(outputs.each, outputs.count, request.ofm_fd);
    if (constant.size) create_buffers(&constant, 1, &request.constant_fd);
    if (scratch) create_buffers(&(struct data){.size = scratch}, 1, &request.intermediate_fd);
    return request;
}

static struct npu_result result_of(int inference) {
    struct npu_result result;
    MUST(inference >= 0 && poll(&(struct pollfd){inference, POLLIN, 0}, 1, -1) == 1);
    MUST(ioctl(inference, ETHOSU_IOCTL_INFERENCE_STATUS, &result) == 0);
    return result;
}

static FILE *create_output(long thread) {
    char name[32];
    sprintf(name, "out%ld.bin", thread);
    return fopen(name, "wb");
}

static void *run(void *thread) {
    struct npu_inference request = prepare();
    char *intermediate = scratch ? map(request.intermediate_fd, scratch) : NULL;
    struct npu_result result;
    for (int round = 0; round < ROUNDS; round++) {
        for (struct data *input = inputs.each; input < inputs.each + inputs.count; input++)
            if (input->offset >= 0) memcpy(intermediate + input->offset, input->bytes, input->size);
        int descriptor = open_network(), inference = ioctl(descriptor, ETHOSU_IOCTL_INFERENCE_CREATE, &request);
        /* An inference keeps what it needs, and a copy of a descriptor is as good as the original. */
        int copy = dup(inference);
        MUST(!close(descriptor) && !close(inference));
        result = result_of(copy);
        close(copy);
    }
    printf("%s cycles=%llu active=%llu reads=%llu\n", result.status == ETHOSU_UAPI_STATUS_OK ? "ok" : "error",
           result.pmu_count.cycle_count, result.pmu_count.events[0], result.pmu_count.events[2]);
    FILE *file = create_output((long)thread);
    for (unsigned i = 0; i < outputs.count; i++) {
        struct data output = outputs.each[i];
        fwrite(output.offset >= 0 ? intermediate + output.offset : map(request.ofm_fd[i], output.size), 1, output.size, file);
    }
    MUST(!fclose(file));
    return NULL;
}

/* Whichever way each race goes, the answers must agree with one another. */
static void cancel(void) {
    struct npu_inference request = prepare();
    struct npu_cancellation answer;
    int descriptor = open_network(), queued[QUEUED];
    for (int i = 0; i < QUEUED; i++) queued[i] = ioctl(descriptor, ETHOSU_IOCTL_INFERENCE_CREATE, &request);
    close(queued[1]);
    for (int i = QUEUED - 1; i > 1; i--) {
        MUST(ioctl(queued[i], ETHOSU_IOCTL_INFERENCE_CANCEL, &answer) == 0);
        int was_cancelled = answer.status == ETHOSU_UAPI_STATUS_OK;
        MUST(result_of(queued[i]).status == (was_cancelled ? ETHOSU_UAPI_STATUS_ABORTED : ETHOSU_UAPI_STATUS_OK));
    }
    MUST(result_of(queued[0]).status == ETHOSU_UAPI_STATUS_OK);
    MUST(ioctl(queued[0], ETHOSU_IOCTL_INFERENCE_CANCEL, &answer) == 0 && answer.status == ETHOSU_UAPI_STATUS_ERROR);
    puts("consistent");
}

#define BUFFERS_FAIL(error, ...) FAILS(error, ioctl(device, ETHOSU_IOCTL_BUFFERS_CREATE, &(struct npu_buffers){__VA_ARGS__}))
#define INFERENCE_FAILS(error, change) (bad = good, change, FAILS(error, ioctl(descriptor, ETHOSU_IOCTL_INFERENCE_CREATE, &bad)))

/* Needs a network with two inputs. The error numbers are those in the source of Arm's driver. */
static void misuse(void) {
    struct npu_inference good = prepare(), other = prepare(), bad;
    int descriptor = open_network(), closed = dup(0);
    close(closed);
    INFERENCE_FAILS(EINVAL, bad.ifm_fd[0] = closed);
    INFERENCE_FAILS(EINVAL, bad.ifm_fd[0] = -1);
    INFERENCE_FAILS(EINVAL, bad.ofm_fd[0] = STDOUT_FILENO);
    INFERENCE_FAILS(EINVAL, bad.constant_fd = descriptor);
    INFERENCE_FAILS(EINVAL, bad.ifm_fd[1] = other.ifm_fd[1]);
    INFERENCE_FAILS(EINVAL, (bad.ifm_fd[0] = good.ifm_fd[1], bad.ifm_fd[1] = good.ifm_fd[0]));
    INFERENCE_FAILS(EFAULT, bad.ifm_count = ETHOSU_FD_MAX + 1);
    INFERENCE_FAILS(EFAULT, bad.ofm_count = 0);
    BUFFERS_FAIL(EINVAL, .num = 0);
    BUFFERS_FAIL(EINVAL, .num = ETHOSU_FD_MAX + 1);
    BUFFERS_FAIL(EINVAL, .num = 2, .sizes = {1, 0});
    BUFFERS_FAIL(EINVAL, .num = 2, .sizes = {-1, -1});
    BUFFERS_FAIL(ENOMEM, .num = 1, .sizes = {1ull << 32});
    FAILS(EINVAL, create_network(99, network.bytes, network.size));
    FAILS(EOPNOTSUPP, create_network(ETHOSU_UAPI_NETWORK_INDEX, NULL, 0));
    FAILS(EINVAL, create_network(ETHOSU_UAPI_NETWORK_USER_BUFFER, NULL, 16));
    FAILS(EFAULT, create_network(ETHOSU_UAPI_NETWORK_USER_BUFFER, (void *)16, 16));
    FAILS(ENOMEM, create_network(ETHOSU_UAPI_NETWORK_USER_BUFFER, network.bytes, UINT32_MAX));
    for (size_t size = 0; size < network.size; size += 7)
        FAILS(EINVAL, create_network(ETHOSU_UAPI_NETWORK_USER_BUFFER, network.bytes, size));
    FAILS(EFAULT, ioctl(device, ETHOSU_IOCTL_DRIVER_VERSION_GET, NULL));
    FAILS(EFAULT, ioctl(descriptor, ETHOSU_IOCTL_INFERENCE_CREATE, NULL));
    FAILS(EOPNOTSUPP, ioctl(descriptor, ETHOSU_IOCTL_NETWORK_INFO, &(struct npu_network_info){}));
    FAILS(ENOTTY, ioctl(device, ETHOSU_IOCTL_INFERENCE_CREATE, &good));
    FAILS(ENOTTY, ioctl(device, _IO(ETHOSU_IOCTL_BASE, 0x7F)));
    FAILS(EBADF, ioctl(closed, ETHOSU_IOCTL_PING));
    FAILS(ENOENT, open("/dev/ethosu0x", O_RDWR));
    FAILS(ENOENT, open("/dev/ethosu99", O_RDWR));
    MUST(write(good.ifm_fd[0], "x", 1) == -1 && ftruncate(good.ifm_fd[0], 0) == -1);

    /* Any word of the payload may be damaged. That fails or runs, and the device lives on. */
    for (size_t at = 0; at < network.size; at += 4) {
        network.bytes[at + 1] ^= 0x41;
        int damaged = create_network(ETHOSU_UAPI_NETWORK_USER_BUFFER, network.bytes, network.size);
        network.bytes[at + 1] ^= 0x41;
        if (damaged < 0) continue;
        int inference = ioctl(damaged, ETHOSU_IOCTL_INFERENCE_CREATE, &other);
        MUST(result_of(inference).status <= ETHOSU_UAPI_STATUS_ERROR && !close(inference) && !close(damaged));
    }
    MUST(result_of(ioctl(descriptor, ETHOSU_IOCTL_INFERENCE_CREATE, &good)).status == ETHOSU_UAPI_STATUS_OK);

    char first[4] = "xxx";
    MUST(ioctl(good.ifm_fd[0], ETHOSU_IOCTL_BUFFER_CLEAR) == 0);
    MUST(read(good.ifm_fd[0], first, 4) == 4 && !memcmp(first, "\0\0\0", 4));
    puts("survived");
}

#ifdef ETHOSU_IOCTL_BUFFER_CREATE_V4
static int create_v4_buffer(uint32_t size) {
    return ioctl(device, ETHOSU_IOCTL_BUFFER_CREATE_V4, &(struct npu_buffer_v4){size});
}

static void run_whole_model(void) {
    int descriptor = open_network();
    struct npu_network_info info;
    MUST(ioctl(descriptor, ETHOSU_IOCTL_NETWORK_INFO, &info) == 0);
    struct npu_inference_v4 request = {.ifm_count = inputs.count, .ofm_count = info.ofm_count};
    for (unsigned i = 0; i < inputs.count; i++) {
        request.ifm_fd[i] = create_v4_buffer(inputs.each[i].size);
        memcpy(map(request.ifm_fd[i], inputs.each[i].size), inputs.each[i].bytes, inputs.each[i].size);
    }
    for (unsigned i = 0; i < info.ofm_count; i++) request.ofm_fd[i] = create_v4_buffer(info.ofm_size[i]);
    int inference = ioctl(descriptor, ETHOSU_IOCTL_INFERENCE_CREATE_V4, &request);
    puts(result_of(inference).status == ETHOSU_UAPI_STATUS_OK ? "ok" : "error");
    FILE *file = create_output(0);
    for (unsigned i = 0; i < info.ofm_count; i++) fwrite(map(request.ofm_fd[i], info.ofm_size[i]), 1, info.ofm_size[i], file);
    MUST(!fclose(file));
}
#endif

static void show_info(void) {
    struct npu_version version;
    struct npu_capabilities has;
    MUST(ioctl(device, ETHOSU_IOCTL_PING) == 0 && ioctl(device, ETHOSU_IOCTL_DRIVER_VERSION_GET, &version) == 0);
    MUST(ioctl(device, ETHOSU_IOCTL_CAPABILITIES_REQ, &has) == 0 && has.hw_cfg.type == ETHOSU_UAPI_DEVICE_DIRECT);
    printf("driver %d.%d.%d product %d architecture %d.%d.%d macs %d\n", version.major, version.minor, version.patch,
           has.hw_id.product_major, has.hw_id.arch_major_rev, has.hw_id.arch_minor_rev, has.hw_id.arch_patch_rev,
           1 << has.hw_cfg.macs_per_cc);
}

int main(int count, char **arguments) {
    long threads = 1;
    MUST((device = open("/dev/ethosu0", O_RDWR | O_NONBLOCK)) >= 0);
    if (count > 2) network = load(arguments[2]);
    for (int i = 3; i < count; i++) {
        char *key = strtok(arguments[i], "="), *value = strtok(NULL, "@"), *place = strtok(NULL, "");
        long offset = place ? atol(place) : -1;
        if (!strcmp(key, "constant")) constant = load(value);
        if (!strcmp(key, "scratch")) scratch = atol(value);
        if (!strcmp(key, "threads")) threads = atol(value);
        if (!strcmp(key, "in")) inputs.each[inputs.count] = load(value), inputs.each[inputs.count++].offset = offset;
        if (!strcmp(key, "out")) outputs.each[outputs.count++] = (struct data){NULL, atol(value), offset};
    }
    if (!strcmp(arguments[1], "info")) show_info();
    if (!strcmp(arguments[1], "cancel")) cancel();
    if (!strcmp(arguments[1], "misuse")) misuse();
#ifdef ETHOSU_IOCTL_BUFFER_CREATE_V4
    if (!strcmp(arguments[1], "model")) run_whole_model();
#endif
    if (!strcmp(arguments[1], "run")) {
        pthread_t running[MAX_THREADS];
        for (long i = 0; i < threads; i++) MUST(!pthread_create(&running[i], NULL, run, (void *)i));
        for (long i = 0; i < threads; i++) pthread_join(running[i], NULL);
    }
    return 0;
}
