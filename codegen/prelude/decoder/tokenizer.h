/* Options of model_encode, to be combined with |. */
#define MODEL_ADD_SPECIAL 1u   /* put around the text what the tokenizer does, such as a BOS token */
#define MODEL_PARSE_SPECIAL 2u /* a special token's name in the text is that token; leave it out for a user's text */

/* MODEL_ENCODE_SCRATCH_SIZE(length), or SIZE_MAX if no text may be so long. */
size_t model_encode_scratch_size(size_t length);

/* Turns `length` bytes of UTF-8 into tokens, and sets *count. Invalid bytes count as U+FFFD. If there are more tokens
 * than `capacity`, it writes the first of them, still sets *count to how many there are, and returns
 * MODEL_ERROR_CONTEXT. The scratch memory needs no alignment or clearing; too little gives MODEL_ERROR_WORKSPACE. */
model_status model_encode(const char* text, size_t length, unsigned options, int32_t* tokens, size_t capacity,
                          size_t* count, void* scratch, size_t scratch_size);

/* A token's constant bytes, which have no terminator and may be a part of a character. Sets *length, which is 0 for a
 * number that the tokenizer does not have. */
const char* model_token_text(int32_t token, size_t* length);

/* Whether it is a marker, such as BOS or the end of a turn, that a reader is not meant to see. */
int model_is_special_token(int32_t token);

/* Zero it at the start of a text. For tokens that continue one, set has_begun too: where MODEL_LEADING_BLANK is
 * defined, a stream drops the blank that the tokenizer put before the first word. */
typedef struct model_text_stream {
  unsigned char has_begun;
  unsigned char held[4]; /* a count, and the bytes of an unfinished character */
} model_text_stream;

/* Writes the characters that the token completes, and a terminator, to the MODEL_STREAM_TEXT_SIZE bytes at `text`.
 * Returns their length. Invalid bytes become U+FFFD. A token of -1 ends the text, and gives what was held back. */
size_t model_stream_token(model_text_stream* stream, int32_t token, char* text);
