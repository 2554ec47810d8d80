/* Compiles only if the NVTX back end's own declarations agree with NVIDIA's. */
#include <nvtx3/nvToolsExt.h>

#include "../../ext/gpu/agents/nvtx_abi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define PLAIN(ours, theirs) SAME(NVTX_SLOT_##ours, NVTX_CBID_CORE_##theirs)
#define DOMAIN(ours, theirs) SAME(NVTX_SLOT_##ours, NVTX_CBID_CORE2_Domain##theirs)
#define MEMBER(ours, theirs)                                                              \
	SAME(offsetof(struct nvtx_event, ours), offsetof(nvtxEventAttributes_t, theirs)); \
	SAME(sizeof(((struct nvtx_event *)0)->ours), sizeof(((nvtxEventAttributes_t *)0)->theirs))

SAME(NVTX_ABI_CALLBACKS, NVTX_ETID_CALLBACKS);
SAME(NVTX_ABI_PLAIN, NVTX_CB_MODULE_CORE);
SAME(NVTX_ABI_DOMAINS, NVTX_CB_MODULE_CORE2);
SAME(NVTX_ABI_UNTRACKED, NVTX_NO_PUSH_POP_TRACKING);
SAME(NVTX_TEXT_NARROW, NVTX_MESSAGE_TYPE_ASCII);
SAME(NVTX_TEXT_WIDE, NVTX_MESSAGE_TYPE_UNICODE);
SAME(NVTX_TEXT_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED);

PLAIN(MARK_EX, MarkEx);
PLAIN(MARK_A, MarkA);
PLAIN(MARK_W, MarkW);
PLAIN(START_EX, RangeStartEx);
PLAIN(START_A, RangeStartA);
PLAIN(START_W, RangeStartW);
PLAIN(END, RangeEnd);
PLAIN(PUSH_EX, RangePushEx);
PLAIN(PUSH_A, RangePushA);
PLAIN(PUSH_W, RangePushW);
PLAIN(POP, RangePop);
DOMAIN(DOMAIN_MARK, MarkEx);
DOMAIN(DOMAIN_START, RangeStartEx);
DOMAIN(DOMAIN_END, RangeEnd);
DOMAIN(DOMAIN_PUSH, RangePushEx);
DOMAIN(DOMAIN_POP, RangePop);
DOMAIN(REGISTER_A, RegisterStringA);
DOMAIN(REGISTER_W, RegisterStringW);
DOMAIN(CREATE_A, CreateA);
DOMAIN(CREATE_W, CreateW);

SAME(sizeof(struct nvtx_event), sizeof(nvtxEventAttributes_t));
MEMBER(size, size);
MEMBER(category, category);
MEMBER(text_type, messageType);
MEMBER(text, message);
SAME(sizeof(struct nvtx_callbacks), sizeof(NvtxExportTableCallbacks));
SAME(offsetof(struct nvtx_callbacks, slots),
     offsetof(NvtxExportTableCallbacks, GetModuleFunctionTable));
