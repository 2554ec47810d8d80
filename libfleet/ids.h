/* The fleet's ids for what a reader holds. Asking for one puts its row in the outbox if need be. */
#ifndef LIBFLEET_IDS_H
#define LIBFLEET_IDS_H

#include "libdb/reader.h"
#include "libfleet/outbox.h"

struct fleet_ids {
	const struct opdb_reader *reader;
	struct fleet_outbox *outbox;
	struct op_table met;	    /* so that each thing is hashed once */
	struct fleet_frame *frames; /* by stack */
	OP_VEC(uint32_t) path;
	struct op_buf row;
	bool failed; /* out of memory: ids given since then are void */
};

/* The reader has its stacks and names loaded. */
void fleet_ids_init(struct fleet_ids *ids, const struct opdb_reader *reader,
		    struct fleet_outbox *outbox);
void fleet_ids_free(struct fleet_ids *ids);

uint64_t fleet_event_id(struct fleet_ids *ids, uint32_t event);
uint64_t fleet_context_id(struct fleet_ids *ids, uint32_t context);
uint64_t fleet_symbol_id(struct fleet_ids *ids, uint32_t image, uint64_t offset);
uint64_t fleet_stack_id(struct fleet_ids *ids, uint32_t stack);

#endif
