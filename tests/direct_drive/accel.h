/* Our own declarations for the mainline driver. With -DACCEL_UAPI, mainline.c takes the kernel's header instead. */
#pragma once

#include <linux/ioctl.h>
#include <linux/types.h>

struct drm_version {
    int version_major, version_minor, version_patchlevel;
    size_t name_len; char *name;
    size_t date_len; char *date;
    size_t desc_len; char *desc;
};
struct drm_gem_close { __u32 handle, pad; };

#define DRM_IOCTL_VERSION _IOWR('d', 0x00, struct drm_version)
#define DRM_IOCTL_GEM_CLOSE _IOW('d', 0x09, struct drm_gem_close)

struct drm_ethosu_npu_info { __u32 id, config, sram_size, pmu_counters; };
struct drm_ethosu_dev_query { __u32 type, size; __u64 pointer; };
struct drm_ethosu_bo_create { __u64 size; __u32 flags, handle; };
struct drm_ethosu_bo_wait { __u32 handle, pad; __s64 timeout_ns; };
struct drm_ethosu_bo_mmap_offset { __u32 handle, pad; __u64 offset; };
struct drm_ethosu_cmdstream_bo_create { __u32 size, flags; __u64 data; __u32 handle, pad; };
struct drm_ethosu_job { __u32 cmd_bo, sram_size, region_bo_handles[8]; };
struct drm_ethosu_submit { __u64 jobs; __u32 job_count, perfmon_id; };
struct drm_ethosu_perfmon_create { __u32 id, ncounters; __u16 counters[8]; };
struct drm_ethosu_perfmon_destroy { __u32 id, pad; };
struct drm_ethosu_perfmon_get_values { __u32 id, pad; __u64 values_ptr; };
struct drm_ethosu_perfmon_set_global { __u32 flags, id; };

#define REQUEST(index, type) _IOWR('d', 0x40 + index, struct drm_ethosu_##type)
#define DRM_IOCTL_ETHOSU_DEV_QUERY REQUEST(0, dev_query)
#define DRM_IOCTL_ETHOSU_BO_CREATE REQUEST(1, bo_create)
#define DRM_IOCTL_ETHOSU_BO_WAIT REQUEST(2, bo_wait)
#define DRM_IOCTL_ETHOSU_BO_MMAP_OFFSET REQUEST(3, bo_mmap_offset)
#define DRM_IOCTL_ETHOSU_CMDSTREAM_BO_CREATE REQUEST(4, cmdstream_bo_create)
#define DRM_IOCTL_ETHOSU_SUBMIT REQUEST(5, submit)
#define DRM_IOCTL_ETHOSU_PERFMON_CREATE REQUEST(6, perfmon_create)
#define DRM_IOCTL_ETHOSU_PERFMON_DESTROY REQUEST(7, perfmon_destroy)
#define DRM_IOCTL_ETHOSU_PERFMON_GET_VALUES REQUEST(8, perfmon_get_values)
#define DRM_IOCTL_ETHOSU_PERFMON_SET_GLOBAL REQUEST(9, perfmon_set_global)
