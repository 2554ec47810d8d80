#include "daemon/cgroups.h"

#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/perf_open.h"

#define MAX_DEPTH 64
#define MAX_LISTING ((size_t)64 << 10)
#define RETRY_PAUSE OP_SEC
#define KEPT_FOR (30 * OP_SEC)
#define SEARCH_SHARE 100	    /* searches take at most one part in this of the time */
#define MADE_UP (UINT64_C(1) << 63) /* in the id of one that is known by its path alone */

struct entry {
	uint64_t id;

	struct opd_cgroup *cgroup; /* NULL if it was not found */
	uint64_t time;		   /* when it was last wanted, or sought in vain */
};

void opd_cgroups_init(struct opd_cgroups *cgroups, bool is_live)
{
	*cgroups = (struct opd_cgroups){ OP_MAP(struct entry, cgroup), .is_live = is_live };
}

void opd_cgroup_release(struct opd_cgroup *cgroup)
{
	if (cgroup && !--cgroup->refs)
		free(cgroup);
}

void opd_cgroups_free(struct opd_cgroups *cgroups)
{
	op_table_each(struct entry, entry, &cgroups->known)
		opd_cgroup_release(entry->cgroup);
	op_table_free(&cgroups->known);
	opd_cgroups_init(cgroups, cgroups->is_live);
}

void opd_cgroups_sweep(struct opd_cgroups *cgroups, uint64_t now)
{
	for (uint32_t i = cgroups->is_live ? cgroups->known.count : 0; i-- > 0;) {
		struct entry *entry = op_table_at(&cgroups->known, i);

		if (entry->time + KEPT_FOR > now || (entry->cgroup && entry->cgroup->refs > 1))
			continue;
		opd_cgroup_release(entry->cgroup);
		op_table_remove(&cgroups->known, entry);
	}
}

static struct entry *get_entry(struct opd_cgroups *cgroups, uint64_t id, uint64_t time)
{
	struct entry *entry = cgroups->known.count < OPD_MAX_CGROUPS
				      ? op_table_get(&cgroups->known, &id)
				      : op_table_find(&cgroups->known, &id);

	if (entry)
		entry->time = OP_MAX(entry->time, time);
	return entry;
}

static struct opd_cgroup *add(struct opd_cgroups *cgroups, uint64_t id, const char *path,
			      uint64_t time)
{
	const size_t size = strlen(path) + 1;
	struct entry *entry = size <= PATH_MAX ? get_entry(cgroups, id, time) : NULL;

	if (entry && !entry->cgroup && (entry->cgroup = malloc(sizeof(*entry->cgroup) + size))) {
		entry->cgroup->id = id;
		entry->cgroup->refs = 1;
		memcpy(entry->cgroup->path, path, size);
	}
	return entry ? entry->cgroup : NULL;
}

void opd_cgroups_add(struct opd_cgroups *cgroups, uint64_t id, const char *path, uint64_t time)
{
	add(cgroups, id, path, time);
}

/* Takes the path from the line "NUMBER:@controller:PATH" of a thread's list. "" is cgroup2. */
static bool find_line(const char *listing, const char *controller, char *path)
{
	char mark[32];

	snprintf(mark, sizeof(mark), ":%s:/", controller);
	for (const char *line = listing; *line; line += strspn(line, "\n")) {
		const char *at = line + strspn(line, "0123456789");

		line = strchrnul(line, '\n');
		if (op_starts_with(at, mark)) {
			at += strlen(mark) - 1;
			return op_path(path, "%.*s", (int)(line - at), at) == 0;
		}
	}
	return false;
}

static char *read_listing(uint32_t tid)
{
	char name[64], *listing = NULL;
	struct op_error ignored;

	snprintf(name, sizeof(name), "/proc/%u/cgroup", tid);
	return op_read_file(AT_FDCWD, name, MAX_LISTING, &listing, &ignored) < 0 ? NULL : listing;
}

/* Without cgroup2, or where nothing uses it, systemd has a hierarchy of its own. */
static bool read_path(uint32_t tid, bool is_unified, char *path)
{
	OP_AUTO_FREE char *listing = read_listing(tid);
	bool found = listing && find_line(listing, "", path);

	if (listing && !is_unified && (!found || strcmp(path, "/") == 0))
		found |= find_line(listing, "name=systemd", path);
	if (found && op_ends_with(path, " (deleted)"))
		*strrchr(path, ' ') = '\0';
	return found;
}

struct opd_cgroup *opd_cgroups_of_thread(struct opd_cgroups *cgroups, uint32_t tid, uint64_t time)
{
	char path[PATH_MAX];

	if (!read_path(tid, false, path))
		return NULL;
	return add(cgroups, XXH3_64bits(path, strlen(path)) | MADE_UP, path, time);
}

bool opd_cgroups_can_sample(void)
{
	struct op_perf_request request = {
		.attr = { .size = sizeof(request.attr),
			  .type = PERF_TYPE_SOFTWARE,
			  .config = PERF_COUNT_SW_DUMMY,
			  .sample_type = PERF_SAMPLE_CGROUP,
			  .disabled = 1,
			  .exclude_kernel = 1,
			  .exclude_hv = 1,
			  .cgroup = 1 },
		.cpu = -1,
	};
	OP_AUTO_FREE char *listing = read_listing((uint32_t)getpid());
	OP_AUTO_FD int fd = op_perf_open(&request);
	char path[PATH_MAX];

	return fd >= 0 && !(listing && find_line(listing, "perf_event", path));
}

static int open_hierarchy(void)
{
	OP_AUTO_FILE FILE *mounts = fopen("/proc/self/mounts", "re");
	char line[2 * PATH_MAX];
	struct mntent mount;

	while (mounts && getmntent_r(mounts, &mount, line, sizeof(line)))
		if (strcmp(mount.mnt_type, "cgroup2") == 0)
			return open(mount.mnt_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return -1;
}

/* An id is the inode of the cgroup's folder. @path is that of @dir, and is left as it was. */
static void add_tree(struct opd_cgroups *cgroups, DIR *dir, char *path, unsigned int depth,
		     uint64_t time)
{
	const size_t size = strlen(path);
	struct stat st;

	if (fstat(dirfd(dir), &st) == 0)
		add(cgroups, st.st_ino, size ? path : "/", time);
	for (const struct dirent *entry; depth < MAX_DEPTH && (entry = readdir(dir));) {
		const char *name = entry->d_name;

		if (entry->d_type != DT_DIR || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
		    size + 1 + strlen(name) >= PATH_MAX)
			continue;

		OP_AUTO_DIR DIR *child = op_open_dir(dirfd(dir), name);

		snprintf(path + size, PATH_MAX - size, "/%s", name);
		if (child)
			add_tree(cgroups, child, path, depth + 1, time);
		path[size] = '\0';
	}
}

static void search(struct opd_cgroups *cgroups, int root, uint64_t time)
{
	const uint64_t start = op_clock(CLOCK_THREAD_CPUTIME_ID);
	OP_AUTO_DIR DIR *dir = op_now() < cgroups->next_search ? NULL : op_open_dir(root, ".");
	char path[PATH_MAX] = "";

	if (!dir)
		return;
	add_tree(cgroups, dir, path, 0, time);
	cgroups->next_search =
		op_now() + (op_clock(CLOCK_THREAD_CPUTIME_ID) - start) * SEARCH_SHARE;
}

/* The thread may have moved since its sample, so /proc is checked wherever that can be done. */
static void look_up(struct opd_cgroups *cgroups, uint64_t id, uint32_t tid, uint64_t time)
{
	OP_AUTO_FD int root = open_hierarchy();
	char path[PATH_MAX];
	struct stat st;

	if (read_path(tid, true, path) &&
	    (root < 0 || op_starts_with(path, "/..") ||
	     fstatat(root, path + 1, &st, AT_EMPTY_PATH) < 0 || st.st_ino == id))
		add(cgroups, id, path, time);
	else if (root >= 0)
		search(cgroups, root, time);
}

struct opd_cgroup *opd_cgroups_by_id(struct opd_cgroups *cgroups, uint64_t id, uint32_t tid,
				     uint64_t time)
{
	const struct entry *entry = op_table_find(&cgroups->known, &id);
	const bool is_known = entry && entry->cgroup;

	if (!is_known && (!cgroups->is_live || (entry && time < entry->time + RETRY_PAUSE)))
		return NULL;
	if (!get_entry(cgroups, id, time))
		return NULL;
	if (!is_known)
		look_up(cgroups, id, tid, time);
	entry = op_table_find(&cgroups->known, &id);
	return entry->cgroup;
}
