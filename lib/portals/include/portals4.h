/*
 * The Portals 4.3 network programming interface. The specification, Sandia report "The Portals 4.3 Network Programming
 * Interface", describes every name; the comments here say only what it leaves to the implementation. Link with
 * -lportals.
 */
#ifndef PORTALS4_H
#define PORTALS4_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Base types */

typedef uint64_t ptl_size_t;
typedef uint32_t ptl_pt_index_t;
typedef uint64_t ptl_match_bits_t;
typedef uint64_t ptl_hdr_data_t;
typedef unsigned int ptl_interface_t;
typedef unsigned int ptl_time_t; /* milliseconds */
typedef uint32_t ptl_nid_t;
typedef uint32_t ptl_pid_t;
typedef uint32_t ptl_rank_t;
typedef uint32_t ptl_uid_t;
typedef unsigned int ptl_sr_index_t;
typedef int ptl_sr_value_t;
typedef unsigned int ptl_ack_req_t;
typedef unsigned int ptl_search_op_t;
typedef uint8_t ptl_list_t;
typedef uint8_t ptl_event_kind_t;
typedef uint8_t ptl_ni_fail_t;
typedef uint8_t ptl_op_t;
typedef uint8_t ptl_datatype_t;

typedef uint64_t ptl_handle_any_t;
typedef ptl_handle_any_t ptl_handle_ni_t;
typedef ptl_handle_any_t ptl_handle_eq_t;
typedef ptl_handle_any_t ptl_handle_ct_t;
typedef ptl_handle_any_t ptl_handle_md_t;
typedef ptl_handle_any_t ptl_handle_le_t;
typedef ptl_handle_any_t ptl_handle_me_t;

typedef union {
    struct {
        ptl_nid_t nid;
        ptl_pid_t pid;
    } phys;
    ptl_rank_t rank;
} ptl_process_t;

#define PTL_INVALID_HANDLE ((ptl_handle_any_t)0)
#define PTL_EQ_NONE ((ptl_handle_eq_t)-1)
#define PTL_CT_NONE ((ptl_handle_ct_t)-2)
#define PTL_IFACE_DEFAULT ((ptl_interface_t)-1)
#define PTL_NID_ANY ((ptl_nid_t)-1)
#define PTL_PID_ANY ((ptl_pid_t)-1)
#define PTL_PID_MAX ((ptl_pid_t)255)
#define PTL_RANK_ANY ((ptl_rank_t)-1)
#define PTL_UID_ANY ((ptl_uid_t)-1)
#define PTL_PT_ANY ((ptl_pt_index_t)-1)
#define PTL_SIZE_MAX ((ptl_size_t)-1)
#define PTL_TIME_FOREVER ((ptl_time_t)-1)

/* Return codes */

#define PTL_OK 0
#define PTL_ARG_INVALID 1
#define PTL_IN_USE 2
#define PTL_NO_SPACE 3
#define PTL_PID_IN_USE 4
#define PTL_PT_FULL 5
#define PTL_PT_EQ_NEEDED 6
#define PTL_PT_IN_USE 7
#define PTL_FAIL 16
#define PTL_NO_INIT 17
#define PTL_IGNORED 18
#define PTL_EQ_EMPTY 19
#define PTL_EQ_DROPPED 20
#define PTL_LIST_TOO_LONG 21
#define PTL_ABORTED 22
#define PTL_CT_NONE_REACHED 23

/* The library */

int PtlInit(void);
void PtlFini(void);
void PtlAbort(void); /* until the last PtlFini, every wait and poll returns PTL_ABORTED */
int PtlHandleIsEqual(ptl_handle_any_t first, ptl_handle_any_t second);

/*
 * Interfaces. One process of each rank can have them, and its process id is the rank's place on its node. The limits
 * are fixed, but that `desired` can lower max_unexpected_headers. A call can still return PTL_NO_SPACE below them if
 * the node is short of memory.
 */

#define PTL_NI_MATCHING (1u << 0)
#define PTL_NI_NO_MATCHING (1u << 1)
#define PTL_NI_LOGICAL (1u << 2)
#define PTL_NI_PHYSICAL (1u << 3)

#define PTL_TARGET_BIND_INACCESSIBLE (1u << 0)
#define PTL_TOTAL_DATA_ORDERING (1u << 1)
#define PTL_COHERENT_ATOMICS (1u << 2)

#define PTL_SR_DROP_COUNT 0
#define PTL_SR_PERMISSION_VIOLATIONS 1
#define PTL_SR_OPERATION_VIOLATIONS 2

typedef struct {
    int max_entries;
    int max_unexpected_headers;
    int max_mds;
    int max_cts;
    int max_eqs;
    int max_pt_index;
    int max_iovecs;
    int max_list_size;
    int max_triggered_ops;
    ptl_size_t max_msg_size;
    ptl_size_t max_atomic_size;
    ptl_size_t max_fetch_atomic_size;
    ptl_size_t max_waw_ordered_size;
    ptl_size_t max_war_ordered_size;
    ptl_size_t max_volatile_size;
    unsigned int features;
} ptl_ni_limits_t;

int PtlNIInit(ptl_interface_t iface, unsigned int options, ptl_pid_t pid, const ptl_ni_limits_t *desired,
              ptl_ni_limits_t *actual, ptl_handle_ni_t *ni);
int PtlNIFini(ptl_handle_ni_t ni);
int PtlNIStatus(ptl_handle_ni_t ni, ptl_sr_index_t status_register, ptl_sr_value_t *status);
int PtlNIHandle(ptl_handle_any_t handle, ptl_handle_ni_t *ni);
int PtlGetUid(ptl_handle_ni_t ni, ptl_uid_t *uid);
int PtlGetId(ptl_handle_ni_t ni, ptl_process_t *id);
int PtlGetPhysId(ptl_handle_ni_t ni, ptl_process_t *id);

/* A logical interface starts with the job's own map. Another may name any of the job's processes, in any order. */
int PtlSetMap(ptl_handle_ni_t ni, ptl_size_t size, const ptl_process_t *mapping);
int PtlGetMap(ptl_handle_ni_t ni, ptl_size_t size, ptl_process_t *mapping, ptl_size_t *actual_size);

/*
 * The portal table. A request for a portal, an interface or a job that is not there yet fails with PTL_NI_PT_DISABLED,
 * and can be repeated; one for a rank that has ended fails with PTL_NI_UNDELIVERABLE.
 */

#define PTL_PT_ONLY_USE_ONCE (1u << 0)
#define PTL_PT_ONLY_TRUNCATE (1u << 1)
#define PTL_PT_FLOWCTRL (1u << 2)
#define PTL_PT_ALLOC_DISABLED (1u << 3)
#define PTL_PT_MATCH_UNORDERED (1u << 4) /* not in the specification, and of no effect */

int PtlPTAlloc(ptl_handle_ni_t ni, unsigned int options, ptl_handle_eq_t eq, ptl_pt_index_t requested,
               ptl_pt_index_t *index);
int PtlPTFree(ptl_handle_ni_t ni, ptl_pt_index_t index);
int PtlPTDisable(ptl_handle_ni_t ni, ptl_pt_index_t index);
int PtlPTEnable(ptl_handle_ni_t ni, ptl_pt_index_t index);

/* Memory descriptors. Like entries, they may cover unmapped memory; an operation that meets it gets PTL_NI_SEGV. */

#define PTL_MD_EVENT_SUCCESS_DISABLE (1u << 1)
#define PTL_MD_EVENT_SEND_DISABLE (1u << 2)
#define PTL_MD_UNORDERED (1u << 3)
#define PTL_MD_VOLATILE (1u << 4)
#define PTL_MD_UNRELIABLE (1u << 5)
#define PTL_MD_EVENT_CT_SEND (1u << 6)
#define PTL_MD_EVENT_CT_REPLY (1u << 7)
#define PTL_MD_EVENT_CT_ACK (1u << 8)
#define PTL_MD_EVENT_CT_BYTES (1u << 9)
#define PTL_IOVEC (1u << 0) /* for entries too; the array is copied by the call */

typedef struct {
    void *iov_base;
    ptl_size_t iov_len;
} ptl_iovec_t;

typedef struct {
    void *start;
    ptl_size_t length;
    unsigned int options;
    ptl_handle_eq_t eq_handle;
    ptl_handle_ct_t ct_handle;
} ptl_md_t;

int PtlMDBind(ptl_handle_ni_t ni, const ptl_md_t *md, ptl_handle_md_t *handle);
int PtlMDRelease(ptl_handle_md_t md);

/* Match entries */

#define PTL_PRIORITY_LIST 0
#define PTL_OVERFLOW_LIST 1

#define PTL_SEARCH_ONLY 0
#define PTL_SEARCH_DELETE 1

#define PTL_ME_OP_PUT (1u << 1)
#define PTL_ME_OP_GET (1u << 2)
#define PTL_ME_USE_ONCE (1u << 3)
#define PTL_ME_UNEXPECTED_HDR_DISABLE (1u << 4)
#define PTL_ME_IS_ACCESSIBLE (1u << 5)
#define PTL_ME_EVENT_LINK_DISABLE (1u << 6)
#define PTL_ME_EVENT_COMM_DISABLE (1u << 7)
#define PTL_ME_EVENT_FLOWCTRL_DISABLE (1u << 8)
#define PTL_ME_EVENT_SUCCESS_DISABLE (1u << 9)
#define PTL_ME_EVENT_OVER_DISABLE (1u << 10)
#define PTL_ME_EVENT_UNLINK_DISABLE (1u << 11)
#define PTL_ME_EVENT_CT_COMM (1u << 12)
#define PTL_ME_EVENT_CT_OVERFLOW (1u << 13)
#define PTL_ME_EVENT_CT_BYTES (1u << 14)
#define PTL_ME_MANAGE_LOCAL (1u << 16)
#define PTL_ME_NO_TRUNCATE (1u << 17)
#define PTL_ME_MAY_ALIGN (1u << 18)
#define PTL_ME_LOCAL_INC_UH_RLENGTH (1u << 19)

typedef struct {
    void *start;
    ptl_size_t length;
    ptl_handle_ct_t ct_handle;
    ptl_uid_t uid;
    unsigned int options;
    ptl_process_t match_id;
    ptl_match_bits_t match_bits;
    ptl_match_bits_t ignore_bits;
    ptl_size_t min_free;
} ptl_me_t;

int PtlMEAppend(ptl_handle_ni_t ni, ptl_pt_index_t index, const ptl_me_t *me, ptl_list_t list, void *user_ptr,
                ptl_handle_me_t *handle);
int PtlMEUnlink(ptl_handle_me_t me);
int PtlMESearch(ptl_handle_ni_t ni, ptl_pt_index_t index, const ptl_me_t *me, ptl_search_op_t operation,
                void *user_ptr);

/* List entries */

#define PTL_LE_OP_PUT PTL_ME_OP_PUT
#define PTL_LE_OP_GET PTL_ME_OP_GET
#define PTL_LE_USE_ONCE PTL_ME_USE_ONCE
#define PTL_LE_UNEXPECTED_HDR_DISABLE PTL_ME_UNEXPECTED_HDR_DISABLE
#define PTL_LE_IS_ACCESSIBLE PTL_ME_IS_ACCESSIBLE
#define PTL_LE_EVENT_LINK_DISABLE PTL_ME_EVENT_LINK_DISABLE
#define PTL_LE_EVENT_COMM_DISABLE PTL_ME_EVENT_COMM_DISABLE
#define PTL_LE_EVENT_FLOWCTRL_DISABLE PTL_ME_EVENT_FLOWCTRL_DISABLE
#define PTL_LE_EVENT_SUCCESS_DISABLE PTL_ME_EVENT_SUCCESS_DISABLE
#define PTL_LE_EVENT_OVER_DISABLE PTL_ME_EVENT_OVER_DISABLE
#define PTL_LE_EVENT_UNLINK_DISABLE PTL_ME_EVENT_UNLINK_DISABLE
#define PTL_LE_EVENT_CT_COMM PTL_ME_EVENT_CT_COMM
#define PTL_LE_EVENT_CT_OVERFLOW PTL_ME_EVENT_CT_OVERFLOW
#define PTL_LE_EVENT_CT_BYTES PTL_ME_EVENT_CT_BYTES

typedef struct {
    void *start;
    ptl_size_t length;
    ptl_handle_ct_t ct_handle;
    ptl_uid_t uid;
    unsigned int options;
} ptl_le_t;

int PtlLEAppend(ptl_handle_ni_t ni, ptl_pt_index_t index, const ptl_le_t *le, ptl_list_t list, void *user_ptr,
                ptl_handle_le_t *handle);
int PtlLEUnlink(ptl_handle_le_t le);
int PtlLESearch(ptl_handle_ni_t ni, ptl_pt_index_t index, const ptl_le_t *le, ptl_search_op_t operation,
                void *user_ptr);

/*
 * Events. Flow control disables a portal when its queue holds `count` events. The queue has room for as many again,
 * for the process's own operations, and beyond that loses its oldest. PtlEQGet makes no system call.
 */

#define PTL_EVENT_GET 0
#define PTL_EVENT_GET_OVERFLOW 1
#define PTL_EVENT_PUT 2
#define PTL_EVENT_PUT_OVERFLOW 3
#define PTL_EVENT_ATOMIC 4
#define PTL_EVENT_ATOMIC_OVERFLOW 5
#define PTL_EVENT_FETCH_ATOMIC 6
#define PTL_EVENT_FETCH_ATOMIC_OVERFLOW 7
#define PTL_EVENT_REPLY 8
#define PTL_EVENT_SEND 9
#define PTL_EVENT_ACK 10
#define PTL_EVENT_PT_DISABLED 11
#define PTL_EVENT_LINK 12
#define PTL_EVENT_AUTO_UNLINK 13
#define PTL_EVENT_AUTO_FREE 14
#define PTL_EVENT_SEARCH 15

#define PTL_NI_OK 0
#define PTL_NI_UNDELIVERABLE 1
#define PTL_NI_DROPPED 2
#define PTL_NI_PT_DISABLED 3
#define PTL_NI_PERM_VIOLATION 4
#define PTL_NI_OP_VIOLATION 5
#define PTL_NI_NO_MATCH 6
#define PTL_NI_SEGV 7

typedef struct {
    void *start;
    void *user_ptr;
    ptl_hdr_data_t hdr_data;
    ptl_match_bits_t match_bits;
    ptl_size_t rlength;
    ptl_size_t mlength;
    ptl_size_t remote_offset;
    ptl_process_t initiator;
    ptl_uid_t uid;
    ptl_pt_index_t pt_index;
    ptl_event_kind_t type;
    ptl_list_t ptl_list;
    ptl_ni_fail_t ni_fail_type;
    ptl_op_t atomic_operation;
    ptl_datatype_t atomic_type;
} ptl_event_t;

int PtlEQAlloc(ptl_handle_ni_t ni, ptl_size_t count, ptl_handle_eq_t *eq);
int PtlEQFree(ptl_handle_eq_t eq);
int PtlEQGet(ptl_handle_eq_t eq, ptl_event_t *event);
int PtlEQWait(ptl_handle_eq_t eq, ptl_event_t *event);
int PtlEQPoll(const ptl_handle_eq_t *eqs, unsigned int size, ptl_time_t timeout, ptl_event_t *event,
              unsigned int *which);

/*
 * Counting events. PtlCTGet makes no system call. A wait ends when the successes reach its test, or there is a failure.
 */

typedef struct {
    ptl_size_t success;
    ptl_size_t failure;
} ptl_ct_event_t;

int PtlCTAlloc(ptl_handle_ni_t ni, ptl_handle_ct_t *ct);
int PtlCTFree(ptl_handle_ct_t ct);
int PtlCTCancelTriggered(ptl_handle_ct_t ct);
int PtlCTGet(ptl_handle_ct_t ct, ptl_ct_event_t *event);
int PtlCTWait(ptl_handle_ct_t ct, ptl_size_t test, ptl_ct_event_t *event);
int PtlCTPoll(const ptl_handle_ct_t *cts, const ptl_size_t *tests, unsigned int size, ptl_time_t timeout,
              ptl_ct_event_t *event, unsigned int *which);
int PtlCTSet(ptl_handle_ct_t ct, ptl_ct_event_t value);
int PtlCTInc(ptl_handle_ct_t ct, ptl_ct_event_t increment);

/*
 * Puts and gets. One that finds too many under way waits, for the network but never for another process. A put that
 * asks for an acknowledgement gets both its events even if it fails.
 */

#define PTL_NO_ACK_REQ 0
#define PTL_ACK_REQ 1
#define PTL_CT_ACK_REQ 2
#define PTL_OC_ACK_REQ 3

int PtlPut(ptl_handle_md_t md, ptl_size_t local_offset, ptl_size_t length, ptl_ack_req_t ack, ptl_process_t target,
           ptl_pt_index_t index, ptl_match_bits_t match_bits, ptl_size_t remote_offset, void *user_ptr,
           ptl_hdr_data_t hdr_data);
int PtlGet(ptl_handle_md_t md, ptl_size_t local_offset, ptl_size_t length, ptl_process_t target, ptl_pt_index_t index,
           ptl_match_bits_t match_bits, ptl_size_t remote_offset, void *user_ptr);

/*
 * Atomic operations. Elements need not be aligned. One that lies within an aligned 8-byte word is atomic against the
 * processor's own atomic instructions too. Floating point rounds to nearest.
 */

#define PTL_MIN 0
#define PTL_MAX 1
#define PTL_SUM 2
#define PTL_DIFF 3
#define PTL_PROD 4
#define PTL_LOR 5
#define PTL_LAND 6
#define PTL_LXOR 7
#define PTL_BOR 8
#define PTL_BAND 9
#define PTL_BXOR 10
#define PTL_SWAP 11
#define PTL_CSWAP 12
#define PTL_CSWAP_NE 13
#define PTL_CSWAP_LE 14
#define PTL_CSWAP_LT 15
#define PTL_CSWAP_GE 16
#define PTL_CSWAP_GT 17
#define PTL_MSWAP 18

#define PTL_INT8_T 0
#define PTL_UINT8_T 1
#define PTL_INT16_T 2
#define PTL_UINT16_T 3
#define PTL_INT32_T 4
#define PTL_UINT32_T 5
#define PTL_INT64_T 6
#define PTL_UINT64_T 7
#define PTL_FLOAT 8
#define PTL_DOUBLE 9
#define PTL_LONG_DOUBLE 10
#define PTL_FLOAT_COMPLEX 11
#define PTL_DOUBLE_COMPLEX 12
#define PTL_LONG_DOUBLE_COMPLEX 13

int PtlAtomic(ptl_handle_md_t md, ptl_size_t local_offset, ptl_size_t length, ptl_ack_req_t ack, ptl_process_t target,
              ptl_pt_index_t index, ptl_match_bits_t match_bits, ptl_size_t remote_offset, void *user_ptr,
              ptl_hdr_data_t hdr_data, ptl_op_t operation, ptl_datatype_t datatype);
int PtlFetchAtomic(ptl_handle_md_t get_md, ptl_size_t get_offset, ptl_handle_md_t put_md, ptl_size_t put_offset,
                   ptl_size_t length, ptl_process_t target, ptl_pt_index_t index, ptl_match_bits_t match_bits,
                   ptl_size_t remote_offset, void *user_ptr, ptl_hdr_data_t hdr_data, ptl_op_t operation,
                   ptl_datatype_t datatype);
int PtlSwap(ptl_handle_md_t get_md, ptl_size_t get_offset, ptl_handle_md_t put_md, ptl_size_t put_offset,
            ptl_size_t length, ptl_process_t target, ptl_pt_index_t index, ptl_match_bits_t match_bits,
            ptl_size_t remote_offset, void *user_ptr, ptl_hdr_data_t hdr_data, const void *operand, ptl_op_t operation,
            ptl_datatype_t datatype);
int PtlAtomicSync(void);

/* Triggered operations start when the trigger's successes and failures add up to the threshold, oldest first. */

int PtlTriggeredPut(ptl_handle_md_t md, ptl_size_t local_offset, ptl_size_t length, ptl_ack_req_t ack,
                    ptl_process_t target, ptl_pt_index_t index, ptl_match_bits_t match_bits, ptl_size_t remote_offset,
                    void *user_ptr, ptl_hdr_data_t hdr_data, ptl_handle_ct_t trigger, ptl_size_t threshold);
int PtlTriggeredGet(ptl_handle_md_t md, ptl_size_t local_offset, ptl_size_t length, ptl_process_t target,
                    ptl_pt_index_t index, ptl_match_bits_t match_bits, ptl_size_t remote_offset, void *user_ptr,
                    ptl_handle_ct_t trigger, ptl_size_t threshold);
int PtlTriggeredAtomic(ptl_handle_md_t md, ptl_size_t local_offset, ptl_size_t length, ptl_ack_req_t ack,
                       ptl_process_t target, ptl_pt_index_t index, ptl_match_bits_t match_bits,
                       ptl_size_t remote_offset, void *user_ptr, ptl_hdr_data_t hdr_data, ptl_op_t operation,
                       ptl_datatype_t datatype, ptl_handle_ct_t trigger, ptl_size_t threshold);
int PtlTriggeredFetchAtomic(ptl_handle_md_t get_md, ptl_size_t get_offset, ptl_handle_md_t put_md,
                            ptl_size_t put_offset, ptl_size_t length, ptl_process_t target, ptl_pt_index_t index,
                            ptl_match_bits_t match_bits, ptl_size_t remote_offset, void *user_ptr,
                            ptl_hdr_data_t hdr_data, ptl_op_t operation, ptl_datatype_t datatype,
                            ptl_handle_ct_t trigger, ptl_size_t threshold);
int PtlTriggeredSwap(ptl_handle_md_t get_md, ptl_size_t get_offset, ptl_handle_md_t put_md, ptl_size_t put_offset,
                     ptl_size_t length, ptl_process_t target, ptl_pt_index_t index, ptl_match_bits_t match_bits,
                     ptl_size_t remote_offset, void *user_ptr, ptl_hdr_data_t hdr_data, const void *operand,
                     ptl_op_t operation, ptl_datatype_t datatype, ptl_handle_ct_t trigger, ptl_size_t threshold);
int PtlTriggeredCTSet(ptl_handle_ct_t ct, ptl_ct_event_t value, ptl_handle_ct_t trigger, ptl_size_t threshold);
int PtlTriggeredCTInc(ptl_handle_ct_t ct, ptl_ct_event_t increment, ptl_handle_ct_t trigger, ptl_size_t threshold);

/* These two are not in the specification, but the reference implementation has them. */
int PtlTriggeredMEAppend(ptl_handle_ni_t ni, ptl_pt_index_t index, const ptl_me_t *me, ptl_list_t list, void *user_ptr,
                         ptl_handle_me_t *handle, ptl_handle_ct_t trigger, ptl_size_t threshold);
int PtlTriggeredMEUnlink(ptl_handle_me_t me, ptl_handle_ct_t trigger, ptl_size_t threshold);

/* The requests of a bundle share one system call. PtlEndBundle returns the error of the first that was refused. */
int PtlStartBundle(ptl_handle_ni_t ni);
int PtlEndBundle(ptl_handle_ni_t ni);

#ifdef __cplusplus
}
#endif

#endif
