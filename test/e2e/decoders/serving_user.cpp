// Uses a decoder as a server would, with seeded random calls, and holds every row of logits to what one prefill of that
// sequence alone gives. Caches start as NaN.
//
//   serving_user FOLDER CALLS THREADS [close] [prefills]
//
// Logits must have the same bits, unless `close`. With `prefills` there are no decode steps.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "net.h"
#ifdef NET_TARGET_CUDA
#include <cuda_runtime.h>
#endif

#define CHECK(condition) Check(condition, #condition, __LINE__)

namespace {

using BYTES = std::vector<char>;
using FLOATS = std::vector<float>;
using TOKENS = std::vector<int32_t>;

constexpr size_t ROW = NET_VOCABULARY;
int call_number = 0;
int rank = 0;

void Check(bool holds, const char* text, int line) {
  if (holds) return;
  std::fprintf(stderr, "call %d, line %d: %s\n", call_number, line, text);
  std::exit(1);
}

int32_t Count(const TOKENS& tokens) { return static_cast<int32_t>(tokens.size()); }

using MEMORY = std::shared_ptr<void>;

MEMORY On_device(const BYTES& bytes) {
#ifdef NET_TARGET_CUDA
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, bytes.size()) == cudaSuccess);
  CHECK(cudaMemcpy(memory, bytes.data(), bytes.size(), cudaMemcpyDefault) == cudaSuccess);
  return {memory, [](void* own) { cudaFree(own); }};
#else
  const auto copy = std::make_shared<BYTES>(bytes);
  return {copy, copy->data()};
#endif
}

struct SESSION {
  SESSION(const MEMORY& weights, size_t weights_size, int threads) {
    net_context& context = decoder->context;
    context.weights = weights.get();
    context.weights_size = weights_size;
    context.threads = threads;
    context.workspace_size = net_decoder_workspace_size(threads);
#if NET_RANKS > 1
    context.cache_size = net_shard_cache_size(rank);
#else
    context.cache_size = NET_CACHE_SIZE;
#endif
    context.workspace = (workspace = On_device(BYTES(context.workspace_size, '\xff'))).get();
    context.cache = (cache = On_device(BYTES(context.cache_size, '\xff'))).get();
#if NET_RANKS > 1
    CHECK(net_connect(decoder.get(), MPI_COMM_WORLD) == NET_OK);
#endif
  }

  MEMORY workspace, cache;
  std::unique_ptr<net_decoder> decoder = std::make_unique<net_decoder>();
};

class SERVER {
 public:
  SERVER(const BYTES& weights, int threads, bool is_exact)
      : _weights(On_device(weights)),
        _served(_weights, weights.size(), threads),
        _alone(_weights, weights.size(), 1),
        _decoder(_served.decoder.get()),
        _is_exact(is_exact) {
    for (TOKENS& prompt : _usual_prompts) {
      prompt.resize(NET_MAX_CONTEXT);
      std::generate(prompt.begin(), prompt.end(), [&] { return Below(NET_VOCABULARY); });
    }
    std::copy_n(_usual_prompts[0].begin(), NET_MAX_CONTEXT / 4, _usual_prompts[1].begin());
  }

  void Call(bool may_decode) {
    const int32_t sequence = Below(NET_MAX_BATCH);
    const int32_t kind = Below(10);
    if (kind < 7) return Append(may_decode && kind < 3);
    if (kind == 9) return Restart(sequence);
#ifndef NET_RECURRENT
    const int32_t length = _decoder->lengths[sequence];
    Set_length(sequence, length - std::min(length, Below(kind == 7 ? 5 : 60)));
#endif
  }

  void Finish() {
    for (int32_t sequence = 0; sequence < NET_MAX_BATCH; ++sequence) Set_length(sequence, 0);
#ifdef NET_KV_POOL
    CHECK(net_free_tokens(_decoder) == NET_KV_POOL * NET_DP);
    for (const net_pool& pool : _decoder->pools) {
      for (const auto& table : pool.tables) CHECK(table.held == 0);
    }
#endif
    if (rank == 0) {
      std::printf("{\"rows\": %d, \"reused\": %d, \"full\": %d, \"lost\": %d}\n", _rows, _reused, _full, _lost);
    }
  }

 private:
  int32_t Below(int32_t end) { return static_cast<int32_t>(_random() % static_cast<uint32_t>(end)); }

  void Set_length(int32_t sequence, int32_t length) {
    _decoder->lengths[sequence] = length;
    _texts[sequence].resize(static_cast<size_t>(length));
  }

  void Restart(int32_t sequence) {
    CHECK(net_reset(_decoder, sequence) == NET_OK);
    _texts[sequence].clear();
#ifdef NET_KV_POOL
    if (Below(2) == 0) return;
    const TOKENS& prompt = _usual_prompts[Below(2)];
    const int32_t asked = Below(NET_MAX_CONTEXT);
    const int32_t length = net_reuse(_decoder, sequence, prompt.data(), asked);
    CHECK(length >= 0 && length <= asked && length % NET_PAGE_TOKENS == 0 && _decoder->lengths[sequence] == length);
    _texts[sequence].assign(prompt.begin(), prompt.begin() + length);
    _reused += length;
#endif
  }

  // Mostly one of the usual prompts, so that sequences have prefixes in common.
  TOKENS Continuation(const TOKENS& text, int32_t most) {
    const TOKENS& second = _usual_prompts[1];
    const bool is_second = std::equal(text.begin(), text.end(), second.begin()) && Below(2) == 0;
    const auto from = _usual_prompts[is_second ? 1 : 0].begin() + Count(text);
    TOKENS tokens(from, from + 1 + Below(std::min(most, NET_MAX_CONTEXT - Count(text))));
    if (Below(6) == 0) tokens[static_cast<size_t>(Below(Count(tokens)))] = Below(NET_VOCABULARY);
    return tokens;
  }

  void Append(bool is_decode) {
    TOKENS sequences(NET_MAX_BATCH);
    std::iota(sequences.begin(), sequences.end(), 0);
    std::shuffle(sequences.begin(), sequences.end(), _random);
    sequences.resize(static_cast<size_t>(Below(NET_MAX_BATCH)) + 1);
    std::vector<TOKENS> added;
    std::vector<const int32_t*> starts;
    TOKENS counts;
    for (const int32_t sequence : sequences) {
      if (Count(_texts[sequence]) == NET_MAX_CONTEXT) Set_length(sequence, 0);
      const int32_t most = is_decode ? NET_MAX_STEP : Below(2) == 0 ? 6 : NET_MAX_CONTEXT * 2 / 3;
      starts.push_back(added.emplace_back(Continuation(_texts[sequence], most)).data());
      counts.push_back(Count(added.back()));
    }
    FLOATS logits(ROW * (is_decode ? static_cast<size_t>(std::reduce(counts.begin(), counts.end())) : counts.size()));
    const net_status status = (is_decode ? net_decode_many : net_prefill_batch)(
        _decoder, sequences.data(), starts.data(), counts.data(), Count(counts), logits.data());
    if (status != NET_OK) return Recover(status, sequences);
    const float* row = logits.data();
    for (size_t i = 0; i < sequences.size(); ++i) {
      TOKENS& text = _texts[sequences[i]];
      text.insert(text.end(), added[i].begin(), added[i].end());
      CHECK(_decoder->lengths[sequences[i]] == Count(text));
      row = Compare(text, row, is_decode ? added[i].size() : 1);
    }
  }

  void Recover(net_status status, const TOKENS& sequences) {
    CHECK(status == NET_ERROR_POOL || status == NET_ERROR_REWIND);
    for (int32_t sequence = 0; sequence < NET_MAX_BATCH; ++sequence)
      CHECK(_decoder->lengths[sequence] == Count(_texts[sequence]));
    ++(status == NET_ERROR_POOL ? _full : _lost);
    Set_length(status == NET_ERROR_POOL ? Below(NET_MAX_BATCH) : sequences[0], 0);
  }

  const float* Compare(const TOKENS& text, const float* actual, size_t rows) {
    FLOATS all(ROW * text.size());
    CHECK(net_reset(_alone.decoder.get(), 0) == NET_OK);
    CHECK(net_prefill_all(_alone.decoder.get(), 0, text.data(), Count(text), all.data()) == NET_OK);
    const float* const wanted = all.data() + ROW * (text.size() - rows);
    const float tolerance = _is_exact ? 0 : 1e-4F * *std::max_element(all.begin(), all.end());
    CHECK(std::equal(actual, actual + ROW * rows, wanted,
                     [&](float a, float b) { return std::abs(a - b) <= tolerance; }));
    _rows += static_cast<int>(rows);
    return actual + ROW * rows;
  }

  std::mt19937 _random{1};
  MEMORY _weights;
  SESSION _served, _alone;
  net_decoder* _decoder;
  bool _is_exact;
  TOKENS _usual_prompts[2];
  TOKENS _texts[NET_MAX_BATCH];
  int _rows = 0, _reused = 0, _full = 0, _lost = 0;
};

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  const auto has = [&](const char* word) { return std::count(words.begin(), words.end(), word) != 0; };
#if NET_RANKS > 1
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
  const std::string shard = NET_SHARDS > 1 ? "." + std::to_string(rank % NET_SHARDS) : "";
  std::ifstream file(words.at(1) + "/net" + shard + ".weights", std::ios::binary);
  SERVER server({std::istreambuf_iterator<char>(file), {}}, std::stoi(words.at(3)), !has("close"));
  for (; call_number < std::stoi(words.at(2)); ++call_number) server.Call(!has("prefills"));
  server.Finish();
#if NET_RANKS > 1
  MPI_Finalize();
#endif
  return 0;
}
