/*
 * /proc/kallsyms, and compact tables of what it lists.
 *
 * A line is "address type name", and then "\t[owner]" unless it is the kernel's own. The kernel's
 * own come first, by address, and never change. Those of modules, BPF programs and trampolines
 * follow in no order. There are no sizes.
 */
#ifndef DAEMON_KALLSYMS_H
#define DAEMON_KALLSYMS_H

#include <opscope/buf.h>
#include <opscope/vec.h>

struct opd_kallsyms_line {
	uint64_t address; /* 0 where they are withheld */
	bool is_code, is_data, is_global;
	const char *name, *owner; /* the owner is in brackets, or "" */
	char text[1024];
};

/* False at the end. Skips what it cannot parse. */
bool opd_kallsyms_next(FILE *list, struct opd_kallsyms_line *line);

/* Code, or with no size just a place where code ends. */
struct opd_ksym {
	uint64_t address;
	uint32_t name; /* in the table's names */
	uint32_t size; /* the most that it can be; the next entry may end it sooner */
};

/* A size for code that only the next entry can end. Without one it names nothing. */
#define OPD_KSYM_TO_NEXT (UINT32_C(16) << 20)

/* A zeroed one is empty. */
struct opd_ksyms {
	OP_VEC(struct opd_ksym) entries;
	struct op_buf names;
	unsigned int last_rank; /* of the newest entry, against its aliases */
};

/* Gives 0 or -ENOMEM. Entries that are added out of order need opd_ksyms_sort(). */
int opd_ksyms_add(struct opd_ksyms *table, const struct opd_kallsyms_line *line, uint32_t size);
/* Fills an empty table with the kernel's own variables in place of code. Gives 0 or -ENOMEM. */
int opd_ksyms_read_variables(struct opd_ksyms *table, FILE *list);
/* Adds the entries of @from that lie in a range. Gives 0 or -ENOMEM. */
int opd_ksyms_copy(struct opd_ksyms *table, const struct opd_ksyms *from, uint64_t start,
		   uint64_t end);
void opd_ksyms_sort(struct opd_ksyms *table);
void opd_ksyms_free(struct opd_ksyms *table);

/* The last entry at or below @address, or NULL. */
struct opd_ksym *opd_ksyms_below(const struct opd_ksyms *table, uint64_t address);

/* The code at @address, with its true size. False if there is none. */
bool opd_ksyms_find(const struct opd_ksyms *table, uint64_t address, struct opd_ksym *found);

static inline const char *opd_ksyms_name(const struct opd_ksyms *table,
					 const struct opd_ksym *entry)
{
	return (const char *)table->names.bytes + entry->name;
}

#endif
