/* An event as a table or libpfm4 lists it, and the choice among its unit masks. */
#ifndef LIBOP_EVENT_ENTRY_H
#define LIBOP_EVENT_ENTRY_H

#include <opscope/pool.h>

#include "libop/event.h"

struct op_unit_mask {
	const char *name; /* "" if it is known by its value alone */
	const char *description;
	uint64_t value;
	uint64_t extra_bits; /* of an x86 event select: OP_EXTRA_* and the counter mask */
};

#define OP_EXTRA_EDGE (UINT64_C(1) << 18)
#define OP_EXTRA_PEBS (UINT64_C(1) << 19)
#define OP_EXTRA_ANY (UINT64_C(1) << 21)
#define OP_EXTRA_INV (UINT64_C(1) << 23)
#define OP_EXTRA_CMASK_SHIFT 24

enum op_mask_type {
	OP_MASK_MANDATORY, /* the only one there is */
	OP_MASK_EXCLUSIVE, /* any one */
	OP_MASK_BITS,	   /* any union */
};

/* As tables spell them. */
extern const char *const op_mask_type_names[OP_MASK_BITS + 1];

struct op_mask_set {
	OP_VEC(struct op_unit_mask) list;
	enum op_mask_type type;
	const char *fallback; /* the default, as a user would write it; NULL if there is none */
};

/* Text is never NULL unless a comment says what that means. */
struct op_event_entry {
	const char *name, *description, *unit;
	bool is_numbered; /* a feature's event, whose code is the number that other tools use */
	uint64_t code, minimum;
	uint32_t counters; /* a bit for each that it may use; 0 for all */
	struct op_mask_set masks;

	/* At most one of these is set. With none, the code and mask make a raw event. */
	const char *alias;   /* the kernel's event that it stands for */
	const char *ext;     /* the feature that derives it */
	const char *pfm_pmu; /* the libpfm4 PMU that encodes it */

	const char *origin; /* a table's path, or the description of libpfm4's PMU */
};

/* Owns the entries' masks and text. A zeroed one is empty. */
struct op_event_entries {
	OP_VEC(struct op_event_entry) list;
	struct op_pool texts;
};

/* A copy of @text that lasts as long as @entries, or NULL. */
const char *op_entries_keep(struct op_event_entries *entries, const char *text);
void op_entries_free(struct op_event_entries *entries);

struct op_mask_choice {
	uint64_t value, extra_bits;
	char names[OP_EVENT_NAME_SIZE];	    /* of the masks chosen, joined by '+'; may be "" */
	char modifiers[OP_EVENT_NAME_SIZE]; /* libpfm4's, such as c=1, each after a '+' */
	bool by_name, by_default;
};

/*
 * Reads a spec's MASK: a number, or names joined by '+'. "" is the default, and so is 0 unless a
 * mask has that value. Fails with the valid choices; with ENODATA if a mask is needed.
 */
int op_mask_choose(struct op_mask_choice *choice, const struct op_event_entry *entry,
		   const char *text, struct op_error *err);

/* Fails, for an event without masks that was given @mask. */
int op_mask_refuse(const char *name, const char *mask, struct op_error *err);

/*
 * Describes @event by @entry, and adds the encodings that its spec's mask gives. A feature's event
 * gets none.
 */
int op_entry_encode(struct op_event *event, const struct op_event_entry *entry,
		    struct op_error *err);

/* The entry for an event that only its feature describes. */
struct op_event_entry op_feature_entry(const struct op_feature *feature, unsigned int counter,
				       const struct opd_ext_event *known);

/* The feature that the tag ext:@ext means: one of that name, or NAME in NAME_PART. */
int op_entry_feature(struct op_features *features, const char *ext,
		     const struct op_feature **feature, struct op_error *err);

#endif
