#include "daemon/instruments/events/pfm.h"

#include <ctype.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>

#include "proto/base/library.h"

static bool pfm_load(Pfm *pfm) {
        if (!pfm->tried) {
                pfm->tried = true;
                pfm->library = dlopen("libpfm.so.4", RTLD_NOW | RTLD_NODELETE);
                if (pfm->library && LIBRARY_CALL(pfm->library, pfm_initialize) != PFM_SUCCESS)
                        pfm->library = NULL;
        }
        return pfm->library;
}

/* The library also has made-up PMUs for the kernel's generic events, which are not left to it. */
static bool pmu_is_real(Pfm *pfm, pfm_pmu_t pmu, pfm_pmu_info_t *ret) {
        *ret = (pfm_pmu_info_t){ .size = sizeof(*ret) };
        return LIBRARY_CALL(pfm->library, pfm_get_pmu_info, pmu, ret) == PFM_SUCCESS && ret->is_present &&
               ret->type != PFM_PMU_TYPE_OS_GENERIC;
}

bool pfm_encode(Pfm *pfm, const char *name, struct perf_event_attr *ret) {
        pfm_perf_encode_arg_t argument = { .attr = ret, .size = sizeof(argument) };
        pfm_event_info_t event = { .size = sizeof(event) };
        pfm_pmu_info_t pmu;

        *ret = (struct perf_event_attr){ .size = sizeof(*ret) };
        return pfm_load(pfm) &&
               LIBRARY_CALL(pfm->library, pfm_get_os_event_encoding, name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT,
                            &argument) == PFM_SUCCESS &&
               LIBRARY_CALL(pfm->library, pfm_get_event_info, argument.idx, PFM_OS_NONE, &event) == PFM_SUCCESS &&
               pmu_is_real(pfm, event.pmu, &pmu);
}

static void visit_one(const pfm_pmu_info_t *pmu, const char *event, const char *mask, const char *description,
                      PfmVisitor *visit, void *userdata) {
        bool of_core = pmu->type == PFM_PMU_TYPE_CORE;
        char name[256];

        snprintf(name, sizeof(name), "%s%s%s%s%s", of_core ? "" : pmu->name, of_core ? "" : "::", event,
                 mask ? "." : "", mask ?: "");
        for (char *c = name; *c; c++)
                *c = (char) tolower((unsigned char) *c);
        visit(userdata, name, description ?: "", of_core);
}

static void visit_event(Pfm *pfm, const pfm_pmu_info_t *pmu, int index, PfmVisitor *visit, void *userdata) {
        pfm_event_info_t event = { .size = sizeof(event) };
        bool has_masks = false;

        if (LIBRARY_CALL(pfm->library, pfm_get_event_info, index, PFM_OS_NONE, &event) != PFM_SUCCESS)
                return;
        for (int i = 0; i < event.nattrs; i++) {
                pfm_event_attr_info_t mask = { .size = sizeof(mask) };

                if (LIBRARY_CALL(pfm->library, pfm_get_event_attr_info, index, i, PFM_OS_NONE, &mask) == PFM_SUCCESS &&
                    mask.type == PFM_ATTR_UMASK) {
                        visit_one(pmu, event.name, mask.name, mask.desc, visit, userdata);
                        has_masks = true;
                }
        }
        if (!has_masks)
                visit_one(pmu, event.name, NULL, event.desc, visit, userdata);
}

void pfm_visit(Pfm *pfm, PfmVisitor *visit, void *userdata) {
        pfm_pmu_info_t pmu;

        for (pfm_pmu_t number = PFM_PMU_NONE; pfm_load(pfm) && number < PFM_PMU_MAX; number++)
                if (pmu_is_real(pfm, number, &pmu))
                        for (int index = pmu.first_event; index >= 0;
                             index = LIBRARY_CALL(pfm->library, pfm_get_event_next, index))
                                visit_event(pfm, &pmu, index, visit, userdata);
}
