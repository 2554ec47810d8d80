/* What cupti_standin.c offers in place of CUDA's driver and runtime. All work is on device 1. */
#ifndef CUPTI_STANDIN_H
#define CUPTI_STANDIN_H

#include <stdint.h>

void standin_init(void);

/* Each makes one kernel run for 1,000 ns, but for the graph's three. */
void standin_launch(const char *name);
void standin_launch_by_driver(const char *name);
void standin_launch_graph(const char *name);

/* Its record has no times, and holds back all flushes that are not forced. */
void standin_launch_endless(const char *name);

void standin_copy(int copy_kind, uint64_t bytes);
void standin_fill(uint64_t bytes);
void standin_migrate(int counter_kind, uint64_t bytes);
void standin_load_and_unload(uint32_t module, uint64_t bytes);
void standin_fail_to_allocate(void);
void standin_reset(void);
int standin_fail_fatally(void);
void standin_set_external(uint64_t value);
void standin_drop(uint64_t records);

/* As another profiler in the process would. */
void standin_occupy(int occupied);

/* How many kinds, callbacks, subscribers and buffers CUPTI has. */
unsigned int standin_in_use(void);

#endif
