#pragma once

#include <set>

#include "air/checkpoint/config.h"
#include "air/checkpoint/gguf_file.h"

namespace air::checkpoint {

// A GGUF file on its way back to a checkpoint. Keys are given without the architecture's prefix.
class GGUF_CONVERSION {
 public:
  // Pairs of the file's name and the checkpoint's. An earlier pair wins.
  using NAMES = std::vector<std::pair<std::string, std::string>>;

  explicit GGUF_CONVERSION(GGUF_FILE file);

  const std::string& Architecture() const { return _architecture; }
  // Null if it is absent. It then counts as understood.
  const PARSED_JSON& Value(const std::string& key);
  int64_t Size(const std::string& key, std::optional<int64_t> absent = {}, int64_t least = 1);
  double Real(const std::string& key, std::optional<double> absent = {});
  // Those that the file has.
  void Copy(const NAMES& keys, PARSED_JSON& to);
  void Copy(const NAMES& keys) { Copy(keys, config); }
  // For each layer, `yes` or `no` as the key's list has it, or `no` for the last of each `period`, which it may give.
  std::vector<std::string> Layer_types(const std::string& key, int64_t period, const char* yes, const char* no);
  // Fails for a key of the architecture that nothing has asked for.
  void Check_keys() const;

  bool Has_in_layers(const std::string& name) const;
  // Removes a tensor, and gives its values. Empty if it is absent.
  std::vector<double> Take_values(const std::string& name);
  // Changes each tensor whose name ends so.
  void Change(const std::string& end, const std::function<void(const std::string& name, STORED_TENSOR&)>& change);
  void Change_values(const std::string& end, double (*function)(double));
  // In each layer that has the matrix `whole`: its last `rows` become the matrix `second`, and the others `first`.
  void Split(const std::string& whole, const std::string& first, const std::string& second, int64_t rows);
  // A name whose counterpart has a star is a stack, and becomes a tensor for each number in place of the star.
  void Rename(const std::string& layers, const NAMES& in_layers, const NAMES& others);

  PARSED_JSON config = PARSED_JSON::object();
  STORED_TENSORS tensors;

 private:
  std::string Full_key(const std::string& key);

  PARSED_JSON _values;
  CONFIG _checked;
  std::string _architecture;
  std::set<std::string> _asked;
};

// With the rows of its first axis in another order: `source` gives the row that belongs at each place.
void Reorder_rows(STORED_TENSOR& tensor, const std::function<int64_t(int64_t row)>& source);

}  // namespace air::checkpoint
