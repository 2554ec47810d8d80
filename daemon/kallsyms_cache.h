/*
 * The kernel's own symbols, kept between runs. They hold for a whole boot, and the kernel takes
 * longer to print them than a ten-second profile takes in all else.
 *
 * The file is opscope/kernel-symbols in the user's cache folder, in the machine's byte order:
 *
 *	header			a magic, the id of the boot, sizes, and a checksum of the rest
 *	struct opd_ksym[]	a first part of the list, with addresses as offsets from _stext
 *	names
 *
 * Only a file and folders that nobody else can write to are used. Any trouble is just a miss.
 */
#ifndef DAEMON_KALLSYMS_CACHE_H
#define DAEMON_KALLSYMS_CACHE_H

#include "daemon/kallsyms.h"

#define OPD_BOOT_ID_SIZE 32

struct opd_boot {
	char id[OPD_BOOT_ID_SIZE]; /* in hex */
	uint64_t stext;
};

/* Fills an empty table, or leaves it empty. */
void opd_ksyms_recall(struct opd_ksyms *table, const struct opd_boot *boot);
void opd_ksyms_remember(const struct opd_ksyms *table, const struct opd_boot *boot);

#endif
