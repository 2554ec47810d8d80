/*
 * Code that the kernel generates while we watch: BPF programs and trampolines, as
 * PERF_RECORD_KSYMBOL tells of them.
 *
 * Its addresses are soon used again, and a session has one name for an offset. So a sample in it
 * gets an offset in the kernel's image that is made from the name, and that no address can have:
 *
 *	bits 63-62	01
 *	bits 61-24	a hash of the name and size
 *	bits 23-0	the distance from the start of the code
 *
 * Code that is older than the collector keeps its address for an offset. If it goes before
 * /proc/kallsyms is read, the record of its going gives the name.
 */
#ifndef DAEMON_KSYMBOLS_H
#define DAEMON_KSYMBOLS_H

#include <linux/perf_event.h>
#include <pthread.h>

#include <opscope/table.h>
#include <opscope/vec.h>

#define OPD_KSYMBOL_NAME_SIZE 512

struct opd_ksymbol {
	uint64_t start; /* an address or an offset */

	uint32_t size;
	char *name;
};

struct opd_loaded_ksymbol {
	struct opd_ksymbol code;
	uint64_t offset;
	uint64_t era; /* in which it was last entered as sampled, or 0 */
};

struct opd_ksymbols {
	OP_VEC(struct opd_loaded_ksymbol) loaded; /* by address, and apart */
	uint64_t era;

	/* The store's thread reads the rest. */
	pthread_mutex_t lock;
	struct op_table sampled[2];	     /* by offset; of this era and of the last */
	OP_VEC(struct opd_ksymbol) departed; /* what we saw go, but not come */
};

void opd_ksymbols_init(struct opd_ksymbols *ksymbols);
void opd_ksymbols_free(struct opd_ksymbols *ksymbols);

/* Gives 0, -ENOMEM or -EBADMSG. */
int opd_ksymbols_record(struct opd_ksymbols *ksymbols, const struct perf_event_header *header);

/* Call it when records may have been missed. */
void opd_ksymbols_doubt(struct opd_ksymbols *ksymbols);

/* The offset to store for a sample at @address. False if no code that we saw come is there. */
bool opd_ksymbols_place(struct opd_ksymbols *ksymbols, uint64_t address, uint64_t *offset);

static inline bool opd_is_ksymbol_offset(uint64_t offset)
{
	return offset >> 62 == 1;
}

struct opd_ksymbol_name {
	uint64_t before; /* from the start of the code to the place asked about */
	uint32_t size;
	char text[OPD_KSYMBOL_NAME_SIZE];
};

/* These two are for any thread. */
bool opd_ksymbols_name(struct opd_ksymbols *ksymbols, uint64_t offset,
		       struct opd_ksymbol_name *name);
bool opd_ksymbols_name_departed(struct opd_ksymbols *ksymbols, uint64_t address,
				struct opd_ksymbol_name *name);

#endif
