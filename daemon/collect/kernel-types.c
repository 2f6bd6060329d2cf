#include "daemon/collect/kernel-types.h"

#include "proto/base/file.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/pool.h"

DEFINE_CLEANUP(struct btf *, btf__free)

typedef struct Selection {
        struct btf *to;
        const struct btf *from;
        int *ids; /* by the ID in `from`; 0 until it is copied */
} Selection;

/* Where it has the ID of its `index`th part, or NULL after the last. */
static __u32 *type_reference(const struct btf_type *type, unsigned index) {
        if (btf_is_composite(type))
                return index < btf_vlen(type) ? &btf_members(type)[index].type : NULL;
        if (btf_is_array(type))
                return index == 0 ? &btf_array(type)->type : index == 1 ? &btf_array(type)->index_type : NULL;
        return index == 0 && (btf_is_mod(type) || btf_is_typedef(type) || btf_is_ptr(type)) ? (__u32 *) &type->type
                                                                                            : NULL;
}

/* Returns the copy's ID. A relocation never goes through a pointer, so all point at void. */
static int type_copy(Selection *selection, __u32 id) {
        const struct btf_type *type = btf__type_by_id(selection->from, id);
        const __u32 *reference;

        if (id == 0 || selection->ids[id])
                return selection->ids[id];

        int copy = selection->ids[id] = btf__add_type(selection->to, selection->from, type);
        for (unsigned i = 0; copy > 0 && (reference = type_reference(type, i)); i++) {
                int part = btf_is_ptr(type) ? 0 : type_copy(selection, *reference);

                if (part < 0)
                        return part;
                *type_reference(btf__type_by_id(selection->to, (__u32) copy), i) = (__u32) part;
        }
        return copy;
}

/* "" unless a relocation can start at it. */
static const char *type_name(const struct btf *btf, __u32 id) {
        const struct btf_type *type = btf__type_by_id(btf, id);

        return btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type)
                       ? btf__name_by_offset(btf, type->name_off)
                       : "";
}

int kernel_types_write(int fd, const struct btf *wanted) {
        _cleanup_(btf__freep) struct btf *kernel = btf__load_vmlinux_btf(), *few = btf__new_empty();
        _cleanup_(pool_deinit) Pool names = {};
        __u32 size_bytes;

        if (!kernel || !few)
                return -errno;

        for (__u32 id = 1; id < btf__type_cnt(wanted); id++) {
                const char *name = type_name(wanted, id), *flavour = strstr(name, "___");

                pool_add(&names, name, flavour ? (size_t) (flavour - name) : strlen(name));
        }

        _cleanup_free_ int *ids = memory_new(int, btf__type_cnt(kernel));
        for (__u32 id = 1; id < btf__type_cnt(kernel); id++) {
                const char *name = type_name(kernel, id);
                int r = pool_find(&names, name, strlen(name)) ? type_copy(&(Selection){ few, kernel, ids }, id) : 0;

                if (r < 0)
                        return r;
        }

        const void *bytes = btf__raw_data(few, &size_bytes);
        return bytes ? fd_write_all(fd, bytes, size_bytes) : -ENOMEM;
}
