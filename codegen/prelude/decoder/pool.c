/* Which pages a sequence holds. It writes only those that it holds alone, and others can find a page only once the
 * phase that filled it has ended, so no two launches race for one. Every rank keeps the books of all replicas, so that
 * all refuse the same calls. */
static model_pool* pool_of(model_decoder* decoder, int32_t sequence) { return &decoder->pools[sequence % MODEL_DP]; }

static int32_t pages_for(int32_t tokens) { return (tokens + MODEL_PAGE_TOKENS - 1) / MODEL_PAGE_TOKENS; }

/* The first page that the token at this position reads. */
static int32_t first_page_read(int table, int32_t position) {
  const int32_t window = page_tables[table].window;
  return window == 0 || position < window ? 0 : (position - window + 1) / MODEL_PAGE_TOKENS;
}

/* Gives back the pages past a length. The last go first, so that a prefix outlives what continues it. */
static void trim_pages(model_pool* pool, int32_t slot, int32_t length) {
  if (length < 0 || length >= pool->sequences[slot].length) return;
  for (int table = 0; table < MODEL_PAGE_TABLES; ++table) {
    int32_t* const first = &pool->sequences[slot].first_page[table];
    for (int32_t page = pages_for(pool->sequences[slot].length); page > pages_for(length) && page > *first; --page)
      release_page(pool, table, pool->pages_of[table][slot][page - 1]);
    if (length == 0) *first = 0;
  }
  pool->sequences[slot].length = length;
}

/* The caller may have lowered any length. */
static void trim_all_pages(model_decoder* decoder) {
  for (int32_t sequence = 0; sequence < MODEL_MAX_BATCH; ++sequence)
    trim_pages(pool_of(decoder, sequence), sequence / MODEL_DP, decoder->lengths[sequence]);
}

static void slide_windows(model_pool* pool, int32_t slot) {
  for (int table = 0; table < MODEL_PAGE_TABLES; ++table) {
    int32_t* const first = &pool->sequences[slot].first_page[table];
    for (; page_tables[table].window != 0 && *first < first_page_read(table, pool->sequences[slot].length); ++*first)
      release_page(pool, table, pool->pages_of[table][slot][*first]);
  }
}

static uint64_t parent_of(const model_pool* pool, int32_t slot, int32_t page) {
  return page == 0 ? AIRC_NO_PARENT : pool->sequences[slot].prefixes[page - 1];
}

/* The number of these tokens after that prefix, or 0 if no table has their page. */
static uint64_t find_prefix(model_pool* pool, uint64_t parent, const int32_t* tokens) {
  for (int table = 0; table < MODEL_PAGE_TABLES; ++table) {
    const int32_t page = find_page(pool, table, parent, tokens);
    if (page >= 0) return page_at(pool, table, page)->prefix;
  }
  return 0;
}

/* For an empty sequence. A prefix serves if each table has the pages that the next token reads. */
static int32_t reuse_pages(model_pool* pool, int32_t slot, const int32_t* tokens, int32_t count) {
  int32_t found_from[MODEL_PAGE_TABLES] = {0}, length = 0;
  for (int32_t page = 0; page < count / MODEL_PAGE_TOKENS; ++page) {
    const int32_t* const own = tokens + (int64_t)page * MODEL_PAGE_TOKENS;
    const uint64_t parent = parent_of(pool, slot, page);
    int serves = 1;
    if ((pool->sequences[slot].prefixes[page] = find_prefix(pool, parent, own)) == 0) break;
    for (int table = 0; table < MODEL_PAGE_TABLES; ++table) {
      const int32_t found = find_page(pool, table, parent, own);
      pool->pages_of[table][slot][page] = found < 0 ? 0 : found;
      if (found < 0) found_from[table] = page + 1;
      serves &= found_from[table] <= first_page_read(table, (page + 1) * MODEL_PAGE_TOKENS);
    }
    if (serves) length = (page + 1) * MODEL_PAGE_TOKENS;
  }
  for (int table = 0; table < MODEL_PAGE_TABLES; ++table) {
    const int32_t first = pool->sequences[slot].first_page[table] = first_page_read(table, length);
    for (int32_t page = first; page < pages_for(length); ++page)
      hold_page(pool, table, pool->pages_of[table][slot][page]);
  }
  return pool->sequences[slot].length = length;
}

/* The most free pages that appending takes at any moment. */
static int32_t pages_needed(model_pool* pool, int table, int32_t slot, int32_t count) {
  const int32_t length = pool->sequences[slot].length, end = pages_for(length);
  const int32_t* const pages = pool->pages_of[table][slot];
  const int is_copied = length % MODEL_PAGE_TOKENS != 0 && page_at(pool, table, pages[end - 1])->holders > 1;
  const int32_t fresh = pages_for(length + count) - end + is_copied;
  if (page_tables[table].window == 0) return fresh;
  int32_t most = page_tables[table].most_held;
  for (int32_t page = pool->sequences[slot].first_page[table]; page < end; ++page)
    most -= page_at(pool, table, pages[page])->holders == 1;
  return fresh < most ? fresh : most;
}

static int has_room(model_decoder* decoder, const airc_append* append, const int32_t* reused) {
  for (int table = 0; table < MODEL_PAGE_TABLES; ++table) {
    int32_t needed[MODEL_DP] = {0};
    if (page_tables[table].pages >= (int64_t)AIRC_SLOTS * page_tables[table].most_held) continue;
    for (int32_t i = 0; i < append->count; ++i) {
      const int32_t sequence = append->sequences[i];
      model_pool* const pool = pool_of(decoder, sequence);
      needed[sequence % MODEL_DP] += pages_needed(pool, table, sequence / MODEL_DP, append->counts[i] - reused[i]);
      if (needed[sequence % MODEL_DP] > page_tables[table].pages - pool->tables[table].held) return 0;
    }
  }
  return 1;
}

/* Makes sure that the call cannot run out of pages. `reused` gets how many of each one's tokens need no computing. */
static model_status reserve_pages(model_decoder* decoder, const airc_append* append, int32_t* reused) {
  trim_all_pages(decoder);
  for (int32_t i = 0; i < append->count; ++i) {
    const int32_t sequence = append->sequences[i], slot = sequence / MODEL_DP, length = decoder->lengths[sequence];
    const model_pool* const pool = pool_of(decoder, sequence);
    if (length != pool->sequences[slot].length) return MODEL_ERROR_REWIND;
    for (int table = 0; table < MODEL_PAGE_TABLES; ++table) {
      if (pool->sequences[slot].first_page[table] > first_page_read(table, length)) return MODEL_ERROR_REWIND;
    }
  }
  for (int32_t i = 0; i < append->count; ++i) {
    const int32_t sequence = append->sequences[i];
    model_pool* const pool = pool_of(decoder, sequence);
    slide_windows(pool, sequence / MODEL_DP);
    if (!append->is_decode && decoder->lengths[sequence] == 0 && append->wanted < append->counts[i])
      reused[i] = reuse_pages(pool, sequence / MODEL_DP, append->tokens[i], append->counts[i] - append->wanted);
  }
  if (has_room(decoder, append, reused)) return MODEL_OK;
  trim_all_pages(decoder);
  return MODEL_ERROR_POOL;
}

/* Before a sequence writes into a page that others hold, it gets a copy. Gives 0 if the device fails. */
static int own_page(model_decoder* decoder, int32_t sequence, int table, int32_t* page) {
  model_pool* const pool = pool_of(decoder, sequence);
  const int32_t old = *page;
  int is_copied = 1;
  if (page_at(pool, table, old)->holders == 1) return withdraw_page(pool, table, old), 1;
  *page = take_page(pool, table);
  memcpy(page_at(pool, table, *page)->tokens, page_at(pool, table, old)->tokens, sizeof pool->pages->tokens);
  page_at(pool, table, *page)->prefilled = page_at(pool, table, old)->prefilled;
  release_page(pool, table, old);
  for (int i = 0; sequence % MODEL_DP == own_replica(decoder) && paged_states[i].shard >= 0; ++i) {
    const int64_t offset = paged_states[i].offset, bytes = paged_states[i].page_bytes;
    if (paged_states[i].shard == own_shard(decoder) && paged_states[i].table == table)
      is_copied &= copy_in_cache(decoder, offset + *page * bytes, offset + old * bytes, bytes);
  }
  return is_copied;
}

/* Gives pages to the tokens that a phase is about to append. A decode step may round otherwise than a prefill, so only
 * a prefill's tokens are recorded for others to find. */
static model_status claim_pages(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                                int is_decode) {
  model_pool* const pool = pool_of(decoder, sequence);
  const int32_t slot = sequence / MODEL_DP, length = pool->sequences[slot].length;
  int is_copied = 1;
  if (!is_decode) slide_windows(pool, slot);
  for (int table = 0; table < MODEL_PAGE_TABLES; ++table) {
    for (int32_t position = length; position < length + count; ++position) {
      const int32_t within = position % MODEL_PAGE_TOKENS;
      int32_t* const number = &pool->pages_of[table][slot][position / MODEL_PAGE_TOKENS];
      if (within == 0) *number = take_page(pool, table);
      if (within != 0 && position == length) is_copied &= own_page(decoder, sequence, table, number);
      model_page* const page = page_at(pool, table, *number);
      page->tokens[within] = tokens[position - length];
      if (page->prefilled >= within) page->prefilled = within + !is_decode;
    }
  }
  pool->sequences[slot].length += count;
  return is_copied ? MODEL_OK : MODEL_ERROR_DEVICE;
}

/* Once the phase has ended: lets others find the pages that these latest tokens have filled. */
static void publish_pages(model_decoder* decoder, int32_t sequence, int32_t count) {
  model_pool* const pool = pool_of(decoder, sequence);
  const int32_t slot = sequence / MODEL_DP, length = pool->sequences[slot].length;
  for (int32_t page = (length - count) / MODEL_PAGE_TOKENS; page < length / MODEL_PAGE_TOKENS; ++page) {
    const uint64_t parent = parent_of(pool, slot, page);
    const model_page* const first = page_at(pool, 0, pool->pages_of[0][slot][page]);
    uint64_t prefix = 0;
    if (AIRC_SHARES_PREFIXES && parent != 0 && first->prefilled == MODEL_PAGE_TOKENS) {
      prefix = find_prefix(pool, parent, first->tokens);
      if (prefix == 0) prefix = ++pool->latest_prefix;
    }
    for (int table = 0; prefix != 0 && table < MODEL_PAGE_TABLES; ++table) {
      if (find_page(pool, table, parent, first->tokens) < 0)
        publish_page(pool, table, pool->pages_of[table][slot][page], parent, prefix);
    }
    pool->sequences[slot].prefixes[page] = prefix;
  }
}

int32_t model_reuse(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count) {
  if (tokens == NULL || count < 0 || count > MODEL_MAX_CONTEXT || model_reset(decoder, sequence) != MODEL_OK) return -1;
  return decoder->lengths[sequence] = reuse_pages(pool_of(decoder, sequence), sequence / MODEL_DP, tokens, count);
}

int32_t model_free_tokens(model_decoder* decoder) {
  int64_t pages = 0;
  if (decoder == NULL) return -1;
  trim_all_pages(decoder);
  for (int replica = 0; replica < MODEL_DP; ++replica)
    pages += page_tables[0].pages - decoder->pools[replica].tables[0].held;
  return (int32_t)airc_min_i64(pages * MODEL_PAGE_TOKENS, INT32_MAX);
}
