/* Reading and writing one of OProfile's sample files. The layout is in odb.h. */
#include "libdb/odb.h"

#include <inttypes.h>
#include <sys/stat.h>

#include <opscope/file.h>

#define MAGIC "DAE\n"
#define FIRST_SLOTS 128
#define BUCKET_SIZE 4
#define CHUNK_SIZE (64 << 10)

static uint64_t get(const struct odb_abi *abi, const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | bytes[abi->is_little_endian ? size - 1 - i : i];
	return value;
}

static uint32_t get32(const struct odb_abi *abi, const uint8_t *bytes)
{
	return (uint32_t)get(abi, bytes, sizeof(uint32_t));
}

static uint64_t nodes_at(const struct odb_abi *abi)
{
	return (uint64_t)abi->header_size + abi->descriptor_size;
}

static uint64_t length_for(const struct odb_abi *abi, uint64_t slots)
{
	return nodes_at(abi) + slots * (abi->node_size + BUCKET_SIZE);
}

static struct odb_header get_header(const struct odb_abi *abi, const uint8_t *bytes)
{
	const uint32_t *at = abi->header;
	const uint64_t mhz = get(abi, bytes + at[ODB_MHZ], 8);
	struct odb_header header = {
		.version = get32(abi, bytes + at[ODB_FILE_VERSION]),
		.cpu_type = get32(abi, bytes + at[ODB_CPU_TYPE]),
		.event = get32(abi, bytes + at[ODB_EVENT]),
		.mask = get32(abi, bytes + at[ODB_MASK]),
		.period = get32(abi, bytes + at[ODB_PERIOD]),
		.is_kernel = get32(abi, bytes + at[ODB_IS_KERNEL]),
		.callee_is_kernel = get32(abi, bytes + at[ODB_CALLEE_IS_KERNEL]),
		.mtime = get(abi, bytes + at[ODB_MTIME], 8),
		.anon_start = get(abi, bytes + at[ODB_ANON_START], 8),
		.callee_anon_start = get(abi, bytes + at[ODB_CALLEE_ANON_START], 8),
	};

	memcpy(&header.mhz, &mhz, sizeof(mhz));
	return header;
}

static bool is_known(uint32_t version)
{
	return version == ODB_LEGACY || version == ODB_VERSION;
}

static int check_version(uint32_t version, struct op_error *err)
{
	if (is_known(version))
		return 0;
	if (is_known(__builtin_bswap32(version)))
		return op_fail(
			err, EBADMSG,
			"it has another byte order, so it needs the recording machine's abi file");
	return op_fail(err, EBADMSG,
		       "it has version 0x%" PRIx32 ", and only 0x%x and 0x%x can be read", version,
		       ODB_LEGACY, ODB_VERSION);
}

/* Gives the nodes in use, node 0 among them. */
static int check_table(const struct odb_abi *abi, const uint8_t *head, uint64_t length,
		       struct op_error *err)
{
	const uint32_t slots = get32(abi, head + abi->header_size + abi->slots);
	const uint32_t used = get32(abi, head + abi->header_size + abi->used);

	if (!slots || slots & (slots - 1) || used > slots)
		return op_fail(err, EBADMSG,
			       "it is damaged or needs another abi file: it claims %" PRIu32
			       " nodes in %" PRIu32 " slots",
			       used, slots);
	if (length != length_for(abi, slots))
		return op_fail(err, EBADMSG,
			       "it is damaged or needs another abi file: it has %" PRIu64
			       " bytes, not %" PRIu64,
			       length, length_for(abi, slots));
	if (slots > ODB_MAX_SLOTS)
		return op_fail(err, EBADMSG, "it has more than the limit of %" PRIu32 " slots",
			       ODB_MAX_SLOTS);
	return (int)used;
}

static int read_nodes(struct odb_file *file, int fd, const struct odb_abi *abi, size_t used,
		      struct op_error *err)
{
	uint8_t bytes[CHUNK_SIZE];

	for (size_t done = 1, step; done < used; done += step) {
		step = OP_MIN(used - done, sizeof(bytes) / abi->node_size);

		const size_t size = step * abi->node_size;
		const ssize_t got =
			op_read_at(fd, bytes, size, nodes_at(abi) + done * abi->node_size);

		if (got < 0)
			return op_fail_errno(err, "it cannot be read");
		if ((size_t)got != size)
			return op_fail(err, EBADMSG, "it shrank while it was read");
		for (const uint8_t *node = bytes; node < bytes + size; node += abi->node_size) {
			const struct odb_sample sample = { get(abi, node + abi->key, 8),
							   get32(abi, node + abi->count) };

			if (sample.count && op_vec_push(&file->samples, sample) < 0)
				return op_nomem(err);
		}
	}
	return 0;
}

int odb_file_read(struct odb_file *file, int fd, const struct odb_abi *abi, struct op_error *err)
{
	uint8_t head[2 * ODB_MAX_PART] = { 0 };
	struct odb_abi native = odb_native_abi(ODB_VERSION);
	struct stat st;
	const ssize_t size = op_read_at(fd, head, sizeof(head), 0);

	file->samples.count = 0;
	if (size < 0 || fstat(fd, &st) < 0)
		return op_fail_errno(err, "it cannot be read");
	if (!abi) {
		native = odb_native_abi(get32(&native, head + native.header[ODB_FILE_VERSION]));
		abi = &native;
	}
	if ((uint64_t)size < nodes_at(abi))
		return op_fail(err, EBADMSG, "it is cut short, at %zd bytes", size);
	if (memcmp(head + abi->header[ODB_MAGIC], MAGIC, strlen(MAGIC)) != 0)
		return op_fail(err, EBADMSG, "it does not begin as OProfile's sample files do");
	file->header = get_header(abi, head);

	const int used = check_version(file->header.version, err)
				 ?: check_table(abi, head, (uint64_t)st.st_size, err);

	return used < 0 ? used : read_nodes(file, fd, abi, (size_t)used, err);
}

static void put32(uint8_t *bytes, uint32_t value)
{
	memcpy(bytes, &value, sizeof(value));
}

static void put_header(uint8_t *bytes, const uint32_t *at, const struct odb_header *header)
{
	memcpy(bytes + at[ODB_MAGIC], MAGIC, sizeof(MAGIC) - 1);
	put32(bytes + at[ODB_FILE_VERSION], header->version);
	put32(bytes + at[ODB_CPU_TYPE], header->cpu_type);
	put32(bytes + at[ODB_EVENT], header->event);
	put32(bytes + at[ODB_MASK], header->mask);
	put32(bytes + at[ODB_PERIOD], header->period);
	put32(bytes + at[ODB_IS_KERNEL], header->is_kernel);
	put32(bytes + at[ODB_CALLEE_IS_KERNEL], header->callee_is_kernel);
	memcpy(bytes + at[ODB_MHZ], &header->mhz, 8);
	memcpy(bytes + at[ODB_MTIME], &header->mtime, 8);
	memcpy(bytes + at[ODB_ANON_START], &header->anon_start, 8);
	memcpy(bytes + at[ODB_CALLEE_ANON_START], &header->callee_anon_start, 8);
}

/* Gives the nodes in use. */
static uint32_t put_nodes(uint8_t *nodes, uint32_t slots, const struct odb_abi *abi,
			  const struct odb_file *file)
{
	uint8_t *buckets = nodes + (size_t)slots * abi->node_size;
	uint32_t used = 1;

	op_vec_each(sample, &file->samples) {
		const uint32_t halves = (uint32_t)(sample->key ^ sample->key >> 32);
		uint8_t *bucket = buckets + (size_t)((halves ^ halves >> 8) % slots) * BUCKET_SIZE;

		for (uint64_t left = sample->count; left; left -= OP_MIN(left, UINT32_MAX)) {
			uint8_t *node = nodes + (size_t)used * abi->node_size;

			memcpy(node + abi->key, &sample->key, sizeof(sample->key));
			put32(node + abi->count, (uint32_t)OP_MIN(left, UINT32_MAX));
			memcpy(node + abi->next, bucket, BUCKET_SIZE);
			put32(bucket, used++);
		}
	}
	return used;
}

int odb_file_write(const struct odb_file *file, int dir_fd, const char *path, struct op_error *err)
{
	const struct odb_abi abi = odb_native_abi(file->header.version);
	uint64_t needed = 1;
	uint32_t slots = FIRST_SLOTS;

	op_vec_each(sample, &file->samples)
		needed += sample->count / UINT32_MAX + (sample->count % UINT32_MAX != 0);
	if (needed > ODB_MAX_SLOTS)
		return op_fail(err, EFBIG, "%s would have more than the limit of %" PRIu32 " slots",
			       path, ODB_MAX_SLOTS);
	while (slots < needed)
		slots *= 2;

	const size_t size = (size_t)length_for(&abi, slots);
	OP_AUTO_FREE uint8_t *bytes = calloc(size, 1);

	if (!bytes)
		return op_nomem(err);
	put_header(bytes, abi.header, &file->header);
	put32(bytes + abi.header_size + abi.slots, slots);
	put32(bytes + abi.header_size + abi.used,
	      put_nodes(bytes + nodes_at(&abi), slots, &abi, file));
	return op_replace_file(dir_fd, path, bytes, size, err);
}
