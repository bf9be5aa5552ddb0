// Drives a decoder through its generated header. Every buffer has exactly its stated size, for AddressSanitizer, and
// starts as NaN. It needs a context of over 256 tokens and three sequences. The argument is the weights file.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <vector>

#include "net.h"

#define CHECK(condition) Check(condition, #condition, __LINE__)

namespace {

using BYTES = std::vector<char>;
using FLOATS = std::vector<float>;
using TOKENS = std::vector<int32_t>;

constexpr char NAN_BYTE = '\xff';
constexpr size_t ROW = NET_VOCABULARY;

void Check(bool holds, const char* text, int line) {
  if (holds) return;
  std::fprintf(stderr, "line %d: %s\n", line, text);
  std::exit(1);
}

bool Is_close(const float* actual, const float* wanted) {
  float largest = 0;
  for (size_t i = 0; i < ROW; ++i) largest = std::max(largest, std::abs(wanted[i]));
  return std::equal(actual, actual + ROW, wanted, [&](float a, float b) { return std::abs(a - b) <= 1e-4F * largest; });
}

struct SESSION {
  SESSION(const BYTES& weights, int threads)
      : workspace(net_decoder_workspace_size(threads), NAN_BYTE), cache(NET_CACHE_SIZE, NAN_BYTE) {
    decoder.context.weights = weights.data();
    decoder.context.weights_size = weights.size();
    decoder.context.workspace = workspace.data();
    decoder.context.workspace_size = workspace.size();
    decoder.context.cache = cache.data();
    decoder.context.cache_size = cache.size();
    decoder.context.threads = threads;
  }

  FLOATS Prefill(int32_t sequence, const int32_t* tokens, int32_t count) {
    FLOATS logits(ROW, NAN);
    CHECK(net_prefill(&decoder, sequence, tokens, count, logits.data()) == NET_OK);
    return logits;
  }

  FLOATS Decode(const TOKENS& sequences, const TOKENS& tokens) {
    FLOATS logits(ROW * tokens.size(), NAN);
    const auto count = static_cast<int32_t>(tokens.size());
    CHECK(net_decode(&decoder, sequences.data(), tokens.data(), count, logits.data()) == NET_OK);
    return logits;
  }

  BYTES workspace;
  BYTES cache;
  net_decoder decoder = {};
};

// A text that fills the context, and the logits after each of its tokens, from decoding them one by one.
struct TEXT {
  TEXT(const BYTES& weights, int32_t stride) {
    SESSION session(weights, 1);
    for (int32_t i = 0; i < NET_MAX_CONTEXT; ++i) {
      tokens.push_back((i * i / 3 + i * stride) % NET_VOCABULARY);
      const FLOATS row = session.Decode({0}, {tokens.back()});
      logits.insert(logits.end(), row.begin(), row.end());
    }
  }
  const float* After(size_t count) const { return &logits[(count - 1) * ROW]; }

  TOKENS tokens;
  FLOATS logits;
};

void Prefill_of_any_length_equals_decoding(SESSION session, const TEXT& text) {
  for (const int32_t count : {1, 2, 31, 32, 33, 65, 255, 256, 257, NET_MAX_CONTEXT}) {
    CHECK(net_reset(&session.decoder, 2) == NET_OK);
    CHECK(Is_close(session.Prefill(2, text.tokens.data(), count).data(), text.After(count)));
    CHECK(session.decoder.lengths[2] == count && session.decoder.lengths[0] == 0);
  }
}

void Prefill_all_gives_every_row(SESSION session, const TEXT& text) {
  FLOATS logits(text.logits.size(), NAN);
  CHECK(net_prefill_all(&session.decoder, 1, text.tokens.data(), 3, logits.data()) == NET_OK);
  CHECK(net_prefill_all(&session.decoder, 1, &text.tokens[3], NET_MAX_CONTEXT - 3, &logits[3 * ROW]) == NET_OK);
  for (size_t i = 0; i < NET_MAX_CONTEXT; ++i) CHECK(Is_close(&logits[i * ROW], text.After(i + 1)));
}

void Chunks_and_chat_turns_continue_a_sequence(SESSION session, const TEXT& text) {
  CHECK(net_prefill(&session.decoder, 0, text.tokens.data(), 5, nullptr) == NET_OK);
  CHECK(Is_close(session.Prefill(0, &text.tokens[5], 26).data(), text.After(31)));
  for (size_t i = 31; i < 35; ++i) CHECK(Is_close(session.Decode({0}, {text.tokens[i]}).data(), text.After(i + 1)));
  CHECK(Is_close(session.Prefill(0, &text.tokens[35], 40).data(), text.After(75)));
#ifdef NET_RECURRENT
  const BYTES cache = session.cache;
  FLOATS logits(2 * ROW);
  const int32_t* const tokens = text.tokens.data();
  const int32_t* const prompts[] = {tokens, tokens};
  for (const int32_t length : {20, 74, 76}) {
    session.decoder.lengths[0] = length;
    CHECK(net_prefill(&session.decoder, 0, tokens, 2, logits.data()) == NET_ERROR_REWIND);
    CHECK(net_decode(&session.decoder, TOKENS{1, 0}.data(), tokens, 2, logits.data()) == NET_ERROR_REWIND);
    CHECK(net_prefill_batch(&session.decoder, TOKENS{1, 0}.data(), prompts, TOKENS{2, 2}.data(), 2, logits.data()) ==
          NET_ERROR_REWIND);
    CHECK(session.cache == cache && session.decoder.lengths[0] == length && session.decoder.lengths[1] == 0);
  }
  session.decoder.lengths[0] = 75;
  CHECK(Is_close(session.Decode({0}, {text.tokens[75]}).data(), text.After(76)));
  session.decoder.lengths[0] = 0;
  session.Prefill(0, tokens, 20);
#else
  session.decoder.lengths[0] = 20;
#endif
  CHECK(Is_close(session.Decode({0}, {text.tokens[20]}).data(), text.After(21)));
}

void A_batch_decodes_at_different_positions(SESSION session, const TEXT& text, const TEXT& other) {
  session.Prefill(0, text.tokens.data(), 62);
  session.Prefill(2, other.tokens.data(), 9);
  for (size_t i = 0; i < 4; ++i) {
    const FLOATS logits = session.Decode({2, 0, 1}, {other.tokens[9 + i], text.tokens[62 + i], text.tokens[i]});
    CHECK(Is_close(logits.data(), other.After(10 + i)));
    CHECK(Is_close(&logits[ROW], text.After(63 + i)));
    CHECK(Is_close(&logits[2 * ROW], text.After(1 + i)));
  }
  CHECK(net_reset(&session.decoder, 0) == NET_OK);
  const FLOATS logits = session.Decode({0, 2}, {other.tokens[0], other.tokens[13]});
  CHECK(Is_close(logits.data(), other.After(1)) && Is_close(&logits[ROW], other.After(14)));
}

void A_refused_call_changes_nothing(SESSION session, const TEXT& text) {
  session.Prefill(0, text.tokens.data(), 4);
  session.Prefill(1, text.tokens.data(), NET_MAX_CONTEXT);
  const BYTES cache = session.cache;
  const net_decoder before = session.decoder;
  net_decoder& decoder = session.decoder;
  FLOATS logits(4 * ROW);
  const auto gives = [&](net_status wanted, net_status status) {
    const bool kept = session.cache == cache && std::equal(before.lengths, before.lengths + 3, decoder.lengths);
    decoder = before;
    return status == wanted && kept;
  };
  const auto prefill = [&](int32_t sequence, const TOKENS& tokens) {
    return net_prefill(&decoder, sequence, tokens.data(), static_cast<int32_t>(tokens.size()), logits.data());
  };
  const auto decode = [&](const TOKENS& sequences, const TOKENS& tokens) {
    return net_decode(&decoder, sequences.data(), tokens.data(), static_cast<int32_t>(tokens.size()), logits.data());
  };
  TOKENS bad_in_second_chunk(260, 1);
  bad_in_second_chunk.back() = NET_VOCABULARY;

  CHECK(gives(NET_ERROR_CONTEXT, prefill(1, {1})));
  CHECK(gives(NET_ERROR_CONTEXT, prefill(0, TOKENS(NET_MAX_CONTEXT - 3, 1))));
  CHECK(gives(NET_ERROR_CONTEXT, decode({0, 1}, {1, 1})));
  CHECK(gives(NET_ERROR_INDEX, prefill(0, bad_in_second_chunk)));
  CHECK(gives(NET_ERROR_INDEX, decode({0, 2}, {1, -1})));
  CHECK(gives(NET_ERROR_ARGUMENT, decode({0, 2, 0}, {1, 1, 1})));
  CHECK(gives(NET_ERROR_ARGUMENT, decode({0, NET_MAX_BATCH}, {1, 1})));
  CHECK(gives(NET_ERROR_ARGUMENT, decode({0, 1, 2, 3}, {1, 1, 1, 1})));
  CHECK(gives(NET_ERROR_ARGUMENT, prefill(-1, {1})));
  CHECK(gives(NET_ERROR_ARGUMENT, prefill(0, {})));
  CHECK(gives(NET_ERROR_ARGUMENT, net_prefill_all(&decoder, 0, text.tokens.data(), 1, nullptr)));
  CHECK(gives(NET_ERROR_ARGUMENT, net_decode(&decoder, TOKENS{0}.data(), text.tokens.data(), 1, nullptr)));
  CHECK(gives(NET_ERROR_ARGUMENT, net_reset(&decoder, NET_MAX_BATCH)));
  for (const bool decodes : {false, true}) {
    const auto call = [&] { return decodes ? decode({0}, {1}) : prefill(0, {1}); };
    --decoder.context.cache_size;
    CHECK(gives(NET_ERROR_CACHE, call()));
    decoder.context.cache = nullptr;
    CHECK(gives(NET_ERROR_CACHE, call()));
    --decoder.context.workspace_size;
    CHECK(gives(NET_ERROR_WORKSPACE, call()));
    --decoder.context.weights_size;
    CHECK(gives(NET_ERROR_WEIGHTS, call()));
    decoder.context.threads = 0;
    CHECK(gives(NET_ERROR_ARGUMENT, call()));
  }
  CHECK(Is_close(session.Decode({0}, {text.tokens[4]}).data(), text.After(5)));
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  std::ifstream file(argv[1], std::ios::binary);
  const BYTES weights(std::istreambuf_iterator<char>(file), {});
  const TEXT text(weights, 7);
  const TEXT other(weights, 11);
  for (const int threads : {1, 3}) {
    Prefill_of_any_length_equals_decoding({weights, threads}, text);
    Prefill_all_gives_every_row({weights, threads}, text);
    Chunks_and_chat_turns_continue_a_sequence({weights, threads}, text);
    A_batch_decodes_at_different_positions({weights, threads}, text, other);
  }
  A_refused_call_changes_nothing({weights, 2}, text);
}
