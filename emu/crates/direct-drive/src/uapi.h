/* The interface that `emu direct-drive` serves when it is given no header: our own description of the requests of
 * Arm's and NXP's Ethos-U drivers. docs/direct-drive.md says which parts were read and which are inferred.
 *
 * emu reads this file as it would read Arm's, and C programs can include it. */
#pragma once

#include <linux/ioctl.h>
#include <linux/types.h>

#define ETHOSU_KERNEL_DRIVER_VERSION_MAJOR 4
#define ETHOSU_KERNEL_DRIVER_VERSION_MINOR 0
#define ETHOSU_KERNEL_DRIVER_VERSION_PATCH 0

#define ETHOSU_IOCTL_BASE 1
#define ETHOSU_FD_MAX 16
#define ETHOSU_PMU_EVENT_MAX 8

enum {
    ETHOSU_UAPI_STATUS_OK,
    ETHOSU_UAPI_STATUS_ERROR,
    ETHOSU_UAPI_STATUS_RUNNING,
    ETHOSU_UAPI_STATUS_REJECTED,
    ETHOSU_UAPI_STATUS_ABORTED,
    ETHOSU_UAPI_STATUS_ABORTING,
    ETHOSU_UAPI_STATUS_PENDING,
};
enum { ETHOSU_UAPI_DEVICE_UNKNOWN, ETHOSU_UAPI_DEVICE_SUBSYSTEM, ETHOSU_UAPI_DEVICE_DIRECT };
enum { ETHOSU_UAPI_NETWORK_USER_BUFFER = 1, ETHOSU_UAPI_NETWORK_INDEX };

/* On the device. */

struct npu_version { __u8 major, minor, patch; };

struct npu_id {
    __u32 version_status, version_minor, version_major, product_major;
    __u32 arch_patch_rev, arch_minor_rev, arch_major_rev;
};

struct npu_config { __u32 macs_per_cc, cmd_stream_version, custom_dma, type; };

struct npu_capabilities {
    struct npu_id hw_id;
    struct npu_config hw_cfg;
    __u32 driver_patch_rev, driver_minor_rev, driver_major_rev;
    __u32 network_mask;
};

struct npu_buffers {
    __u32 num;
    __u64 sizes[ETHOSU_FD_MAX];
    __s32 fds[ETHOSU_FD_MAX];
};

struct npu_network {
    __u32 type;
    union {
        struct { __u64 data_ptr; __u32 size; } network;
        __u32 index;
    };
};

#define ETHOSU_IOCTL_PING _IO(ETHOSU_IOCTL_BASE, 0x00)
#define ETHOSU_IOCTL_CAPABILITIES_REQ _IOR(ETHOSU_IOCTL_BASE, 0x02, struct npu_capabilities)
#define ETHOSU_IOCTL_DRIVER_VERSION_GET _IOR(ETHOSU_IOCTL_BASE, 0x03, struct npu_version)
#define ETHOSU_IOCTL_BUFFERS_CREATE _IOWR(ETHOSU_IOCTL_BASE, 0x10, struct npu_buffers)
#define ETHOSU_IOCTL_NETWORK_CREATE _IOW(ETHOSU_IOCTL_BASE, 0x20, struct npu_network)

/* On a buffer. */

#define ETHOSU_IOCTL_BUFFER_CLEAR _IO(ETHOSU_IOCTL_BASE, 0x11)

/* On a network. */

struct npu_network_info {
    char desc[32];
    __u32 ifm_count, ifm_size[ETHOSU_FD_MAX];
    __u32 ofm_count, ofm_size[ETHOSU_FD_MAX];
};

struct npu_pmu_config { __u32 events[ETHOSU_PMU_EVENT_MAX], cycle_count; };

struct npu_inference {
    __u32 ifm_count, ifm_fd[ETHOSU_FD_MAX];
    __u32 ofm_count, ofm_fd[ETHOSU_FD_MAX];
    __s32 intermediate_fd, constant_fd;
    struct npu_pmu_config pmu_config;
};

#define ETHOSU_IOCTL_NETWORK_INFO _IOR(ETHOSU_IOCTL_BASE, 0x21, struct npu_network_info)
#define ETHOSU_IOCTL_INFERENCE_CREATE _IOW(ETHOSU_IOCTL_BASE, 0x30, struct npu_inference)

/* On an inference. */

struct npu_result {
    __u32 status;
    struct npu_pmu_config pmu_config;
    struct { __u64 events[ETHOSU_PMU_EVENT_MAX], cycle_count; } pmu_count;
};

struct npu_cancellation { __u32 status; };

#define ETHOSU_IOCTL_INFERENCE_STATUS _IOR(ETHOSU_IOCTL_BASE, 0x31, struct npu_result)
#define ETHOSU_IOCTL_INFERENCE_CANCEL _IOR(ETHOSU_IOCTL_BASE, 0x32, struct npu_cancellation)

/* The forms of driver 4, which takes whole models. Their sizes tell them from those above. */

struct npu_capabilities_v4 {
    struct npu_id hw_id;
    struct npu_config hw_cfg;
    __u32 driver_patch_rev, driver_minor_rev, driver_major_rev;
};

struct npu_buffer_v4 { __u32 size; };

struct npu_inference_v4 {
    __u32 ifm_count, ifm_fd[ETHOSU_FD_MAX];
    __u32 ofm_count, ofm_fd[ETHOSU_FD_MAX];
    struct npu_pmu_config pmu_config;
};

#define ETHOSU_IOCTL_CAPABILITIES_REQ_V4 _IOR(ETHOSU_IOCTL_BASE, 0x02, struct npu_capabilities_v4)
#define ETHOSU_IOCTL_BUFFER_CREATE_V4 _IOW(ETHOSU_IOCTL_BASE, 0x10, struct npu_buffer_v4)
#define ETHOSU_IOCTL_INFERENCE_CREATE_V4 _IOW(ETHOSU_IOCTL_BASE, 0x30, struct npu_inference_v4)

/* The forms of NXP's driver for the i.MX 93, which their sizes tell apart too. PING and INFERENCE_CANCEL are as above.
 * A network is a buffer, and a buffer has a window that holds its data. */

#define ETHOSU_DIM_MAX 8
#define ETHOSU_PMU_EVENT_MAX_NXP 4

enum { ETHOSU_UAPI_NETWORK_BUFFER = 1 };
enum { ETHOSU_UAPI_INFERENCE_MODEL, ETHOSU_UAPI_INFERENCE_OP };

struct npu_capabilities_nxp {
    struct npu_id hw_id;
    struct { __u32 macs_per_cc, cmd_stream_version, custom_dma; } hw_cfg;
    __u32 driver_patch_rev, driver_minor_rev, driver_major_rev;
};

struct npu_buffer_nxp { __u32 capacity; };

struct npu_window_nxp { __u32 offset, size; };

struct npu_network_nxp {
    __u32 type;
    union { __u32 fd, index; };
};

struct npu_network_info_nxp {
    char desc[32];
    __u32 is_vela;
    __u32 ifm_count, ifm_size[ETHOSU_FD_MAX], ifm_types[ETHOSU_FD_MAX], ifm_offset[ETHOSU_FD_MAX];
    __u32 ifm_dims[ETHOSU_FD_MAX], ifm_shapes[ETHOSU_FD_MAX][ETHOSU_DIM_MAX];
    __u32 ofm_count, ofm_size[ETHOSU_FD_MAX], ofm_types[ETHOSU_FD_MAX], ofm_offset[ETHOSU_FD_MAX];
    __u32 ofm_dims[ETHOSU_FD_MAX], ofm_shapes[ETHOSU_FD_MAX][ETHOSU_DIM_MAX];
};

struct npu_pmu_config_nxp { __u32 events[ETHOSU_PMU_EVENT_MAX_NXP], cycle_count; };

struct npu_inference_nxp {
    __u32 ifm_count, ifm_fd[ETHOSU_FD_MAX];
    __u32 ofm_count, ofm_fd[ETHOSU_FD_MAX];
    __u32 inference_type;
    struct npu_pmu_config_nxp pmu_config;
};

struct npu_result_nxp {
    __u32 status;
    struct npu_pmu_config_nxp pmu_config;
    struct { __u32 events[ETHOSU_PMU_EVENT_MAX_NXP]; __u64 cycle_count; } pmu_count;
};

#define ETHOSU_IOCTL_VERSION_REQ_NXP _IO(ETHOSU_IOCTL_BASE, 0x01)
#define ETHOSU_IOCTL_CAPABILITIES_REQ_NXP _IOR(ETHOSU_IOCTL_BASE, 0x02, struct npu_capabilities_nxp)
#define ETHOSU_IOCTL_BUFFER_CREATE_NXP _IOR(ETHOSU_IOCTL_BASE, 0x10, struct npu_buffer_nxp)
#define ETHOSU_IOCTL_BUFFER_SET_NXP _IOR(ETHOSU_IOCTL_BASE, 0x11, struct npu_window_nxp)
#define ETHOSU_IOCTL_BUFFER_GET_NXP _IOW(ETHOSU_IOCTL_BASE, 0x12, struct npu_window_nxp)
#define ETHOSU_IOCTL_NETWORK_CREATE_NXP _IOR(ETHOSU_IOCTL_BASE, 0x20, struct npu_network_nxp)
#define ETHOSU_IOCTL_NETWORK_INFO_NXP _IOR(ETHOSU_IOCTL_BASE, 0x21, struct npu_network_info_nxp)
#define ETHOSU_IOCTL_INFERENCE_CREATE_NXP _IOR(ETHOSU_IOCTL_BASE, 0x30, struct npu_inference_nxp)
#define ETHOSU_IOCTL_INFERENCE_STATUS_NXP _IOR(ETHOSU_IOCTL_BASE, 0x31, struct npu_result_nxp)
