/*
 * Within an image an address has one name, but a JIT uses addresses again. So a process's code is
 * dealt out among editions of its image: each function goes to the first in which it overlaps no
 * other. Only sampled functions take a place, and one that is never overwritten never moves.
 */
#ifndef DAEMON_JIT_EDITIONS_H
#define DAEMON_JIT_EDITIONS_H

#include "daemon/jit.h"

/* A sampled address that is stored without a name, and may yet get one. */
struct opd_jit_unnamed {
	uint64_t address, edition;

	uint64_t time;
};

void opd_jit_editions_init(struct opd_jit_shelf *shelf);
void opd_jit_editions_free(struct opd_jit_shelf *shelf);

/* These give the edition. */
uint32_t opd_jit_place(struct opd_jit_shelf *shelf, const struct opimg_jit_code *code);
uint32_t opd_jit_place_unnamed(struct opd_jit_shelf *shelf, uint64_t address, uint64_t time);

/* Puts @code in @edition too. False if other code is in its way there. */
bool opd_jit_place_late(struct opd_jit_shelf *shelf, const struct opimg_jit_code *code,
			uint32_t edition);

#endif
