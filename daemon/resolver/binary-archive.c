/* A library that is mapped straight from an archive, such as a zip or an apk, lies there uncompressed and starts at a
 * page. So whatever the archive's format, its header is found by looking back from its code. */
#include <fcntl.h>

#include "daemon/resolver/binary.h"

#define MEMBERS_MAX 64
#define PAGES_BACK_MAX 65536

static bool member_holds(Binary *member, uint64_t offset) {
        return binary_load(member) && image_code_address(member->image, offset, &(uint64_t){ 0 });
}

static Binary *archive_search(Binary *archive, uint64_t offset) {
        uint64_t page_bytes = (uint64_t) getpagesize(), page = offset / page_bytes;

        for (size_t n = 0; page > 0 && n < PAGES_BACK_MAX; n++, page--) {
                AttachCommand command = archive->attached;

                if (file_starts_elf(archive->archive_fd, page * page_bytes) <= 0)
                        continue;
                command.copy = false;

                Binary *member = binary_new(&command, fcntl(archive->archive_fd, F_DUPFD_CLOEXEC, 0), archive->status);
                member->file_offset = page * page_bytes;
                if (member_holds(member, offset))
                        return member;
                binary_free(member);
                break;
        }
        return NULL;
}

/* After one search in vain, the file is taken for one in which a JIT keeps code. */
Binary *binary_at(Binary *binary, uint64_t offset) {
        if (binary && binary->fd >= 0)
                binary_load(binary);
        if (!binary || binary->is_elf)
                return binary;

        ARRAY_FOREACH(member, &binary->members)
                if (member_holds(*member, offset))
                        return *member;

        Binary *found =
                binary->archive_fd >= 0 && binary->members.n < MEMBERS_MAX ? archive_search(binary, offset) : NULL;
        if (found)
                array_push(&binary->members, found);
        else
                closep(&binary->archive_fd);
        return found ?: binary;
}
