/* A client of NXP's driver, which makes its requests as NXP's library and delegate do.
 *
 *   client buffers|arena|misuse MODEL INPUT...
 *   client operator PAYLOAD CONSTANTS INPUT INPUT_OFFSET OUTPUT_OFFSET OUTPUT_BYTES
 *
 * All outputs go to out0.bin. */
#include "common.h"

#include UAPI

/* By its position in the U65's list. */
enum { EVENT_ACTIVE = 5, ARENA_BYTES = 1 << 20 };

struct buffer { int descriptor; char *bytes; };

static int device;

static int set_window(struct buffer buffer, uint32_t offset, uint32_t size) {
    return ioctl(buffer.descriptor, ETHOSU_IOCTL_BUFFER_SET_NXP, &(struct npu_window_nxp){offset, size});
}

static struct buffer create_buffer(uint32_t capacity) {
    int descriptor = ioctl(device, ETHOSU_IOCTL_BUFFER_CREATE_NXP, &(struct npu_buffer_nxp){capacity});
    char *bytes = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    MUST(descriptor >= 0 && bytes != MAP_FAILED);
    return (struct buffer){descriptor, bytes};
}

/* The data does not start the buffer, so that the window matters. */
static struct buffer buffer_of(const char *path) {
    struct data data = load(path);
    struct buffer buffer = create_buffer(32 + data.size);
    memcpy(buffer.bytes + 16, data.bytes, data.size);
    MUST(!set_window(buffer, 16, data.size));
    return buffer;
}

static int create_network(uint32_t type, int descriptor) {
    return ioctl(device, ETHOSU_IOCTL_NETWORK_CREATE_NXP, &(struct npu_network_nxp){.type = type, .fd = descriptor});
}

static uint32_t infer(int network, struct npu_inference_nxp *request) {
    struct npu_result_nxp result;
    request->pmu_config = (struct npu_pmu_config_nxp){.events = {getenv("COUNT_EVENTS") ? EVENT_ACTIVE : 0}, .cycle_count = 1};
    int inference = ioctl(network, ETHOSU_IOCTL_INFERENCE_CREATE_NXP, request);
    MUST(inference >= 0 && poll(&(struct pollfd){inference, POLLIN, 0}, 1, -1) == 1);
    MUST(!ioctl(inference, ETHOSU_IOCTL_INFERENCE_STATUS_NXP, &result) && !close(inference));
    printf("%s cycles=%llu active=%u\n", result.status ? "error" : "ok", result.pmu_count.cycle_count, result.pmu_count.events[0]);
    return result.status;
}

static void run_model(int network, struct buffer arena, int uses_arena, char **inputs) {
    struct npu_network_info_nxp info;
    MUST(!ioctl(network, ETHOSU_IOCTL_NETWORK_INFO_NXP, &info) && info.is_vela);
    printf("input of type %u and shape", info.ifm_types[0]);
    for (unsigned axis = 0; axis < info.ifm_dims[0]; axis++) printf(" %u", info.ifm_shapes[0][axis]);
    puts("");
    /* NXP's library leaves the type unset. */
    struct npu_inference_nxp request = {.ifm_count = 1, .ifm_fd = {arena.descriptor}, .inference_type = 0xBAD};
    struct buffer outputs[ETHOSU_FD_MAX];
    for (unsigned i = 0; i < info.ifm_count; i++) {
        if (uses_arena) memcpy(arena.bytes + info.ifm_offset[i], load(inputs[i]).bytes, info.ifm_size[i]);
        else request.ifm_fd[request.ifm_count++] = buffer_of(inputs[i]).descriptor;
    }
    for (unsigned i = 0; i < info.ofm_count && !uses_arena; i++) {
        outputs[i] = create_buffer(info.ofm_size[i]);
        request.ofm_fd[request.ofm_count++] = outputs[i].descriptor;
    }
    if (infer(network, &request) != ETHOSU_UAPI_STATUS_OK) exit(3);
    for (unsigned i = 0; i < info.ofm_count; i++) {
        struct npu_window_nxp window = {info.ofm_offset[i], info.ofm_size[i]};
        if (!uses_arena) MUST(!ioctl(outputs[i].descriptor, ETHOSU_IOCTL_BUFFER_GET_NXP, &window));
        save_output((uses_arena ? arena : outputs[i]).bytes + window.offset, window.size);
    }
}

static void run_operator(int network, struct buffer arena, char **arguments) {
    struct data input = load(arguments[1]);
    memcpy(arena.bytes + atol(arguments[2]), input.bytes, input.size);
    struct npu_inference_nxp request = {.ifm_count = 2, .inference_type = ETHOSU_UAPI_INFERENCE_OP};
    request.ifm_fd[0] = arena.descriptor;
    request.ifm_fd[1] = buffer_of(arguments[0]).descriptor;
    MUST(infer(network, &request) == ETHOSU_UAPI_STATUS_OK);
    save_output(arena.bytes + atol(arguments[3]), atol(arguments[4]));
}

/* The error numbers are those in the source of NXP's driver. */
static void misuse(int network, struct buffer arena) {
    FAILS(EINVAL, ioctl(device, ETHOSU_IOCTL_BUFFER_CREATE_NXP, &(struct npu_buffer_nxp){0}));
    FAILS(EINVAL, set_window(arena, 1, ARENA_BYTES));
    FAILS(EINVAL, set_window(arena, UINT32_MAX, 2));
    FAILS(EINVAL, ioctl(arena.descriptor, ETHOSU_IOCTL_BUFFER_SET_NXP, NULL));
    FAILS(EINVAL, create_network(ETHOSU_UAPI_NETWORK_BUFFER, network));
    FAILS(EINVAL, create_network(ETHOSU_UAPI_NETWORK_BUFFER, arena.descriptor));
    FAILS(EOPNOTSUPP, create_network(ETHOSU_UAPI_NETWORK_INDEX, 0));
    FAILS(EFAULT, ioctl(network, ETHOSU_IOCTL_INFERENCE_CREATE_NXP, &(struct npu_inference_nxp){.ifm_count = 17}));
    FAILS(EINVAL, ioctl(network, ETHOSU_IOCTL_INFERENCE_CREATE_NXP, &(struct npu_inference_nxp){.ifm_count = 1}));
    MUST(infer(network, &(struct npu_inference_nxp){0}) == ETHOSU_UAPI_STATUS_ERROR);
    MUST(!set_window(arena, 0, 16));
    MUST(infer(network, &(struct npu_inference_nxp){.ifm_count = 1, .ifm_fd = {arena.descriptor}}) == ETHOSU_UAPI_STATUS_ERROR);
    puts("survived");
}

int main(int count, char **arguments) {
    struct npu_capabilities_nxp has;
    MUST(count > 2 && (device = open("/dev/ethosu0", O_RDWR | O_NONBLOCK)) >= 0);
    MUST(!ioctl(device, ETHOSU_IOCTL_PING) && !ioctl(device, ETHOSU_IOCTL_VERSION_REQ_NXP));
    MUST(!ioctl(device, ETHOSU_IOCTL_CAPABILITIES_REQ_NXP, &has));
    printf("product %u macs %u\n", has.hw_id.product_major, 1u << has.hw_cfg.macs_per_cc);
    int network = create_network(ETHOSU_UAPI_NETWORK_BUFFER, buffer_of(arguments[2]).descriptor);
    MUST(network >= 0);
    struct buffer arena = create_buffer(ARENA_BYTES);
    MUST(!set_window(arena, 0, ARENA_BYTES));
    if (!strcmp(arguments[1], "operator")) run_operator(network, arena, arguments + 3);
    else if (!strcmp(arguments[1], "misuse")) misuse(network, arena);
    else run_model(network, arena, !strcmp(arguments[1], "arena"), arguments + 3);
    return 0;
}
