/* A rule in the making, from libdw's reading of a row or from what the code plainly is. */
#ifndef LIBIMAGE_DRAFT_H
#define LIBIMAGE_DRAFT_H

#include <elfutils/libdw.h>

#include "libimage/image.h"
#include "libimage/rule.h"

/* Start with { .machine = machine }. */
struct opimg_draft {
	const struct opimg_machine *machine;
	uint64_t start, end; /* as linked */
	uint8_t flags;
	struct opimg_recovery cfa, pc;
	struct opimg_recovery saved[OPIMG_MAX_REGS];
	struct opimg_op ops[OPIMG_MAX_OPS];
	size_t nr_saved, nr_ops;
};

/* These give false if they have nothing to say about @address. */
bool opimg_draft_from_cfi(struct opimg_draft *draft, Dwarf_CFI *cfi, uint64_t address);
bool opimg_draft_signal_return(struct opimg_draft *draft, const struct opimg *image,
			       uint64_t address);
bool opimg_draft_stub(struct opimg_draft *draft, const struct opimg *image, uint64_t address);
bool opimg_draft_edge(struct opimg_draft *draft, const struct opimg *image, uint64_t address);

void opimg_draft_finish(const struct opimg_draft *draft, union opimg_rule_room *room);

#endif
