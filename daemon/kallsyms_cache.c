#include "daemon/kallsyms_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <opscope/file.h>

#define FILE_NAME "kernel-symbols"
#define MAGIC "OPKSYM1"

struct header {
	char magic[sizeof(MAGIC)];
	char boot_id[OPD_BOOT_ID_SIZE];
	uint64_t nr_entries, names_size, last_rank;
	uint64_t checksum;
};

static bool is_ours_alone(int fd, struct stat *st)
{
	return fstat(fd, st) == 0 && st->st_uid == geteuid() &&
	       !(st->st_mode & (S_IWGRP | S_IWOTH));
}

static int enter(int parent, const char *name)
{
	OP_AUTO_FD int fd = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat st;

	return fd >= 0 && is_ours_alone(fd, &st) ? op_take_fd(&fd) : -1;
}

static int enter_below(int parent, const char *name, bool may_create)
{
	if (may_create)
		mkdirat(parent, name, S_IRWXU);
	return enter(parent, name);
}

/* sudo may leave root with another's HOME, where it must neither trust nor leave anything. */
static int open_folder(bool may_create)
{
	const char *chosen = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
	OP_AUTO_FD int caches = -1;

	if (chosen && *chosen == '/') {
		caches = enter(AT_FDCWD, chosen);
	} else if (home && *home == '/') {
		OP_AUTO_FD int fd = enter(AT_FDCWD, home);

		caches = enter_below(fd, ".cache", may_create);
	}
	return enter_below(caches, "opscope", may_create);
}

static uint64_t checksum_of(const void *entries, const void *names, const struct header *header)
{
	const uint64_t of_entries = XXH3_64bits_withSeed(
		entries, header->nr_entries * sizeof(struct opd_ksym), header->last_rank);

	return XXH3_64bits_withSeed(names, header->names_size, of_entries);
}

static bool read_header(int fd, const struct opd_boot *boot, struct header *header)
{
	struct stat st;

	if (!is_ours_alone(fd, &st) ||
	    op_read_at(fd, header, sizeof(*header), 0) != sizeof(*header))
		return false;

	const uint64_t body = (uint64_t)st.st_size - sizeof(*header);

	return memcmp(header->magic, MAGIC, sizeof(MAGIC)) == 0 &&
	       memcmp(header->boot_id, boot->id, sizeof(boot->id)) == 0 && header->names_size &&
	       header->nr_entries <= body / sizeof(struct opd_ksym) &&
	       header->names_size == body - header->nr_entries * sizeof(struct opd_ksym);
}

static bool read_table(int fd, const struct opd_boot *boot, struct opd_ksyms *table)
{
	struct header header;

	if (!read_header(fd, boot, &header) ||
	    op_vec_reserve(&table->entries, header.nr_entries) < 0)
		return false;

	const size_t size = header.nr_entries * sizeof(struct opd_ksym);
	char *names = op_buf_extend(&table->names, header.names_size);

	if (!names || op_read_at(fd, table->entries.at, size, sizeof(header)) != (ssize_t)size ||
	    op_read_at(fd, names, header.names_size, sizeof(header) + size) !=
		    (ssize_t)header.names_size ||
	    header.checksum != checksum_of(table->entries.at, names, &header) ||
	    names[header.names_size - 1])
		return false;
	table->entries.count = header.nr_entries;
	table->last_rank = (unsigned int)header.last_rank;
	op_vec_each(entry, &table->entries) {
		if (entry->name >= header.names_size)
			return false;
		entry->address += boot->stext;
	}
	return true;
}

void opd_ksyms_recall(struct opd_ksyms *table, const struct opd_boot *boot)
{
	OP_AUTO_FD int folder = open_folder(false);
	OP_AUTO_FD int fd = folder < 0 ? -1 : op_open_regular(folder, FILE_NAME, O_NOFOLLOW);

	if (fd >= 0 && !read_table(fd, boot, table))
		opd_ksyms_free(table);
}

static bool write_table(int fd, const struct opd_boot *boot, const struct opd_ksyms *table)
{
	struct header header = { MAGIC, .nr_entries = table->entries.count,
				 .names_size = table->names.size, .last_rank = table->last_rank };
	const size_t size = header.nr_entries * sizeof(struct opd_ksym);
	OP_AUTO_FREE struct opd_ksym *entries = malloc(size);

	if (!entries)
		return false;
	for (size_t i = 0; i < header.nr_entries; i++) {
		entries[i] = table->entries.at[i];
		entries[i].address -= boot->stext;
	}
	memcpy(header.boot_id, boot->id, sizeof(boot->id));
	header.checksum = checksum_of(entries, table->names.bytes, &header);
	return op_write_all(fd, &header, sizeof(header)) == 0 &&
	       op_write_all(fd, entries, size) == 0 &&
	       op_write_all(fd, table->names.bytes, header.names_size) == 0;
}

/* A file that is still being written, or whose writer died, fails its checks: no draft is left. */
void opd_ksyms_remember(const struct opd_ksyms *table, const struct opd_boot *boot)
{
	OP_AUTO_FD int folder = table->names.size ? open_folder(true) : -1;

	if (folder < 0)
		return;
	unlinkat(folder, FILE_NAME, 0);

	OP_AUTO_FD int fd = openat(folder, FILE_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				   S_IRUSR | S_IWUSR);

	if (fd >= 0 && !write_table(fd, boot, table))
		unlinkat(folder, FILE_NAME, 0);
}
