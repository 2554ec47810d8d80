/* Sizes and lengths of time as people type them. Blanks and letter case do not matter. */
#ifndef EXT_MEM_UNITS_H
#define EXT_MEM_UNITS_H

#include <stdbool.h>
#include <stdint.h>

/* "4096", "1.5M", "64 KiB". As in reports, kB and MB are powers of 1000; k and KiB are of 1024. */
bool mem_parse_size(const char *text, uint64_t *bytes);
/* "2.5" seconds, "500ms", "5 min", "1h30m". */
bool mem_parse_duration(const char *text, uint64_t *ns);

#endif
