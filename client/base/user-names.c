#include "client/base/user-names.h"

#include <pwd.h>
#include <stdio.h>

void user_names_deinit(UserNames *users) {
        pool_deinit(&users->names);
        table_deinit(&users->by_uid);
}

const char *user_names_get(UserNames *users, uint32_t uid, bool is_local) {
        if (users->by_uid.n == 0)
                users->by_uid = TABLE_INIT(uint32_t, uint32_t);

        uint32_t *id = table_put(&users->by_uid, &uid);
        if (!*id) {
                const struct passwd *account = is_local ? getpwuid(uid) : NULL;
                char number[16];

                snprintf(number, sizeof(number), "%u", uid);
                *id = pool_add_text(&users->names, account ? account->pw_name : uid == 0 ? "root" : number);
        }
        return pool_get(&users->names, *id);
}
