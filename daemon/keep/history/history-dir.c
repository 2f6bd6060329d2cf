#include "daemon/keep/history/history-dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/keep/history/coarsen.h"
#include "daemon/keep/history/plan.h"
#include "daemon/keep/history/thin.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/model/profile-select.h"

#define SUMMARY_ROWS 128
/* A slice with no more stacks than this is as cheap to read as its summary would be. */
#define UNSUMMARIZED_MAX_STACKS 64
/* The finest slices are written the most often, and a series reads few of them. */
#define UNSUMMARIZED_FINEST_MAX_STACKS 1024
#define THINNING_TRIES_MAX 4
/* A crash can only have harmed the newest slices of each level. The rest are tested when they are read. */
#define VERIFIED_AT_START_BYTES (512 * KIB)
/* A level is of use only if several of its slices fit into the limits. */
#define SLICES_PER_AGE_MIN 4
#define SLICES_PER_SIZE_MIN 4

DEFINE_CLEANUP(DIR *, closedir)

/* Returns whether the failure is the file's own, and so will last. */
static bool blame_slice(SliceFile *slice, int r) {
        char name[SLICE_NAME_MAX_BYTES];

        if (r == -ENOMEM || r == -EMFILE || r == -ENFILE)
                return false;
        slice->state = r == -ENOENT ? SLICE_GONE : SLICE_DAMAGED;
        if (slice->state == SLICE_DAMAGED)
                log_warning("skipping the history slice %s: %s", slice_name(slice, name),
                            r == -EBADMSG           ? "it is damaged"
                            : r == -EPROTONOSUPPORT ? "its format is that of another release"
                                                    : strerror(-r));
        return true;
}

int history_dir_read(const HistoryDir *dir, SliceFile *slice, SlicePart part, Profile **ret_profile, Error *error) {
        int r = slice_read(dir->dir_fd, slice, part, ret_profile);

        if (r < 0 && !blame_slice(slice, r))
                return error_set(error, r, "limit", "cannot read history: %m");
        return r >= 0;
}

static int list_slices(int dir_fd, Catalog *catalog) {
        _cleanup_close_ int fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        _cleanup_(closedirp) DIR *folder = fd < 0 ? NULL : fdopendir(fd);

        if (!folder)
                return -errno;
        TAKE_FD(fd);

        for (const struct dirent *entry; (errno = 0, entry = readdir(folder));) {
                struct stat status;
                SliceFile slice;

                if (!slice_from_name(entry->d_name, &slice))
                        continue;
                /* One that cannot be examined still holds its number. */
                bool known = fstatat(dir_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0;
                slice.size_bytes = slice_disk_bytes(known ? (uint64_t) status.st_size : 0);
                catalog_add(catalog, &slice);
        }
        return -errno;
}

static void verify_newest(int dir_fd, SliceFiles *slices) {
        uint64_t size_bytes = 0;

        for (size_t i = slices->n; i-- > 0 && size_bytes < VERIFIED_AT_START_BYTES;) {
                int r = slice_verify(dir_fd, &slices->items[i]);

                if (r < 0)
                        blame_slice(&slices->items[i], r);
                size_bytes += slices->items[i].size_bytes;
        }
}

/* A new folder must survive a power cut as its files do. */
static int make_folder(const char *path) {
        if (mkdir(path, 0700) < 0)
                return errno == EEXIST ? 0 : -errno;

        _cleanup_free_ char *above = string_format("%s/..", path);
        _cleanup_close_ int fd = open(above, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0)
                (void) fsync(fd);
        return 0;
}

int history_dir_open(HistoryDir *dir, const char *state_dir, Error *error) {
        _cleanup_free_ char *path = string_format("%s/history", state_dir);
        struct stat status;

        int r = make_folder(state_dir) ?: make_folder(path);
        if (r < 0)
                return error_set(error, r, "history", "cannot create %s: %m", path);

        _cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || fstat(fd, &status) < 0)
                return error_set(error, errno, "history", "cannot open %s: %m", path);
        if (status.st_uid != geteuid())
                return error_set(error, EPERM, "history",
                                 "%s belongs to another user, who could read it; give it to the daemon's user", path);
        if (status.st_mode & 0077 && fchmod(fd, 0700) < 0)
                return error_set(error, errno, "history", "cannot close %s to other users: %m", path);
        if (flock(fd, LOCK_EX | LOCK_NB) < 0)
                return errno == EWOULDBLOCK ? error_set(error, EBUSY, "history",
                                                        "another cpuprofd uses %s; give each its own --state-dir", path)
                                            : error_set(error, errno, "history", "cannot lock %s: %m", path);

        r = list_slices(fd, &dir->catalog);
        if (r < 0) {
                catalog_deinit(&dir->catalog);
                return error_set(error, r, "history", "cannot list %s: %m", path);
        }
        dir->dir_fd = TAKE_FD(fd);
        unlinkat(dir->dir_fd, SLICE_UNFINISHED_NAME, 0);
        for (unsigned level = 0; level < LEVELS; level++)
                verify_newest(dir->dir_fd, &dir->catalog.levels[level]);
        return 0;
}

void history_dir_close(HistoryDir *dir) {
        closep(&dir->dir_fd);
        catalog_deinit(&dir->catalog);
}

static int encode_thinned(const Profile *profile, bool needs_copy, size_t max_rows, const Profile *summary,
                          Bytes *file) {
        _cleanup_(profile_freep) Profile *thinned =
                needs_copy || max_rows < profile->samples.n ? profile_thin(profile, max_rows) : NULL;

        return slice_encode(thinned ?: profile, summary, file);
}

/* Size is known only after compression, and falls more slowly than the number of stacks, which share their names. */
static int encode_within(const Profile *profile, bool needs_copy, unsigned level, size_t max_bytes, Bytes *file) {
        size_t max_rows = MIN(slice_levels[level].max_rows, profile->samples.n);
        _cleanup_(profile_freep) Profile *summary = NULL;

        if (profile_end(profile, ROW_STACK) > (level == 0 ? UNSUMMARIZED_FINEST_MAX_STACKS : UNSUMMARIZED_MAX_STACKS)) {
                _cleanup_(profile_freep) Profile *innermost = profile_summarize(profile);

                summary = profile_thin(innermost, SUMMARY_ROWS);
        }
        for (unsigned tries = 1;; tries++) {
                int r = encode_thinned(profile, needs_copy, max_rows, summary, file);

                if ((r == 0 && file->n <= max_bytes) || tries == THINNING_TRIES_MAX)
                        return r;

                double fit = r < 0 ? 0.1 : (double) max_bytes / (double) file->n;
                max_rows = (size_t) ((double) max_rows * 0.9 * fit * sqrt(fit));
        }
}

int history_dir_write(HistoryDir *dir, SliceFile slice, Profile *profile, const Retention *retention, Error *error) {
        const Level *level = &slice_levels[slice.level];
        _cleanup_(array_cleanup) Bytes file = {};

        bool needs_copy = profile_coarsen(profile, level->max_processes, retention->keep_cmdlines);
        size_t max_bytes = MIN(level->max_bytes, retention->max_size_bytes / SLICES_PER_SIZE_MIN);
        int r = encode_within(profile, needs_copy, slice.level, max_bytes, &file)
                        ?: slice_write(dir->dir_fd, &slice, &file);
        if (r < 0)
                return error_set(error, r, "history", "cannot write to the state directory: %m");

        slice.size_bytes = slice_disk_bytes(file.n);
        catalog_add(&dir->catalog, &slice);
        return 0;
}

int history_dir_append(HistoryDir *dir, Profile *profile, const Retention *retention, Error *error) {
        uint64_t number = catalog_summarize(&dir->catalog).last + 1;
        SliceFile slice = { .first = number, .last = number, .start_ns = profile->start_ns, .end_ns = profile->end_ns };

        return history_dir_write(dir, slice, profile, retention, error);
}

/* Finds the level's next slice, if all that it will sum has been written. */
static bool find_complete(const Catalog *catalog, unsigned level, SliceFile *ret) {
        const SliceFiles *finer = &catalog->levels[level - 1];
        uint64_t length_ns = slice_levels[level].length_ns, next = 1;

        for (unsigned above = level; above < LEVELS; above++)
                if (catalog->levels[above].n > 0)
                        next = MAX(next, catalog->levels[above].items[catalog->levels[above].n - 1].last + 1);

        size_t i = catalog_seek(catalog, level - 1, next);
        if (i == finer->n)
                return false;

        *ret = finer->items[i];
        ret->level = level;
        ret->state = SLICE_SOUND;
        for (i++; i < finer->n; i++) {
                const SliceFile *slice = &finer->items[i];

                if (slice->start_ns / length_ns != ret->start_ns / length_ns || slice->start_ns < ret->end_ns)
                        return true;
                ret->last = slice->last;
                ret->end_ns = slice->end_ns;
        }
        return ret->end_ns % length_ns == 0;
}

/* Returns 0 if a slice proved unusable, and the sum must be planned again. */
static int try_sum(HistoryDir *dir, const SliceFile *target, const Retention *retention, Error *error) {
        _cleanup_(profile_freep) Profile *sum = profile_new(0);
        _cleanup_(plan_deinit) Plan plan = {};

        plan_sum(&plan, &dir->catalog, target);
        ARRAY_FOREACH(slice, &plan.slices) {
                _cleanup_(profile_freep) Profile *part = NULL;
                int r = history_dir_read(dir, *slice, PART_FULL, &part, error);

                if (r <= 0)
                        return r;
                profile_match_frequency(part, sum);
                part->start_ns = target->start_ns;
                profile_add(sum, part, &(Query){});
        }
        /* A gauge has kept the time of its reading. */
        ARRAY_FOREACH(sample, &sum->samples)
                sample->time_ns = target->start_ns;
        sum->start_ns = target->start_ns;
        sum->end_ns = target->end_ns;
        return history_dir_write(dir, *target, sum, retention, error) ?: 1;
}

int history_dir_roll_up(HistoryDir *dir, const Retention *retention, Error *error) {
        for (unsigned level = 1; level < LEVELS; level++) {
                if (slice_levels[level].length_ns > retention->max_age_ns / SLICES_PER_AGE_MIN)
                        break;
                for (SliceFile slice; find_complete(&dir->catalog, level, &slice);) {
                        int r = try_sum(dir, &slice, retention, error);

                        if (r < 0)
                                return r;
                }
        }
        return 0;
}

static bool remove_slice(HistoryDir *dir, const SliceFile *slice) {
        SliceFiles *slices = &dir->catalog.levels[slice->level];
        char name[SLICE_NAME_MAX_BYTES];

        if (unlinkat(dir->dir_fd, slice_name(slice, name), 0) < 0 && errno != ENOENT)
                return false;
        array_remove(slices, (size_t) (slice - slices->items), 1);
        return true;
}

static bool is_older(uint64_t time_ns, uint64_t age_ns, uint64_t now_ns) {
        return now_ns > time_ns && now_ns - time_ns > age_ns;
}

static bool has_expired(const Catalog *catalog, const SliceFile *slice, const Retention *retention, uint64_t now_ns) {
        if (is_older(slice->end_ns, retention->max_age_ns, now_ns))
                return true;
        /* Finer slices can answer for the part that is still wanted. A level's newest would only be summed again. */
        if (is_older(slice->start_ns, retention->max_age_ns, now_ns) && catalog_has_finer(catalog, slice))
                return slice != array_last(&catalog->levels[slice->level]);
        return is_older(slice->end_ns, slice_levels[slice->level].keep_ns, now_ns) &&
               catalog_has_coarser(catalog, slice);
}

/* Detail goes before time does: the largest level gives up a slice that a coarser one holds too. Failing that, the
 * slice that was written first goes. */
static const SliceFile *choose_for_space(const Catalog *catalog) {
        const SliceFile *oldest = NULL, *largest = NULL;
        uint64_t largest_bytes = 0;

        for (const SliceFiles *slices = catalog->levels; slices < catalog->levels + LEVELS; slices++) {
                uint64_t size_bytes = 0;

                if (slices->n == 0)
                        continue;
                ARRAY_FOREACH(slice, slices)
                        size_bytes += slice->size_bytes;
                if (size_bytes > largest_bytes) {
                        largest_bytes = size_bytes;
                        largest = slices->items;
                }
                if (!oldest || slices->items->last < oldest->last)
                        oldest = slices->items;
        }
        return largest && catalog_has_coarser(catalog, largest) ? largest : oldest;
}

void history_dir_expire(HistoryDir *dir, const Retention *retention, uint64_t now_ns) {
        Catalog *catalog = &dir->catalog;

        for (unsigned level = LEVELS; level-- > 0;)
                for (size_t i = 0; i < catalog->levels[level].n;) {
                        const SliceFile *slice = &catalog->levels[level].items[i];

                        if (!has_expired(catalog, slice, retention, now_ns) || !remove_slice(dir, slice))
                                i++;
                }

        for (uint64_t size_bytes = catalog_summarize(catalog).size_bytes; size_bytes > retention->max_size_bytes;) {
                const SliceFile *slice = choose_for_space(catalog);

                size_bytes -= slice->size_bytes;
                if (!remove_slice(dir, slice))
                        return;
        }
}
