/* PMI-1: a rank's place in its job, a barrier, and a store of strings that the ranks share. Link with -lportals. */
#ifndef CATAMOUNT_PMI_H
#define CATAMOUNT_PMI_H

#ifdef __cplusplus
extern "C" {
#endif

#define PMI_SUCCESS 0
#define PMI_FAIL (-1)
#define PMI_ERR_INIT 1
#define PMI_ERR_NOMEM 2
#define PMI_ERR_INVALID_ARG 3
#define PMI_ERR_INVALID_KEY 4
#define PMI_ERR_INVALID_KEY_LENGTH 5
#define PMI_ERR_INVALID_VAL 6
#define PMI_ERR_INVALID_VAL_LENGTH 7
#define PMI_ERR_INVALID_LENGTH 8
#define PMI_ERR_INVALID_NUM_ARGS 9
#define PMI_ERR_INVALID_ARGS 10
#define PMI_ERR_INVALID_NUM_PARSED 11
#define PMI_ERR_INVALID_KEYVALP 12
#define PMI_ERR_INVALID_SIZE 13

typedef int PMI_BOOL;
#define PMI_FALSE 0
#define PMI_TRUE 1

int PMI_Init(int *spawned);
int PMI_Initialized(PMI_BOOL *initialized);
int PMI_Finalize(void);
/* Prints the message, and ends the job with the status. */
int PMI_Abort(int status, const char *message);

int PMI_Get_rank(int *rank);
int PMI_Get_size(int *size);
int PMI_Get_universe_size(int *size);
/* Which line of the load file this rank comes from, counted from 0. */
int PMI_Get_appnum(int *appnum);
/* The clique is the ranks of this node. */
int PMI_Get_clique_size(int *size);
int PMI_Get_clique_ranks(int ranks[], int length);

int PMI_Barrier(void);

/* A job has one store. A key is one word, and a value one line of UTF-8. Lengths count the terminator. */
int PMI_KVS_Get_my_name(char *name, int length);
int PMI_KVS_Get_name_length_max(int *length);
int PMI_KVS_Get_key_length_max(int *length);
int PMI_KVS_Get_value_length_max(int *length);
int PMI_KVS_Put(const char *name, const char *key, const char *value);
int PMI_KVS_Commit(const char *name);
/* Fails at once if no rank has put the key. What a rank of another host puts is seen after the next barrier. */
int PMI_KVS_Get(const char *name, const char *key, char *value, int length);

/* Services and ports are words that fit in 256 bytes, and are known within the job. */
int PMI_Publish_name(const char *service, const char *port);
int PMI_Unpublish_name(const char *service);
int PMI_Lookup_name(const char *service, char *port);

typedef struct PMI_keyval_t {
    const char *key;
    char *val;
} PMI_keyval_t;

/* Not supported: it says so, and fails. */
int PMI_Spawn_multiple(int count, const char *commands[], const char **arguments[], const int most[],
                       const int info_sizes[], const PMI_keyval_t *infos[], int preput_size,
                       const PMI_keyval_t preput[], int errors[]);

#ifdef __cplusplus
}
#endif

#endif
