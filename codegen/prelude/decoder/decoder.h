#if MODEL_RANKS > 1
/* model_connect fills this. */
typedef struct model_links {
  MPI_Comm all, axes[4];
  int rank, is_connected, has_failed;
  void *devices[4], *stream; /* a CUDA build's NCCL communicators, and where they last ran */
} model_links;
#endif

#ifdef MODEL_KV_POOL
/* The decoder's own record of a paged cache. A link is a page's number plus 1, or 0 for none. */
typedef struct model_page {
  uint64_t prefix, parent; /* numbers for the tokens up to its end and up to its start, while it can be found */
  int32_t tokens[MODEL_PAGE_TOKENS], prefilled;
  int32_t holders, older, newer; /* a page that no sequence holds is in a list */
  int32_t bucket, next_in_bucket;
} model_page;

typedef struct model_pool {
  int32_t pages_of[MODEL_PAGE_TABLES][MODEL_MAX_BATCH / MODEL_DP][MODEL_MAX_CONTEXT / MODEL_PAGE_TOKENS + 1];
  struct {
    int32_t length, first_page[MODEL_PAGE_TABLES];
    uint64_t prefixes[MODEL_MAX_CONTEXT / MODEL_PAGE_TOKENS + 1];
  } sequences[MODEL_MAX_BATCH / MODEL_DP];
  struct {
    int32_t touched, held, oldest, newest;
  } tables[MODEL_PAGE_TABLES];
  uint64_t latest_prefix;
  model_page pages[MODEL_PAGE_COUNT];
} model_pool;
#endif

/* A decoder keeps up to MODEL_MAX_BATCH sequences, each of up to MODEL_MAX_CONTEXT tokens. Zero it, and then give its
 * context the weights, the threads, a workspace and a cache. The cache needs no clearing. A call that is refused
 * changes neither the cache nor a length. */
typedef struct model_decoder {
  model_context context; /* without dims */
  void* graph;           /* model_capture_decode sets these two */
  int64_t graph_rows;
  int32_t lengths[MODEL_MAX_BATCH]; /* tokens in each sequence; lowering one forgets the latest */
#if MODEL_RANKS > 1
  model_links links;
#endif
#ifdef MODEL_RECURRENT
  /* The lengths that the recurrent states stand for. Any other length but 0 gives MODEL_ERROR_REWIND. */
  int32_t reached[MODEL_MAX_BATCH];
#endif
#ifdef MODEL_KV_POOL
  model_pool pools[MODEL_DP];
#endif
} model_decoder;

#if MODEL_RANKS > 1
/* Rank r runs shard r % MODEL_SHARDS, and loads only that shard's weights file. These give SIZE_MAX for no such rank.
 */
size_t model_shard_weights_size(int rank);
size_t model_shard_cache_size(int rank);

/* Call this on all the MODEL_RANKS ranks of a communicator, once each has filled its context. If one has the wrong
 * shard or too little memory, all get the error. From then on, all make the same calls with the same sequences and
 * tokens, from a thread that may call MPI, and all get the logits. */
model_status model_connect(model_decoder* decoder, MPI_Comm communicator);
model_status model_disconnect(model_decoder* decoder);
#endif

/* sizeof(model_decoder), for callers in other languages. */
size_t model_decoder_size(void);

/* Exactly what the calls below need, or SIZE_MAX if the thread count is out of range. */
size_t model_decoder_workspace_size(int threads);

/* Appends any number of tokens to a sequence. Writes the MODEL_VOCABULARY logits that follow the last of them, unless
 * `logits` is null. */
model_status model_prefill(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                           float* logits);

/* The same, with a row of logits for every token. */
model_status model_prefill_all(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                               float* logits);

/* Appends counts[i] tokens from prompts[i] to sequences[i], and writes a row of logits for each. The sequences differ
 * from each other. Short prompts share a pass over the weights, and replicas work on different ones at once. */
model_status model_prefill_batch(model_decoder* decoder, const int32_t* sequences, const int32_t* const* prompts,
                                 const int32_t* counts, int32_t count, float* logits);

/* Appends tokens[i] to sequences[i], and writes a row of logits for each. The sequences differ from each other, and may
 * have any lengths. */
model_status model_decode(model_decoder* decoder, const int32_t* sequences, const int32_t* tokens, int32_t count,
                          float* logits);

/* The same with counts[i] tokens from tokens[i], at most MODEL_MAX_STEP, and a row for each token. To check a
 * draft, give it after the sequence's next token, and then lower the length by as many as were wrong. */
model_status model_decode_many(model_decoder* decoder, const int32_t* sequences, const int32_t* const* tokens,
                               const int32_t* counts, int32_t count, float* logits);

#ifdef MODEL_KV_POOL
/* Empties a sequence, and gives it the longest prefix of these tokens whose pages earlier prefills have left in the
 * pool. Returns its length, or -1 for a wrong argument. A prefill of an empty sequence does this by itself. */
int32_t model_reuse(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count);

/* The room in the pages that no sequence holds, over all replicas. Each has MODEL_KV_POOL. */
int32_t model_free_tokens(model_decoder* decoder);
#endif

#ifdef MODEL_TARGET_CUDA
/* The arrays that the calls above take, logits too, are in host memory, and a call that writes logits waits for them.
 *
 * This records a decode step of `count` sequences as a CUDA graph, which model_decode then replays for that count,
 * whatever the tokens and the lengths. The context's stream must not be null, and the context must stay as it is. */
model_status model_capture_decode(model_decoder* decoder, int32_t count);
/* Frees the graph, if there is one. Disconnecting does that too. */
model_status model_release_decode(model_decoder* decoder);
#endif

/* Empties a sequence. */
model_status model_reset(model_decoder* decoder, int32_t sequence);

/* All zeros is greedy. */
typedef struct model_sampler {
  float temperature;
  int32_t top_k; /* 0 keeps every token */
  float top_p;   /* 0 and 1 keep every token */
  uint64_t seed; /* each draw advances it */
} model_sampler;

/* Picks a token from a row of logits, and overwrites the row unless it is greedy. Gives -1 if the row has a NaN or no
 * finite greatest logit, or if the sampler is out of range. */
int32_t model_sample(model_sampler* sampler, float* logits);

/* What else shapes a draw, in the order in which it applies. All zeros changes nothing. */
typedef struct model_controls {
  const int32_t* tokens; /* the sequence so far, for the penalties */
  int32_t token_count, prompt_count;
  float repetition_penalty; /* divides a positive logit, and multiplies a negative one, of each of the tokens */
  float presence_penalty;   /* is taken from the logit of each token after the prompt, once */
  float frequency_penalty;  /* the same, for each time that it occurs */
  const float* bias;        /* null, or what to add to each of the MODEL_VOCABULARY logits */
  const uint32_t* mask;     /* null, or the tokens that may be picked: t is bit t % 32 of word t / 32 */
  float min_p;              /* after top-p, drops the tokens that are less than this times as likely as the likeliest */
} model_controls;

/* The same, with controls, which may be null. It overwrites the row. A mask that leaves no token gives -1. */
int32_t model_sample_with(model_sampler* sampler, const model_controls* controls, float* logits);

/* Writes the natural logarithm of each token's probability. `to` may be `logits`. */
model_status model_log_probabilities(const float* logits, float* to);

int model_is_end_token(int32_t token);
