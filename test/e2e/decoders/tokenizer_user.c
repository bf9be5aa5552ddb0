/* Uses a compiled tokenizer from C or C++, with buffers of the exact sizes. Prints the tokens of its argument. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

static void check_any_bytes(const char* bytes, size_t length) {
  char* const text = (char*)malloc(length + (length == 0));
  char* const characters = (char*)malloc(NET_STREAM_TEXT_SIZE);
  const size_t size = net_encode_scratch_size(length);
  char* const scratch = (char*)malloc(size + 1);
  size_t count, again;
  CHECK(text && characters && scratch && size == NET_ENCODE_SCRATCH_SIZE(length));
  memcpy(text, bytes, length);
  const net_status counted = net_encode(text, length, NET_PARSE_SPECIAL, NULL, 0, &count, scratch + 1, size);
  CHECK(counted == (count > 0 ? NET_ERROR_CONTEXT : NET_OK));
  int32_t* const tokens = (int32_t*)malloc(count * sizeof *tokens + (count == 0));
  CHECK(net_encode(text, length, NET_PARSE_SPECIAL, tokens, count, &again, scratch + 1, size) == NET_OK);
  CHECK(again == count);
  net_text_stream stream = {0, {0}};
  for (size_t i = 0; i < count; ++i) CHECK(characters[net_stream_token(&stream, tokens[i], characters)] == 0);
  for (size_t i = 0; i < length; ++i) net_stream_token(&stream, rand() % 1400 - 2, characters);
  free(tokens), free(scratch), free(characters), free(text);
}

int main(int argc, char** argv) {
  /* Each of these grows in some step, or is invalid. */
  static const char* const parts[] = {" ",        "\xff", "\xf0\x9d\x85\xa0", "\xce\x90",
                                      "\xcc\x96", "1",    "\xe2\x96",         "<both>"};
  static char text[400], scratch[NET_ENCODE_SCRATCH_SIZE(sizeof text)];
  for (int round = 0; round < 400; ++round) {
    size_t length = 0;
    while (length < (size_t)round % 300) {
      const char* const part = parts[(round < 200 ? round : rand()) % 8];
      memcpy(text + length, part, strlen(part));
      length += strlen(part);
      if (round >= 300) text[length++] = (char)rand();
    }
    check_any_bytes(text, length);
  }

  int32_t tokens[100];
  size_t count, length = 1;
  CHECK(net_encode("a", 1, 0, tokens, 100, &count, scratch, NET_ENCODE_SCRATCH_SIZE(1) - 1) == NET_ERROR_WORKSPACE);
  CHECK(net_encode(NULL, 1, 0, tokens, 100, &count, scratch, sizeof scratch) == NET_ERROR_ARGUMENT);
  CHECK(net_encode("a", 1, 4, tokens, 100, &count, scratch, sizeof scratch) == NET_ERROR_ARGUMENT);
  CHECK(net_encode("a", 1, 0, tokens, 100, NULL, scratch, sizeof scratch) == NET_ERROR_ARGUMENT);
  CHECK(net_encode_scratch_size(SIZE_MAX / 2) == SIZE_MAX);
  CHECK(net_token_text(-1, &length) && length == 0 && net_token_text(INT32_MAX, &length) && length == 0);
  CHECK(memcmp(net_token_text(2, &length), "</s>", 4) == 0 && length == 4);
  CHECK(net_is_special_token(2) && !net_is_special_token(100) && !net_is_special_token(-1));

  CHECK(argc == 2);
  CHECK(net_encode(argv[1], strlen(argv[1]), NET_ADD_SPECIAL | NET_PARSE_SPECIAL, tokens, 100, &count, scratch,
                   sizeof scratch) == NET_OK);
  for (size_t i = 0; i < count; ++i) printf("%d\n", (int)tokens[i]);
  return 0;
}
