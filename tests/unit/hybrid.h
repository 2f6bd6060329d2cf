/* The sysfs and tracefs of a made-up machine: a hybrid CPU, two memory controllers and an energy meter. */
#pragma once

#include <ftw.h>
#include <sys/stat.h>

#include "daemon/instruments/events/inventory.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

static inline void hybrid_write(const char *folder, const char *name, const char *text) {
        _cleanup_free_ char *path = string_format("%s/%s", folder, name);

        for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
                *slash = 0;
                mkdir(path, 0700);
        }

        _cleanup_fclose_ FILE *file = fopen(path, "w");
        if (!file)
                abort();
        fprintf(file, "%s\n", text);
}

static inline Inventory hybrid_new(void) {
        static const char *const files[][2] = {
                { "cpu_core/type", "4" },
                { "cpu_core/cpus", "0-3" },
                { "cpu_core/format/event", "config:0-7,32-35" },
                { "cpu_core/format/umask", "config:8-15" },
                { "cpu_core/format/edge", "config:18" },
                { "cpu_core/format/any", "config:21" },
                { "cpu_core/format/ldlat", "config1:0-15" },
                { "cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3" },
                { "cpu_atom/type", "10" },
                { "cpu_atom/cpus", "4-7" },
                { "cpu_atom/format/event", "config:0-7" },
                { "cpu_atom/format/umask", "config:8-15" },
                { "cpu_atom/events/mem-loads", "event=0xd0,umask=0x5" },
                { "uncore_imc_0/type", "20" },
                { "uncore_imc_0/format/event", "config:0-7" },
                { "uncore_imc_1/type", "21" },
                { "uncore_imc_1/format/event", "config:0-7" },
                { "power/type", "30" },
                { "power/format/event", "config:0-7" },
                { "power/events/energy-pkg", "event=0x02" },
                { "power/events/energy-pkg.scale", "0.25" },
                { "power/events/energy-pkg.unit", "Joules" },
                { "software/type", "1" },
                { "tracepoint/type", "2" },
                { "breakpoint/type", "5" },
                { "uprobe/type", "8" },
                { "available_events", "sched:sched_switch\n9p:9p_client_req" },
                { "events/sched/sched_switch/id", "316" },
                { "events/9p/9p_client_req/id", "900" },
                { "events/ftrace/function/id", "1" },
        };
        char *folder = mkdtemp(string_copy("/tmp/cpuprof-sysfs-XXXXXX"));

        if (!folder)
                abort();
        for (size_t i = 0; i < ELEMENTSOF(files); i++)
                hybrid_write(folder, files[i][0], files[i][1]);
        return (Inventory){ folder, folder };
}

static inline int hybrid_remove_one(const char *path, const struct stat *status, int type, struct FTW *walk) {
        return remove(path);
}

static inline void hybrid_free(Inventory *inventory) {
        inventory_deinit(inventory);
        nftw(inventory->pmus_path, hybrid_remove_one, 8, FTW_DEPTH | FTW_PHYS);
        free((char *) inventory->pmus_path);
}
