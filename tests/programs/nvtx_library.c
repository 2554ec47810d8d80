/* A second user of NVTX in one process, with slots of its own. */
#include <nvtx3/nvToolsExt.h>

int library_pop(void)
{
	return nvtxDomainRangePop(nvtxDomainCreateA("net"));
}
