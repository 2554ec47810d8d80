/* What a session records about the machine that it was made on. */
#ifndef LIBOP_FACTS_H
#define LIBOP_FACTS_H

enum op_fact {
	OP_FACT_BOOT, /* monotonic times can be compared only within one boot */
	OP_FACT_CPU,
	OP_FACT_MHZ,
	OP_FACT_CPUID,
	OP_FACT_KERNEL,
	OP_FACT_ARCH,
	OP_FACT_HOST,
	OP_NR_FACTS
};

extern const char *const op_fact_keys[OP_NR_FACTS];

/* One that is not known is "". */
struct op_facts {
	char values[OP_NR_FACTS][128];
};

/* Those of this machine. */
void op_facts_read(struct op_facts *facts);

/* @value may be NULL. */
void op_facts_set(struct op_facts *facts, enum op_fact fact, const char *value);

/* NULL if it is not known. */
const char *op_facts_get(const struct op_facts *facts, const char *key);

#endif
