/* Hands out the pages of one table. A page that no sequence holds keeps its tokens, and can be found by them, until it
 * is needed for others: the longest unused goes first. */
#define AIRC_NO_PARENT UINT64_MAX

static model_page* page_at(model_pool* pool, int table, int32_t page) {
  return &pool->pages[page_tables[table].first + page];
}

static int32_t* bucket_for(model_pool* pool, int table, uint64_t parent, const int32_t* tokens) {
  uint64_t hash = parent;
  for (int i = 0; i < MODEL_PAGE_TOKENS; ++i) hash = (hash ^ (uint32_t)tokens[i]) * UINT64_C(0x9e3779b97f4a7c15);
  return &page_at(pool, table, (int32_t)((hash >> 32) % (uint32_t)page_tables[table].pages))->bucket;
}

/* The page with these tokens after that prefix, or -1. */
static int32_t find_page(model_pool* pool, int table, uint64_t parent, const int32_t* tokens) {
  int32_t link = *bucket_for(pool, table, parent, tokens);
  while (link != 0) {
    const model_page* const page = page_at(pool, table, link - 1);
    if (page->parent == parent && memcmp(page->tokens, tokens, sizeof page->tokens) == 0) break;
    link = page->next_in_bucket;
  }
  return link - 1;
}

static void publish_page(model_pool* pool, int table, int32_t number, uint64_t parent, uint64_t prefix) {
  model_page* const page = page_at(pool, table, number);
  int32_t* const bucket = bucket_for(pool, table, parent, page->tokens);
  page->parent = parent;
  page->prefix = prefix;
  page->next_in_bucket = *bucket;
  *bucket = number + 1;
}

static void withdraw_page(model_pool* pool, int table, int32_t number) {
  model_page* const page = page_at(pool, table, number);
  if (page->prefix == 0) return;
  int32_t* link = bucket_for(pool, table, page->parent, page->tokens);
  while (*link != number + 1) link = &page_at(pool, table, *link - 1)->next_in_bucket;
  *link = page->next_in_bucket;
  page->prefix = 0;
}

/* Makes two links neighbours in the list of free pages. */
static void join_free_pages(model_pool* pool, int table, int32_t older, int32_t newer) {
  *(older != 0 ? &page_at(pool, table, older - 1)->newer : &pool->tables[table].oldest) = newer;
  *(newer != 0 ? &page_at(pool, table, newer - 1)->older : &pool->tables[table].newest) = older;
}

static void hold_page(model_pool* pool, int table, int32_t number) {
  model_page* const page = page_at(pool, table, number);
  if (page->holders++ > 0) return;
  join_free_pages(pool, table, page->older, page->newer);
  ++pool->tables[table].held;
}

/* One that nobody can find is the first to be used again. */
static void free_page(model_pool* pool, int table, int32_t number) {
  const int is_kept = page_at(pool, table, number)->prefix != 0;
  const int32_t older = is_kept ? pool->tables[table].newest : 0, newer = is_kept ? 0 : pool->tables[table].oldest;
  join_free_pages(pool, table, older, number + 1);
  join_free_pages(pool, table, number + 1, newer);
}

static void release_page(model_pool* pool, int table, int32_t number) {
  if (--page_at(pool, table, number)->holders > 0) return;
  free_page(pool, table, number);
  --pool->tables[table].held;
}

/* There must be a free one. Memory that was never touched is used only to spare a page that can be found. */
static int32_t take_page(model_pool* pool, int table) {
  const int32_t oldest = pool->tables[table].oldest;
  if (pool->tables[table].touched < page_tables[table].pages &&
      (oldest == 0 || page_at(pool, table, oldest - 1)->prefix != 0))
    free_page(pool, table, pool->tables[table].touched++);
  const int32_t number = pool->tables[table].oldest - 1;
  hold_page(pool, table, number);
  withdraw_page(pool, table, number);
  page_at(pool, table, number)->prefilled = 0;
  return number;
}
