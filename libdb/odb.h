/*
 * OProfile's sample files, their paths, and the "abi" file that describes their layout.
 *
 *	header		72 bytes in version 0x13 and 88 in 0x12, on a 64-bit machine
 *	descriptor	u32 slots, u32 used nodes + 1, and unused bytes up to 32
 *	slots nodes	u64 key, u32 count, u32 next. Node 0 is unused, so 0 ends a chain
 *	slots u32	the first node of each hash bucket
 *
 * Byte order and padding are the recording machine's. Slots are a power of two and decide the
 * file's length. A key may be in several nodes. The key of an arc has the caller's in its high half
 * and the callee's in its low half.
 *
 * Within a session a file's path is APP/{dep}/IMAGE[/{cg}/CALLEE]/EVENT.COUNT.MASK.TGID.TID.CPU.
 */
#ifndef LIBDB_ODB_H
#define LIBDB_ODB_H

#include <limits.h>

#include <opscope/error.h>
#include <opscope/vec.h>

#include "libdb/catalog.h"

#define ODB_LEGACY 0x12 /* OProfile 0.9.9 */
#define ODB_VERSION 0x13
#define ODB_ABI_FILE "abi"
#define ODB_MAX_SLOTS (UINT32_C(1) << 24)
#define ODB_MAX_PART 1024 /* bytes of a header, a descriptor or a node */

enum odb_field {
	ODB_MAGIC,
	ODB_FILE_VERSION,
	ODB_CPU_TYPE,
	ODB_EVENT,
	ODB_MASK,
	ODB_PERIOD,
	ODB_IS_KERNEL,
	ODB_MHZ,
	ODB_MTIME,
	ODB_CALLEE_IS_KERNEL,
	ODB_ANON_START,
	ODB_CALLEE_ANON_START,
	ODB_NR_FIELDS
};

/* Sizes and offsets, in bytes. */
struct odb_abi {
	uint32_t header_size, header[ODB_NR_FIELDS];
	uint32_t descriptor_size, slots, used;
	uint32_t node_size, key, count, next;
	uint32_t is_little_endian;
};

/* This machine's, for one of the two versions. */
struct odb_abi odb_native_abi(uint32_t version);
/* Every field of what it gives lies within its part of a file. */
int odb_abi_read(struct odb_abi *abi, int dir_fd, const char *path, struct op_error *err);
/* Writes this machine's, for ODB_VERSION. */
int odb_abi_write(int dir_fd, const char *path, struct op_error *err);

struct odb_header {
	uint32_t version, cpu_type;
	uint32_t event, mask, period; /* the event's code in the table of cpu_type */
	bool is_kernel, callee_is_kernel;
	double mhz;
	uint64_t mtime; /* of the image, in seconds; 0 if it has none */
	uint64_t anon_start, callee_anon_start;
};

struct odb_sample {
	uint64_t key, count;
};

/* A zeroed one is empty. */
struct odb_file {
	struct odb_header header;
	OP_VEC(struct odb_sample) samples;
};

static inline void odb_file_free(struct odb_file *file)
{
	op_vec_free(&file->samples);
}

/*
 * Replaces what @file holds. Without @abi, the file must be from a machine like this one. Damage
 * fails with EBADMSG. The message does not name the file.
 */
int odb_file_read(struct odb_file *file, int fd, const struct odb_abi *abi, struct op_error *err);

/*
 * Writes in this machine's layout for the header's version, whole or not at all. The folder must
 * exist. A count above 32 bits takes several nodes.
 */
int odb_file_write(const struct odb_file *file, int dir_fd, const char *path, struct op_error *err);

enum odb_image_kind {
	ODB_ABSENT,
	ODB_ROOT, /* {root}/abs/path */
	ODB_KERN, /* {kern}/name: a module, or no-vmlinux */
	ODB_ANON, /* {anon:name}/TGID.0xSTART.0xEND */
};

struct odb_image {
	enum odb_image_kind kind;
	const char *name; /* under {root}, an absolute path */
	uint32_t tgid;	  /* these three only of ODB_ANON */
	uint64_t start, end;
};

struct odb_path {
	struct odb_image app, image;
	struct odb_image callee; /* ODB_ABSENT unless the file holds arcs, whose caller is image */
	const char *event;
	uint64_t period, mask;
	uint32_t tgid, tid, cpu; /* or OPDB_ALL */
};

/* Cuts up @text, which the names then point into. False if it is not a sample file's path. */
bool odb_path_parse(struct odb_path *path, char *text);

/* Fails if it is too long, or a name would leave its folder or be read back as another. */
int odb_path_format(char text[PATH_MAX], const struct odb_path *path, struct op_error *err);

#endif
