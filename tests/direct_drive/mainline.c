/* A client of the mainline driver.
 *
 *   client info
 *   client run|misuse STREAM [size=REGION,BYTES]... [in=REGION,OFFSET,FILE]... [out=REGION,OFFSET,BYTES]...
 *
 * A region's size comes before what goes into it. All outputs go to out0.bin. */
#include "common.h"

#ifdef ACCEL_UAPI
#include ACCEL_UAPI
#else
#include "accel.h"
#endif

enum { REGIONS = 8, SRAM_REGION = 2, NO_MMAP = 1, EVENT_ACTIVE = 35, EVENT_EXTERNAL_READS = 386 };

#define CALL(name, type, ...) ioctl(device, DRM_IOCTL_ETHOSU_##name, &(struct drm_ethosu_##type){__VA_ARGS__})

static int device;
static struct drm_ethosu_job job;
static char *regions[REGIONS];

static uint32_t create_buffer(size_t size, char **mapping) {
    struct drm_ethosu_bo_create buffer = {.size = size};
    MUST(!ioctl(device, DRM_IOCTL_ETHOSU_BO_CREATE, &buffer) && buffer.size >= size && buffer.size % 4096 == 0);
    struct drm_ethosu_bo_mmap_offset place = {.handle = buffer.handle};
    MUST(!ioctl(device, DRM_IOCTL_ETHOSU_BO_MMAP_OFFSET, &place));
    MUST((*mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, device, place.offset)) != MAP_FAILED);
    return buffer.handle;
}

static int create_stream(const void *words, size_t size) {
    struct drm_ethosu_cmdstream_bo_create stream = {.size = size, .data = (uintptr_t)words};
    return ioctl(device, DRM_IOCTL_ETHOSU_CMDSTREAM_BO_CREATE, &stream) ? -1 : (int)stream.handle;
}

static int submit(const struct drm_ethosu_job *jobs, uint32_t count, uint32_t monitor) {
    return CALL(SUBMIT, submit, .jobs = (uintptr_t)jobs, .job_count = count, .perfmon_id = monitor);
}

static void wait_for_regions(void) {
    for (int region = 0; region < REGIONS; region++)
        if (regions[region]) MUST(!CALL(BO_WAIT, bo_wait, .handle = job.region_bo_handles[region], .timeout_ns = INT64_MAX));
}

static struct drm_ethosu_npu_info query(void) {
    struct drm_ethosu_npu_info info;
    struct drm_ethosu_dev_query size_only = {0};
    MUST(!ioctl(device, DRM_IOCTL_ETHOSU_DEV_QUERY, &size_only) && size_only.size == sizeof info);
    MUST(!CALL(DEV_QUERY, dev_query, .size = sizeof info, .pointer = (uintptr_t)&info));
    return info;
}

static void show_info(void) {
    char name[16] = "";
    struct drm_version version = {.name_len = sizeof name - 1, .name = name};
    MUST(!ioctl(device, DRM_IOCTL_VERSION, &version) && version.name_len == strlen(name));
    struct drm_ethosu_npu_info info = query();
    printf("%s %d.%d architecture %u macs %u sram %u counters %u\n", name, version.version_major, version.version_minor,
           info.id >> 28, 1u << (info.config & 15), info.sram_size, info.pmu_counters);
}

static void run(void) {
    struct drm_ethosu_perfmon_create monitor = {.ncounters = 2, .counters = {EVENT_ACTIVE, EVENT_EXTERNAL_READS}};
    uint64_t counts[3];
    MUST(!ioctl(device, DRM_IOCTL_ETHOSU_PERFMON_CREATE, &monitor));
    job.sram_size = query().sram_size;
    MUST(!submit(&job, 1, monitor.id));
    wait_for_regions();
    MUST(!CALL(PERFMON_GET_VALUES, perfmon_get_values, .id = monitor.id, .values_ptr = (uintptr_t)counts));
    printf("cycles=%lu active=%lu reads=%lu\n", counts[2], counts[0], counts[1]);
    /* A mapping outlives its handle. */
    for (int region = 0; region < REGIONS; region++)
        if (regions[region]) MUST(!ioctl(device, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){job.region_bo_handles[region]}));
}

#define JOB_FAILS(error, change) (bad = job, change, FAILS(error, submit(&bad, 1, 0)))
#define STREAM_FAILS(...) FAILS(EINVAL, create_stream((uint32_t[]){__VA_ARGS__}, sizeof(uint32_t[]){__VA_ARGS__}))

/* Needs a stream that uses just regions 3 and 4. The error numbers are those in the source of the driver. */
static void misuse(void) {
    enum { CONV = 2, RESIZE = 7, DMA = 0x10, SOURCE_REGION = 0x130, TARGET_REGION = 0x131, LENGTH = 0x4032 };
    const uint32_t stop = 0xFFFF0000;
    struct drm_ethosu_job bad;
    char *spare_bytes;
    uint32_t spare = create_buffer(1, &spare_bytes);

    FAILS(EINVAL, CALL(DEV_QUERY, dev_query, .type = 1));
    FAILS(EINVAL, CALL(DEV_QUERY, dev_query, .size = 8, .pointer = (uintptr_t)spare_bytes));
    FAILS(EFAULT, CALL(DEV_QUERY, dev_query, .size = 16, .pointer = 16));
    FAILS(EFAULT, ioctl(device, DRM_IOCTL_ETHOSU_BO_CREATE, NULL));
    FAILS(EINVAL, CALL(BO_CREATE, bo_create, .size = 0));
    FAILS(EINVAL, CALL(BO_CREATE, bo_create, .size = 1, .flags = 2));
    FAILS(ENOMEM, CALL(BO_CREATE, bo_create, .size = -1));
    FAILS(ENOENT, CALL(BO_MMAP_OFFSET, bo_mmap_offset, .handle = 99));
    FAILS(EINVAL, CALL(BO_MMAP_OFFSET, bo_mmap_offset, .handle = spare, .pad = 1));
    FAILS(EINVAL, CALL(BO_WAIT, bo_wait, .handle = 99));
    FAILS(EINVAL, ioctl(device, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){99}));
    FAILS(EINVAL, ioctl(device, _IO('d', 0x7F)));

    FAILS(EINVAL, create_stream(NULL, 4));
    FAILS(EINVAL, create_stream(&stop, 0));
    FAILS(EFAULT, create_stream((void *)16, 4));
    STREAM_FAILS(CONV, stop);
    STREAM_FAILS(RESIZE, stop);
    STREAM_FAILS(DMA, stop);
    STREAM_FAILS(LENGTH);
    STREAM_FAILS(LENGTH, stop);
    STREAM_FAILS(stop, stop);

    JOB_FAILS(ENOENT, bad.cmd_bo = 99);
    JOB_FAILS(EINVAL, bad.cmd_bo = spare);
    JOB_FAILS(ENOENT, bad.region_bo_handles[3] = 0);
    JOB_FAILS(ENOENT, bad.region_bo_handles[3] = 99);
    JOB_FAILS(EINVAL, bad.region_bo_handles[3] = job.cmd_bo);
    JOB_FAILS(EINVAL, bad.region_bo_handles[1] = spare);
    JOB_FAILS(EALREADY, bad.region_bo_handles[3] = job.region_bo_handles[4]);
    JOB_FAILS(EINVAL, bad.sram_size = query().sram_size + 1);
    JOB_FAILS(EINVAL, (bad.sram_size = 16, bad.region_bo_handles[SRAM_REGION] = spare));
    const uint32_t long_copy[] = {3 << 16 | SOURCE_REGION, 4 << 16 | TARGET_REGION, LENGTH, 4112, DMA, stop};
    JOB_FAILS(EOVERFLOW, bad.cmd_bo = create_stream(long_copy, sizeof long_copy));
    FAILS(EFAULT, submit((void *)16, 1, 0));

    FAILS(EINVAL, CALL(PERFMON_CREATE, perfmon_create, .ncounters = 9));
    FAILS(EINVAL, CALL(PERFMON_CREATE, perfmon_create, .ncounters = 1, .counters = {672}));
    FAILS(EINVAL, CALL(PERFMON_DESTROY, perfmon_destroy, .id = 99));

    /* A global monitor counts every job, and a descriptor knows only its own handles. */
    struct drm_ethosu_perfmon_create monitor = {0};
    uint64_t cycles[2];
    MUST(!ioctl(device, DRM_IOCTL_ETHOSU_PERFMON_CREATE, &monitor) && !CALL(PERFMON_SET_GLOBAL, perfmon_set_global, .id = monitor.id));
    FAILS(EBUSY, CALL(PERFMON_SET_GLOBAL, perfmon_set_global, .id = monitor.id));
    for (int round = 0; round < 2; round++) {
        MUST(!submit((struct drm_ethosu_job[]){job, job}, 2, 0));
        wait_for_regions();
        MUST(!CALL(PERFMON_GET_VALUES, perfmon_get_values, .id = monitor.id, .values_ptr = (uintptr_t)&cycles[round]));
    }
    MUST(cycles[0] > 0 && cycles[1] == 2 * cycles[0]);
    MUST((device = open("/dev/accel/accel0", O_RDWR)) >= 0);
    FAILS(ENOENT, submit(&job, 1, 0));
    FAILS(ENOENT, open("/dev/accel/accel99", O_RDWR));
    puts("survived");
}

int main(int count, char **arguments) {
    MUST((device = open("/dev/accel/accel0", O_RDWR | O_CLOEXEC)) >= 0);
    if (!strcmp(arguments[1], "info")) return show_info(), 0;
    struct data stream = load(arguments[2]);
    MUST((int)(job.cmd_bo = create_stream(stream.bytes, stream.size)) > 0);
    unsigned region, offset, size;
    char name[256];
    for (int i = 3; i < count; i++) {
        if (sscanf(arguments[i], "size=%u,%u", &region, &size) == 2)
            job.region_bo_handles[region] = create_buffer(size, &regions[region]);
        if (sscanf(arguments[i], "in=%u,%u,%255s", &region, &offset, name) == 3) {
            struct data input = load(name);
            memcpy(regions[region] + offset, input.bytes, input.size);
        }
    }
    !strcmp(arguments[1], "misuse") ? misuse() : run();
    for (int i = 3; i < count; i++)
        if (sscanf(arguments[i], "out=%u,%u,%u", &region, &offset, &size) == 3) save_output(regions[region] + offset, size);
    return 0;
}
