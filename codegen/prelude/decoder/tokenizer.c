/* Compilers read a string many times faster than a list of numbers. C99 promises only short ones, and C++ has no way to
 * lay those end to end without their terminators. */
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverlength-strings"
#endif
static const unsigned char tokenizer_tables[] = "@tables";
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

size_t model_encode_scratch_size(size_t length) { return airc_scratch_size(tokenizer_tables, length); }

model_status model_encode(const char* text, size_t length, unsigned options, int32_t* tokens, size_t capacity,
                          size_t* count, void* scratch, size_t scratch_size) {
  if (!count) return MODEL_ERROR_ARGUMENT;
  *count = 0;
  const size_t needed = model_encode_scratch_size(length);
  if ((!text && length > 0) || (!tokens && capacity > 0) || needed == SIZE_MAX ||
      (options & ~(MODEL_ADD_SPECIAL | MODEL_PARSE_SPECIAL)) != 0)
    return MODEL_ERROR_ARGUMENT;
  if (!scratch || scratch_size < needed) return MODEL_ERROR_WORKSPACE;
  airc_encoder encoder = airc_new_encoder(tokenizer_tables, length, scratch, tokens, capacity);
  airc_encode(&encoder, text, length, (options & MODEL_ADD_SPECIAL) != 0, (options & MODEL_PARSE_SPECIAL) != 0);
  *count = encoder.count;
  return encoder.count > capacity ? MODEL_ERROR_CONTEXT : MODEL_OK;
}

const char* model_token_text(int32_t token, size_t* length) {
  size_t unused;
  return (const char*)airc_token_text(tokenizer_tables, token, length ? length : &unused);
}

int model_is_special_token(int32_t token) { return airc_is_special(tokenizer_tables, token); }

size_t model_stream_token(model_text_stream* stream, int32_t token, char* text) {
  return stream && text ? airc_stream_token(tokenizer_tables, &stream->has_begun, stream->held, token, text) : 0;
}
