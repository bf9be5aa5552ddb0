// Uses each public declaration of release 0.1 that is not a template, with its exact type. Nothing here is run, but
// all of it is linked. Each USE_ struct derives from the type that it uses, to see the names that its members see.
#include <air/base/blob.h>
#include <air/base/diagnostic.h>
#include <air/base/id.h>
#include <air/base/intern.h>
#include <air/checkpoint/import.h>
#include <air/dag/dag.h>
#include <air/dag/graph.h>
#include <air/dag/version_tracker.h>
#include <air/ir/attr.h>
#include <air/ir/builder.h>
#include <air/ir/dtype.h>
#include <air/ir/encoding.h>
#include <air/ir/expr.h>
#include <air/ir/mesh.h>
#include <air/ir/node.h>
#include <air/ir/opcode.h>
#include <air/ir/rewrite.h>
#include <air/ir/scope.h>
#include <air/ir/source.h>
#include <air/ir/str.h>
#include <air/ir/symbol.h>
#include <air/ir/tensor_attrs.h>
#include <air/ir/text.h>
#include <air/ir/type.h>
#include <air/ir/verify.h>
#include <air/ir/views.h>
#include <air/onnx/import.h>
#include <air/opt/passes.h>
#include <air/tag/flow.h>
#include <air/tag/modules.h>
#include <air/tensor/body.h>
#include <air/tensor/body_builder.h>
#include <air/tensor/builder.h>
#include <air/tensor/evaluate.h>
#include <air/tensor/host_tensor.h>
#include <air/tensor/read.h>
#include <air/tensor/scalar.h>
#include <codegen/emit.h>
#include <codegen/lower.h>
#include <codegen/target.h>

namespace {

template <typename T>
void Use(std::type_identity_t<T> value) {
  static volatile T sink;
  sink = value;
  static_cast<void>(sink);
}

template <typename T>
T Any() {
  throw 0;
}

}  // namespace

namespace air {

struct USE_BLOB : BLOB {
  static void All();
};
void USE_BLOB::All() {
  static_cast<void>(BLOB());
  static_cast<void>(BLOB(Any<std::vector<std::byte>>()));
  Use<std::type_identity_t<BLOB(const std::string&)>*>(&BLOB::Map_file);
  Use<std::type_identity_t<BLOB(size_t)>*>(&BLOB::Zeros);
  Use<std::type_identity_t<std::span<const std::byte>() const> BLOB::*>(&BLOB::Bytes);
  Use<std::type_identity_t<std::string_view() const> BLOB::*>(&BLOB::Text);
  Use<std::type_identity_t<size_t() const> BLOB::*>(&BLOB::Size);
  Use<std::type_identity_t<BLOB(size_t, size_t) const> BLOB::*>(&BLOB::Slice);
  Use<std::type_identity_t<void() const> BLOB::*>(&BLOB::Evict);
}

struct USE_BYTES_TAB : BYTES_TAB {
  static void All();
};
void USE_BYTES_TAB::All() {
  Use<std::type_identity_t<uint32_t(std::span<const std::byte>)> BYTES_TAB::*>(&BYTES_TAB::Intern);
  Use<std::type_identity_t<std::span<const std::byte>(uint32_t) const> BYTES_TAB::*>(&BYTES_TAB::operator[]);
}

struct USE_FIELD_INFO : FIELD_INFO {
  static void All();
};
void USE_FIELD_INFO::All() {
  static_assert(std::is_same_v<decltype(FIELD_INFO::name), std::string_view>);
  static_assert(std::is_same_v<decltype(FIELD_INFO::kind), FIELD_KIND>);
  static_cast<void>(FIELD_INFO{Any<decltype(FIELD_INFO::name)>(), Any<decltype(FIELD_INFO::kind)>()});
  static_cast<void>(FIELD_INFO{.name = Any<decltype(FIELD_INFO::name)>(), .kind = Any<decltype(FIELD_INFO::kind)>()});
}

struct USE_META_INFO : META_INFO {
  static void All();
};
void USE_META_INFO::All() {
  Use<std::type_identity_t<bool(OPR_PROP) const> META_INFO::*>(&META_INFO::Has);
  Use<std::type_identity_t<bool() const> META_INFO::*>(&META_INFO::Is_arithmetic);
  static_assert(std::is_same_v<decltype(META_INFO::name), std::string_view>);
  static_assert(std::is_same_v<decltype(META_INFO::domain), OPR_DOMAIN>);
  static_assert(std::is_same_v<decltype(META_INFO::category), OPR_CAT>);
  static_assert(std::is_same_v<decltype(META_INFO::operands), size_t>);
  static_assert(std::is_same_v<decltype(META_INFO::is_variadic), bool>);
  static_assert(std::is_same_v<decltype(META_INFO::fields), std::vector<FIELD_INFO>>);
  static_assert(std::is_same_v<decltype(META_INFO::properties), uint32_t>);
  static_cast<void>(META_INFO{Any<decltype(META_INFO::name)>(), Any<decltype(META_INFO::domain)>(),
                              Any<decltype(META_INFO::category)>(), Any<decltype(META_INFO::operands)>(),
                              Any<decltype(META_INFO::is_variadic)>(), Any<decltype(META_INFO::fields)>(),
                              Any<decltype(META_INFO::properties)>()});
  static_cast<void>(META_INFO{.name = Any<decltype(META_INFO::name)>(),
                              .domain = Any<decltype(META_INFO::domain)>(),
                              .category = Any<decltype(META_INFO::category)>(),
                              .operands = Any<decltype(META_INFO::operands)>(),
                              .is_variadic = Any<decltype(META_INFO::is_variadic)>(),
                              .fields = Any<decltype(META_INFO::fields)>(),
                              .properties = Any<decltype(META_INFO::properties)>()});
}

struct USE_SOURCE_OP : SOURCE_OP {
  static void All();
};
void USE_SOURCE_OP::All() {
  [[maybe_unused]] constexpr auto input = SOURCE_OP::INPUT;
  [[maybe_unused]] constexpr auto initializer = SOURCE_OP::INITIALIZER;
  Use<std::type_identity_t<bool() const> SOURCE_OP::*>(&SOURCE_OP::Is_operation);
  Use<std::type_identity_t<std::string() const> SOURCE_OP::*>(&SOURCE_OP::Describe);
  static_assert(std::is_same_v<decltype(SOURCE_OP::type), std::string>);
  static_assert(std::is_same_v<decltype(SOURCE_OP::name), std::string>);
  static_assert(std::is_same_v<decltype(SOURCE_OP::tags), std::vector<std::string>>);
  static_assert(std::is_same_v<decltype(SOURCE_OP::aliases), std::vector<std::string>>);
  static_assert(std::is_same_v<decltype(SOURCE_OP::inputs), std::vector<std::string>>);
  static_assert(std::is_same_v<decltype(SOURCE_OP::outputs), std::vector<std::string>>);
  static_assert(std::is_same_v<decltype(SOURCE_OP::file_offset), uint64_t>);
  static_assert(std::is_same_v<decltype(SOURCE_OP::file_size), uint64_t>);
  static_cast<void>(SOURCE_OP{Any<decltype(SOURCE_OP::type)>(), Any<decltype(SOURCE_OP::name)>(),
                              Any<decltype(SOURCE_OP::tags)>(), Any<decltype(SOURCE_OP::aliases)>(),
                              Any<decltype(SOURCE_OP::inputs)>(), Any<decltype(SOURCE_OP::outputs)>(),
                              Any<decltype(SOURCE_OP::file_offset)>(), Any<decltype(SOURCE_OP::file_size)>()});
  static_cast<void>(SOURCE_OP{.type = Any<decltype(SOURCE_OP::type)>(),
                              .name = Any<decltype(SOURCE_OP::name)>(),
                              .tags = Any<decltype(SOURCE_OP::tags)>(),
                              .aliases = Any<decltype(SOURCE_OP::aliases)>(),
                              .inputs = Any<decltype(SOURCE_OP::inputs)>(),
                              .outputs = Any<decltype(SOURCE_OP::outputs)>(),
                              .file_offset = Any<decltype(SOURCE_OP::file_offset)>(),
                              .file_size = Any<decltype(SOURCE_OP::file_size)>()});
}

struct USE_SOURCE_TAB : SOURCE_TAB {
  static void All();
};
void USE_SOURCE_TAB::All() {
  Use<std::type_identity_t<SOURCE_ID(SOURCE_OP)> SOURCE_TAB::*>(&SOURCE_TAB::Add);
  Use<std::type_identity_t<size_t() const> SOURCE_TAB::*>(&SOURCE_TAB::Size);
  Use<std::type_identity_t<const SOURCE_OP&(SOURCE_ID) const> SOURCE_TAB::*>(&SOURCE_TAB::operator[]);
  Use<std::type_identity_t<std::vector<SOURCE_ID>() const> SOURCE_TAB::*>(&SOURCE_TAB::Operations);
  Use<std::type_identity_t<ORIGIN_ID(SOURCE_ID) const> SOURCE_TAB::*>(&SOURCE_TAB::Origin);
  Use<std::type_identity_t<ORIGIN_ID(ORIGIN_ID, ORIGIN_ID)> SOURCE_TAB::*>(&SOURCE_TAB::Union);
  Use<std::type_identity_t<std::vector<SOURCE_ID>(std::span<const ORIGIN_ID>) const> SOURCE_TAB::*>(
      &SOURCE_TAB::Flatten);
  Use<std::type_identity_t<std::vector<SOURCE_ID>(ORIGIN_ID) const> SOURCE_TAB::*>(&SOURCE_TAB::Flatten);
  Use<std::type_identity_t<std::vector<std::string>(ORIGIN_ID) const> SOURCE_TAB::*>(&SOURCE_TAB::Tags);
  Use<std::type_identity_t<REMOVAL(SOURCE_ID) const> SOURCE_TAB::*>(&SOURCE_TAB::Removal);
  Use<std::type_identity_t<void(SOURCE_ID, REMOVAL)> SOURCE_TAB::*>(&SOURCE_TAB::Record_removal);
}

struct USE_STR_PTR : STR_PTR {
  static void All();
};
void USE_STR_PTR::All() {
  static_cast<void>(STR_PTR(Any<std::span<const char>>()));
  Use<std::type_identity_t<const STR_PTR*() const> STR_PTR::*>(&STR_PTR::operator->);
  Use<std::type_identity_t<const char*() const> STR_PTR::*>(&STR_PTR::Char_str);
  Use<std::type_identity_t<std::string_view() const> STR_PTR::*>(&STR_PTR::View);
  Use<std::type_identity_t<std::string_view() const> STR_PTR::*>(&STR_PTR::Type);
}

struct USE_STR_TAB : STR_TAB {
  static void All();
};
void USE_STR_TAB::All() {
  Use<std::type_identity_t<STR_ID(std::string_view, std::string_view)> STR_TAB::*>(&STR_TAB::Intern);
  static_cast<void>(Any<STR_TAB&>().Intern(Any<std::string_view>()));
  Use<std::type_identity_t<STR_PTR(STR_ID) const> STR_TAB::*>(&STR_TAB::operator[]);
}

struct USE_ATTR_TAB : ATTR_TAB {
  static void All();
};
void USE_ATTR_TAB::All() {
  static_cast<void>(ATTR_TAB(Any<STR_TAB&>()));
  Use<std::type_identity_t<STR_TAB&() const> ATTR_TAB::*>(&ATTR_TAB::Strings);
  Use<std::type_identity_t<const ATTR_DATA&(ATTR_ID) const> ATTR_TAB::*>(&ATTR_TAB::operator[]);
  Use<std::type_identity_t<size_t() const> ATTR_TAB::*>(&ATTR_TAB::Size);
  Use<std::type_identity_t<STR_ID(ATTR_ID, STR_ID) const> ATTR_TAB::*>(&ATTR_TAB::Find);
  Use<std::type_identity_t<ATTR_ID(ATTR_ID, STR_ID, STR_ID)> ATTR_TAB::*>(&ATTR_TAB::With);
  Use<std::type_identity_t<ATTR_ID(ATTR_ID, STR_ID, STR_ID)> ATTR_TAB::*>(&ATTR_TAB::With_also);
  Use<std::type_identity_t<ATTR_ID(ATTR_ID, STR_ID, STR_ID)> ATTR_TAB::*>(&ATTR_TAB::Prepend);
  Use<std::type_identity_t<ATTR_ID(ATTR_ID, STR_ID)> ATTR_TAB::*>(&ATTR_TAB::Without);
}

struct USE_ATTR_PTR : ATTR_PTR {
  static void All();
};
void USE_ATTR_PTR::All() {
  static_cast<void>(ATTR_PTR(Any<const ATTR_TAB&>(), Any<ATTR_ID>()));
  Use<std::type_identity_t<const ATTR_PTR*() const> ATTR_PTR::*>(&ATTR_PTR::operator->);
  Use<std::type_identity_t<STR_ID() const> ATTR_PTR::*>(&ATTR_PTR::Key_id);
  Use<std::type_identity_t<STR_ID() const> ATTR_PTR::*>(&ATTR_PTR::Val_id);
  Use<std::type_identity_t<STR_PTR() const> ATTR_PTR::*>(&ATTR_PTR::Key);
  Use<std::type_identity_t<STR_PTR() const> ATTR_PTR::*>(&ATTR_PTR::Val);
}

struct USE_ATTR_ITER : ATTR_ITER {
  static void All();
};
void USE_ATTR_ITER::All() {
  static_cast<void>(ATTR_ITER());
  static_cast<void>(ATTR_ITER(Any<const ATTR_TAB&>(), Any<ATTR_ID>()));
  Use<std::type_identity_t<ATTR_ITER&()> ATTR_ITER::*>(&ATTR_ITER::operator++);
  Use<std::type_identity_t<ATTR_PTR() const> ATTR_ITER::*>(&ATTR_ITER::operator*);
  Use<std::type_identity_t<bool(const ATTR_ITER&) const> ATTR_ITER::*>(&ATTR_ITER::operator==);
}

struct USE_ATTR_LIST : ATTR_LIST {
  static void All();
};
void USE_ATTR_LIST::All() {
  static_cast<void>(ATTR_LIST(Any<const ATTR_TAB&>(), Any<ATTR_ID>()));
  Use<std::type_identity_t<ATTR_ITER() const> ATTR_LIST::*>(&ATTR_LIST::begin);
  Use<std::type_identity_t<ATTR_ITER() const> ATTR_LIST::*>(&ATTR_LIST::end);
  Use<std::type_identity_t<std::vector<ATTR_PTR>() const> ATTR_LIST::*>(&ATTR_LIST::Oldest_first);
  Use<std::type_identity_t<bool(std::string_view) const> ATTR_LIST::*>(&ATTR_LIST::Has);
  Use<std::type_identity_t<std::string_view(std::string_view, std::string_view, bool) const> ATTR_LIST::*>(
      &ATTR_LIST::Find);
}

struct USE_NUMBER {
  static void All();
};
void USE_NUMBER::All() {
  static_assert(std::is_same_v<decltype(NUMBER::integer), int64_t>);
  static_assert(std::is_same_v<decltype(NUMBER::real), double>);
}

struct USE_DIM_DATA : DIM_DATA {
  static void All();
};
void USE_DIM_DATA::All() {
  [[maybe_unused]] constexpr auto limit = DIM_DATA::LIMIT;
  static_assert(std::is_same_v<decltype(DIM_DATA::name), std::string>);
  static_assert(std::is_same_v<decltype(DIM_DATA::min), int64_t>);
  static_assert(std::is_same_v<decltype(DIM_DATA::max), int64_t>);
  static_assert(std::is_same_v<decltype(DIM_DATA::bound), EXPR_ID>);
  static_cast<void>(DIM_DATA{Any<decltype(DIM_DATA::name)>(), Any<decltype(DIM_DATA::min)>(),
                             Any<decltype(DIM_DATA::max)>(), Any<decltype(DIM_DATA::bound)>()});
  static_cast<void>(DIM_DATA{.name = Any<decltype(DIM_DATA::name)>(),
                             .min = Any<decltype(DIM_DATA::min)>(),
                             .max = Any<decltype(DIM_DATA::max)>(),
                             .bound = Any<decltype(DIM_DATA::bound)>()});
}

struct USE_RANGE : RANGE {
  static void All();
};
void USE_RANGE::All() {
  [[maybe_unused]] constexpr auto unbounded = RANGE::UNBOUNDED;
  static_assert(std::is_same_v<decltype(RANGE::min), int64_t>);
  static_assert(std::is_same_v<decltype(RANGE::max), int64_t>);
  static_cast<void>(RANGE{Any<decltype(RANGE::min)>(), Any<decltype(RANGE::max)>()});
  static_cast<void>(RANGE{.min = Any<decltype(RANGE::min)>(), .max = Any<decltype(RANGE::max)>()});
}

struct USE_EXPR : EXPR {
  static void All();
};
void USE_EXPR::All() {
  static_cast<void>(EXPR());
  static_cast<void>(EXPR(Any<EXPR_TAB&>(), Any<EXPR_ID>()));
  Use<std::type_identity_t<EXPR_ID() const> EXPR::*>(&EXPR::Id);
  Use<std::type_identity_t<EXPR_TAB&() const> EXPR::*>(&EXPR::Tab);
  Use<std::type_identity_t<bool() const> EXPR::*>(&EXPR::operator bool);
  Use<std::type_identity_t<bool(const EXPR&) const> EXPR::*>(&EXPR::operator==);
  Use<std::type_identity_t<bool(int64_t) const> EXPR::*>(&EXPR::operator==);
  Use<std::type_identity_t<EXPR(int64_t) const> EXPR::*>(&EXPR::Lift);
  Use<std::type_identity_t<std::optional<int64_t>() const> EXPR::*>(&EXPR::Constant);
  Use<std::type_identity_t<DIM_ID() const> EXPR::*>(&EXPR::As_dim);
  Use<std::type_identity_t<NODE_ID() const> EXPR::*>(&EXPR::As_var);
  Use<std::type_identity_t<std::span<const NODE_ID>() const> EXPR::*>(&EXPR::Vars);
  Use<std::type_identity_t<std::span<const DIM_ID>() const> EXPR::*>(&EXPR::Dims);
  Use<std::type_identity_t<bool(NODE_ID) const> EXPR::*>(&EXPR::Uses);
  Use<std::type_identity_t<std::optional<EXPR>(NODE_ID) const> EXPR::*>(&EXPR::Stride);
  Use<std::type_identity_t<int64_t() const> EXPR::*>(&EXPR::Complexity);
  Use<std::type_identity_t<RANGE() const> EXPR::*>(&EXPR::Range);
  Use<std::type_identity_t<bool() const> EXPR::*>(&EXPR::Is_nonnegative);
  Use<std::type_identity_t<bool() const> EXPR::*>(&EXPR::Is_measured);
  Use<std::type_identity_t<EXPR() const> EXPR::*>(&EXPR::Upper_bound);
  Use<std::type_identity_t<EXPR(const std::function<EXPR(NODE_ID)>&) const> EXPR::*>(&EXPR::Substitute);
  Use<std::type_identity_t<EXPR(std::span<const int64_t>) const> EXPR::*>(&EXPR::Bind);
  Use<std::type_identity_t<int64_t(std::span<const int64_t>) const> EXPR::*>(&EXPR::Evaluate);
  Use<std::type_identity_t<std::string() const> EXPR::*>(&EXPR::Text);
}

struct USE_QUANTISATION : QUANTISATION {
  static void All();
};
void USE_QUANTISATION::All() {
  static_assert(std::is_same_v<decltype(QUANTISATION::scale), double>);
  static_assert(std::is_same_v<decltype(QUANTISATION::zero_point), int64_t>);
  static_cast<void>(QUANTISATION{Any<decltype(QUANTISATION::scale)>(), Any<decltype(QUANTISATION::zero_point)>()});
  static_cast<void>(QUANTISATION{.scale = Any<decltype(QUANTISATION::scale)>(),
                                 .zero_point = Any<decltype(QUANTISATION::zero_point)>()});
}

struct USE_TENSOR_ATTRS : TENSOR_ATTRS {
  static void All();
};
void USE_TENSOR_ATTRS::All() {
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::quantisation), std::optional<QUANTISATION>>);
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::strides), EXPRS>);
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::storage_offset), EXPR>);
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::memory_format), MEMORY_FORMAT>);
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::encoding), ENCODING>);
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::device), std::string>);
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::named_dims), std::vector<std::string>>);
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::requires_grad), bool>);
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::pin_memory), bool>);
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::is_lazy), bool>);
  static_assert(std::is_same_v<decltype(TENSOR_ATTRS::is_distributed), bool>);
  static_cast<void>(TENSOR_ATTRS{Any<decltype(TENSOR_ATTRS::quantisation)>(), Any<decltype(TENSOR_ATTRS::strides)>(),
                                 Any<decltype(TENSOR_ATTRS::storage_offset)>(),
                                 Any<decltype(TENSOR_ATTRS::memory_format)>(), Any<decltype(TENSOR_ATTRS::encoding)>(),
                                 Any<decltype(TENSOR_ATTRS::device)>(), Any<decltype(TENSOR_ATTRS::named_dims)>(),
                                 Any<decltype(TENSOR_ATTRS::requires_grad)>(),
                                 Any<decltype(TENSOR_ATTRS::pin_memory)>(), Any<decltype(TENSOR_ATTRS::is_lazy)>(),
                                 Any<decltype(TENSOR_ATTRS::is_distributed)>()});
  static_cast<void>(TENSOR_ATTRS{.quantisation = Any<decltype(TENSOR_ATTRS::quantisation)>(),
                                 .strides = Any<decltype(TENSOR_ATTRS::strides)>(),
                                 .storage_offset = Any<decltype(TENSOR_ATTRS::storage_offset)>(),
                                 .memory_format = Any<decltype(TENSOR_ATTRS::memory_format)>(),
                                 .encoding = Any<decltype(TENSOR_ATTRS::encoding)>(),
                                 .device = Any<decltype(TENSOR_ATTRS::device)>(),
                                 .named_dims = Any<decltype(TENSOR_ATTRS::named_dims)>(),
                                 .requires_grad = Any<decltype(TENSOR_ATTRS::requires_grad)>(),
                                 .pin_memory = Any<decltype(TENSOR_ATTRS::pin_memory)>(),
                                 .is_lazy = Any<decltype(TENSOR_ATTRS::is_lazy)>(),
                                 .is_distributed = Any<decltype(TENSOR_ATTRS::is_distributed)>()});
}

struct USE_TYPE_PTR : TYPE_PTR {
  static void All();
};
void USE_TYPE_PTR::All() {
  [[maybe_unused]] constexpr auto max_rank = TYPE_PTR::MAX_RANK;
  [[maybe_unused]] constexpr auto max_bytes = TYPE_PTR::MAX_BYTES;
  static_cast<void>(TYPE_PTR());
  static_cast<void>(TYPE_PTR(Any<GLOB_SCOPE&>(), Any<TYPE_ID>()));
  Use<std::type_identity_t<const TYPE_PTR*() const> TYPE_PTR::*>(&TYPE_PTR::operator->);
  Use<std::type_identity_t<bool(const TYPE_PTR&) const> TYPE_PTR::*>(&TYPE_PTR::operator==);
  Use<std::type_identity_t<TYPE_ID() const> TYPE_PTR::*>(&TYPE_PTR::Id);
  Use<std::type_identity_t<GLOB_SCOPE&() const> TYPE_PTR::*>(&TYPE_PTR::Glob);
  Use<std::type_identity_t<TYPE_KIND() const> TYPE_PTR::*>(&TYPE_PTR::Kind);
  Use<std::type_identity_t<bool(TYPE_KIND) const> TYPE_PTR::*>(&TYPE_PTR::Is);
  Use<std::type_identity_t<DTYPE() const> TYPE_PTR::*>(&TYPE_PTR::Dtype);
  Use<std::type_identity_t<int() const> TYPE_PTR::*>(&TYPE_PTR::Lanes);
  Use<std::type_identity_t<EXPR() const> TYPE_PTR::*>(&TYPE_PTR::Bound);
  Use<std::type_identity_t<size_t() const> TYPE_PTR::*>(&TYPE_PTR::Rank);
  Use<std::type_identity_t<EXPRS() const> TYPE_PTR::*>(&TYPE_PTR::Shape);
  Use<std::type_identity_t<EXPR() const> TYPE_PTR::*>(&TYPE_PTR::Elements);
  Use<std::type_identity_t<EXPR() const> TYPE_PTR::*>(&TYPE_PTR::Bytes);
  Use<std::type_identity_t<const TENSOR_ATTRS&() const> TYPE_PTR::*>(&TYPE_PTR::Tensor_attrs);
  Use<std::type_identity_t<TYPE_PTR(const TENSOR_ATTRS&) const> TYPE_PTR::*>(&TYPE_PTR::With);
  Use<std::type_identity_t<TYPE_PTR() const> TYPE_PTR::*>(&TYPE_PTR::Bare);
  Use<std::type_identity_t<TYPE_PTR() const> TYPE_PTR::*>(&TYPE_PTR::Storage_type);
  Use<std::type_identity_t<ENCODING() const> TYPE_PTR::*>(&TYPE_PTR::Encoding);
  Use<std::type_identity_t<bool() const> TYPE_PTR::*>(&TYPE_PTR::Is_encoded);
  Use<std::type_identity_t<DTYPE() const> TYPE_PTR::*>(&TYPE_PTR::Storage_dtype);
  Use<std::type_identity_t<EXPRS() const> TYPE_PTR::*>(&TYPE_PTR::Strides);
  Use<std::type_identity_t<bool() const> TYPE_PTR::*>(&TYPE_PTR::Is_contiguous);
  Use<std::type_identity_t<bool() const> TYPE_PTR::*>(&TYPE_PTR::Is_plain);
  Use<std::type_identity_t<EXPR(std::span<const EXPR>) const> TYPE_PTR::*>(&TYPE_PTR::Offset);
  Use<std::type_identity_t<EXPR() const> TYPE_PTR::*>(&TYPE_PTR::Storage_elements);
  Use<std::type_identity_t<std::string() const> TYPE_PTR::*>(&TYPE_PTR::Text);
  Use<std::type_identity_t<ATTR_TAB&() const> TYPE_PTR::*>(&TYPE_PTR::Attr_tab);
  Use<std::type_identity_t<ATTR_ID() const> TYPE_PTR::*>(&TYPE_PTR::Attr_id);
  Use<std::type_identity_t<void(std::string_view) const> TYPE_PTR::*>(&TYPE_PTR::Check_key);
  Use<std::type_identity_t<void(ATTR_ID) const> TYPE_PTR::*>(&TYPE_PTR::Set_attr_id);
}

struct USE_SYM_TAB : SYM_TAB {
  static void All();
};
void USE_SYM_TAB::All() {
  static_assert(std::is_same_v<decltype(SYM_TAB::glob), GLOB_SCOPE*>);
  static_assert(std::is_same_v<decltype(SYM_TAB::attr_tab), ATTR_TAB>);
  static_assert(std::is_same_v<decltype(SYM_TAB::syms), ARENA<SYM_DATA>>);
  static_cast<void>(
      SYM_TAB{Any<decltype(SYM_TAB::glob)>(), Any<decltype(SYM_TAB::attr_tab)>(), Any<decltype(SYM_TAB::syms)>()});
  static_cast<void>(SYM_TAB{.glob = Any<decltype(SYM_TAB::glob)>(),
                            .attr_tab = Any<decltype(SYM_TAB::attr_tab)>(),
                            .syms = Any<decltype(SYM_TAB::syms)>()});
}

struct USE_SYM_PTR : SYM_PTR {
  static void All();
};
void USE_SYM_PTR::All() {
  static_cast<void>(SYM_PTR());
  static_cast<void>(SYM_PTR(Any<SYM_TAB&>(), Any<SYM_ID>()));
  Use<std::type_identity_t<const SYM_PTR*() const> SYM_PTR::*>(&SYM_PTR::operator->);
  Use<std::type_identity_t<bool() const> SYM_PTR::*>(&SYM_PTR::operator bool);
  Use<std::type_identity_t<SYM_ID() const> SYM_PTR::*>(&SYM_PTR::Id);
  Use<std::type_identity_t<std::string_view() const> SYM_PTR::*>(&SYM_PTR::Name);
  Use<std::type_identity_t<TYPE_PTR() const> SYM_PTR::*>(&SYM_PTR::Type);
  Use<std::type_identity_t<void(TYPE_PTR) const> SYM_PTR::*>(&SYM_PTR::Set_type);
  Use<std::type_identity_t<ATTR_TAB&() const> SYM_PTR::*>(&SYM_PTR::Attr_tab);
  Use<std::type_identity_t<ATTR_ID() const> SYM_PTR::*>(&SYM_PTR::Attr_id);
  Use<std::type_identity_t<void(ATTR_ID) const> SYM_PTR::*>(&SYM_PTR::Set_attr_id);
}

struct USE_STORED_CONSTANT : STORED_CONSTANT {
  static void All();
};
void USE_STORED_CONSTANT::All() {
  static_assert(std::is_same_v<decltype(STORED_CONSTANT::file), std::string>);
  static_assert(std::is_same_v<decltype(STORED_CONSTANT::offset), uint64_t>);
  static_cast<void>(STORED_CONSTANT{Any<decltype(STORED_CONSTANT::file)>(), Any<decltype(STORED_CONSTANT::offset)>()});
  static_cast<void>(STORED_CONSTANT{.file = Any<decltype(STORED_CONSTANT::file)>(),
                                    .offset = Any<decltype(STORED_CONSTANT::offset)>()});
}

struct USE_NODE_TAB : NODE_TAB {
  static void All();
};
void USE_NODE_TAB::All() {
  static_assert(std::is_same_v<decltype(NODE_TAB::locals), SYM_TAB>);
  static_assert(std::is_same_v<decltype(NODE_TAB::nodes), ARENA<NODE_DATA>>);
  static_assert(std::is_same_v<decltype(NODE_TAB::spilled), std::vector<NODE_ID>>);
  static_cast<void>(NODE_TAB{Any<decltype(NODE_TAB::locals)>(), Any<decltype(NODE_TAB::nodes)>(),
                             Any<decltype(NODE_TAB::spilled)>()});
  static_cast<void>(NODE_TAB{.locals = Any<decltype(NODE_TAB::locals)>(),
                             .nodes = Any<decltype(NODE_TAB::nodes)>(),
                             .spilled = Any<decltype(NODE_TAB::spilled)>()});
}

struct USE_NODE_PTR : NODE_PTR {
  static void All();
};
void USE_NODE_PTR::All() {
  [[maybe_unused]] constexpr auto max_operands = NODE_PTR::MAX_OPERANDS;
  [[maybe_unused]] constexpr auto origin_key = NODE_PTR::ORIGIN_KEY;
  static_cast<void>(NODE_PTR());
  static_cast<void>(NODE_PTR(Any<NODE_TAB&>(), Any<NODE_ID>()));
  Use<std::type_identity_t<const NODE_PTR*() const> NODE_PTR::*>(&NODE_PTR::operator->);
  Use<std::type_identity_t<bool() const> NODE_PTR::*>(&NODE_PTR::operator bool);
  Use<std::type_identity_t<bool(const NODE_PTR&) const> NODE_PTR::*>(&NODE_PTR::operator==);
  Use<std::type_identity_t<NODE_ID() const> NODE_PTR::*>(&NODE_PTR::Id);
  Use<std::type_identity_t<GLOB_SCOPE&() const> NODE_PTR::*>(&NODE_PTR::Glob);
  Use<std::type_identity_t<NODE_PTR(NODE_ID) const> NODE_PTR::*>(&NODE_PTR::Sibling);
  Use<std::type_identity_t<OPCODE() const> NODE_PTR::*>(&NODE_PTR::Opcode);
  Use<std::type_identity_t<bool(OPCODE) const> NODE_PTR::*>(&NODE_PTR::Is);
  Use<std::type_identity_t<const META_INFO&() const> NODE_PTR::*>(&NODE_PTR::Meta);
  Use<std::type_identity_t<TYPE_PTR() const> NODE_PTR::*>(&NODE_PTR::Type);
  Use<std::type_identity_t<DTYPE() const> NODE_PTR::*>(&NODE_PTR::Dtype);
  Use<std::type_identity_t<EXPRS() const> NODE_PTR::*>(&NODE_PTR::Shape);
  Use<std::type_identity_t<size_t() const> NODE_PTR::*>(&NODE_PTR::Rank);
  Use<std::type_identity_t<EXPR() const> NODE_PTR::*>(&NODE_PTR::Var);
  Use<std::type_identity_t<size_t() const> NODE_PTR::*>(&NODE_PTR::Operand_count);
  Use<std::type_identity_t<NODE_PTR(size_t) const> NODE_PTR::*>(&NODE_PTR::Operand);
  Use<std::type_identity_t<NODES(size_t) const> NODE_PTR::*>(&NODE_PTR::Operands);
  static_cast<void>(Any<NODE_PTR&>().Operands());
  Use<std::type_identity_t<NODES() const> NODE_PTR::*>(&NODE_PTR::Inputs);
  Use<std::type_identity_t<std::span<const int64_t>() const> NODE_PTR::*>(&NODE_PTR::Fields);
  Use<std::type_identity_t<int64_t(size_t) const> NODE_PTR::*>(&NODE_PTR::Int);
  static_cast<void>(Any<NODE_PTR&>().Int());
  Use<std::type_identity_t<std::span<const int64_t>(size_t) const> NODE_PTR::*>(&NODE_PTR::Ints);
  static_cast<void>(Any<NODE_PTR&>().Ints());
  Use<std::type_identity_t<double(size_t) const> NODE_PTR::*>(&NODE_PTR::Real);
  static_cast<void>(Any<NODE_PTR&>().Real());
  Use<std::type_identity_t<EXPR(size_t) const> NODE_PTR::*>(&NODE_PTR::Expr);
  static_cast<void>(Any<NODE_PTR&>().Expr());
  Use<std::type_identity_t<EXPRS(size_t) const> NODE_PTR::*>(&NODE_PTR::Exprs);
  static_cast<void>(Any<NODE_PTR&>().Exprs());
  Use<std::type_identity_t<std::string_view(size_t) const> NODE_PTR::*>(&NODE_PTR::Str);
  static_cast<void>(Any<NODE_PTR&>().Str());
  Use<std::type_identity_t<const FUNC_SCOPE&(size_t) const> NODE_PTR::*>(&NODE_PTR::Func);
  static_cast<void>(Any<NODE_PTR&>().Func());
  Use<std::type_identity_t<const BLOB&(size_t) const> NODE_PTR::*>(&NODE_PTR::Constant);
  static_cast<void>(Any<NODE_PTR&>().Constant());
  Use<std::type_identity_t<SYM_PTR(size_t) const> NODE_PTR::*>(&NODE_PTR::Sym);
  static_cast<void>(Any<NODE_PTR&>().Sym());
  Use<std::type_identity_t<EXPRS() const> NODE_PTR::*>(&NODE_PTR::All_exprs);
  Use<std::type_identity_t<ORIGIN_ID() const> NODE_PTR::*>(&NODE_PTR::Origin);
  Use<std::type_identity_t<std::vector<std::string>() const> NODE_PTR::*>(&NODE_PTR::Tags);
  Use<std::type_identity_t<std::string() const> NODE_PTR::*>(&NODE_PTR::Tensor_name);
  Use<std::type_identity_t<ATTR_TAB&() const> NODE_PTR::*>(&NODE_PTR::Attr_tab);
  Use<std::type_identity_t<ATTR_ID() const> NODE_PTR::*>(&NODE_PTR::Attr_id);
  Use<std::type_identity_t<void(ATTR_ID) const> NODE_PTR::*>(&NODE_PTR::Set_attr_id);
}

struct USE_FUNC_SCOPE : FUNC_SCOPE {
  static void All();
};
void USE_FUNC_SCOPE::All() {
  static_cast<void>(FUNC_SCOPE(Any<GLOB_SCOPE&>()));
  Use<std::type_identity_t<GLOB_SCOPE&() const> FUNC_SCOPE::*>(&FUNC_SCOPE::Glob);
  Use<std::type_identity_t<ATTR_TAB&() const> FUNC_SCOPE::*>(&FUNC_SCOPE::Attr_tab);
  Use<std::type_identity_t<FUNC_ID() const> FUNC_SCOPE::*>(&FUNC_SCOPE::Id);
  Use<std::type_identity_t<size_t() const> FUNC_SCOPE::*>(&FUNC_SCOPE::Size);
  Use<std::type_identity_t<NODE_PTR(NODE_ID) const> FUNC_SCOPE::*>(&FUNC_SCOPE::Node);
  Use<std::type_identity_t<NODE_PTR() const> FUNC_SCOPE::*>(&FUNC_SCOPE::Last);
  Use<std::type_identity_t<NODES() const> FUNC_SCOPE::*>(&FUNC_SCOPE::Nodes);
  Use<std::type_identity_t<NODES(OPCODE) const> FUNC_SCOPE::*>(&FUNC_SCOPE::Nodes);
  Use<std::type_identity_t<NODE_PTR(OPCODE, TYPE_PTR, std::span<const NODE_PTR>, std::span<const int64_t>)>
          FUNC_SCOPE::*>(&FUNC_SCOPE::New_node);
  Use<std::type_identity_t<SYM_PTR(std::string_view, TYPE_PTR)> FUNC_SCOPE::*>(&FUNC_SCOPE::New_sym);
  Use<std::type_identity_t<size_t() const> FUNC_SCOPE::*>(&FUNC_SCOPE::Sym_count);
  Use<std::type_identity_t<SYM_PTR(SYM_ID) const> FUNC_SCOPE::*>(&FUNC_SCOPE::Sym);
  Use<std::type_identity_t<ID_MAP<NODE_ID, bool>() const> FUNC_SCOPE::*>(&FUNC_SCOPE::Live_nodes);
}

struct USE_REQUIREMENT : REQUIREMENT {
  static void All();
};
void USE_REQUIREMENT::All() {
  static_assert(std::is_same_v<decltype(REQUIREMENT::nonnegative), EXPR>);
  static_assert(std::is_same_v<decltype(REQUIREMENT::reason), std::string>);
  static_cast<void>(REQUIREMENT{Any<decltype(REQUIREMENT::nonnegative)>(), Any<decltype(REQUIREMENT::reason)>()});
  static_cast<void>(REQUIREMENT{.nonnegative = Any<decltype(REQUIREMENT::nonnegative)>(),
                                .reason = Any<decltype(REQUIREMENT::reason)>()});
}

struct USE_GLOB_SCOPE : GLOB_SCOPE {
  static void All();
};
void USE_GLOB_SCOPE::All() {
  static_cast<void>(GLOB_SCOPE());
  Use<std::type_identity_t<STR_TAB&()> GLOB_SCOPE::*>(&GLOB_SCOPE::Strings);
  Use<std::type_identity_t<ATTR_TAB&()> GLOB_SCOPE::*>(&GLOB_SCOPE::Attr_tab);
  Use<std::type_identity_t<SOURCE_TAB&()> GLOB_SCOPE::*>(&GLOB_SCOPE::Sources);
  Use<std::type_identity_t<LIST_ID(std::span<const int64_t>)> GLOB_SCOPE::*>(&GLOB_SCOPE::Intern_list);
  Use<std::type_identity_t<LIST_ID(std::span<const EXPR>)> GLOB_SCOPE::*>(&GLOB_SCOPE::Intern_list);
  Use<std::type_identity_t<std::span<const int64_t>(LIST_ID) const> GLOB_SCOPE::*>(&GLOB_SCOPE::List);
  Use<std::type_identity_t<EXPRS(LIST_ID)> GLOB_SCOPE::*>(&GLOB_SCOPE::Expr_list);
  Use<std::type_identity_t<EXPR_TAB&()> GLOB_SCOPE::*>(&GLOB_SCOPE::Exprs);
  Use<std::type_identity_t<EXPR(int64_t)> GLOB_SCOPE::*>(&GLOB_SCOPE::Int);
  Use<std::type_identity_t<EXPRS(std::span<const int64_t>)> GLOB_SCOPE::*>(&GLOB_SCOPE::Ints);
  Use<std::type_identity_t<EXPR(std::span<const EXPR>)> GLOB_SCOPE::*>(&GLOB_SCOPE::Product);
  Use<std::type_identity_t<EXPR(DIM_DATA)> GLOB_SCOPE::*>(&GLOB_SCOPE::New_dim);
  Use<std::type_identity_t<EXPR(DIM_ID)> GLOB_SCOPE::*>(&GLOB_SCOPE::Dim);
  Use<std::type_identity_t<const std::vector<DIM_DATA>&() const> GLOB_SCOPE::*>(&GLOB_SCOPE::Dims);
  Use<std::type_identity_t<std::span<const DIM_DATA>() const> GLOB_SCOPE::*>(&GLOB_SCOPE::Given_dims);
  Use<std::type_identity_t<void(const std::string&, EXPR)> GLOB_SCOPE::*>(&GLOB_SCOPE::Alias_dim);
  Use<std::type_identity_t<const std::map<std::string, EXPR>&() const> GLOB_SCOPE::*>(&GLOB_SCOPE::Dim_aliases);
  Use<std::type_identity_t<void(EXPR, const std::string&)> GLOB_SCOPE::*>(&GLOB_SCOPE::Require);
  Use<std::type_identity_t<const std::vector<REQUIREMENT>&() const> GLOB_SCOPE::*>(&GLOB_SCOPE::Requirements);
  Use<std::type_identity_t<std::vector<int64_t>(std::vector<int64_t>)> GLOB_SCOPE::*>(&GLOB_SCOPE::With_bounds);
  Use<std::type_identity_t<TYPE_PTR()> GLOB_SCOPE::*>(&GLOB_SCOPE::None_type);
  Use<std::type_identity_t<TYPE_PTR(DTYPE)> GLOB_SCOPE::*>(&GLOB_SCOPE::Scalar_type);
  Use<std::type_identity_t<TYPE_PTR(DTYPE, int)> GLOB_SCOPE::*>(&GLOB_SCOPE::Vector_type);
  Use<std::type_identity_t<TYPE_PTR(EXPR)> GLOB_SCOPE::*>(&GLOB_SCOPE::Index_type);
  static_cast<void>(Any<GLOB_SCOPE&>().Index_type());
  Use<std::type_identity_t<TYPE_PTR(DTYPE)> GLOB_SCOPE::*>(&GLOB_SCOPE::Pointer_type);
  Use<std::type_identity_t<TYPE_PTR(DTYPE, std::span<const EXPR>)> GLOB_SCOPE::*>(&GLOB_SCOPE::Tensor_type);
  Use<std::type_identity_t<TYPE_PTR(DTYPE)> GLOB_SCOPE::*>(&GLOB_SCOPE::Unranked_type);
  Use<std::type_identity_t<size_t() const> GLOB_SCOPE::*>(&GLOB_SCOPE::Type_count);
  [[maybe_unused]] constexpr auto small_constant_bytes = GLOB_SCOPE::SMALL_CONSTANT_BYTES;
  Use<std::type_identity_t<CONST_ID(TYPE_PTR, BLOB, STORED_CONSTANT)> GLOB_SCOPE::*>(&GLOB_SCOPE::New_constant);
  static_cast<void>(Any<GLOB_SCOPE&>().New_constant(Any<TYPE_PTR>(), Any<BLOB>()));
  Use<std::type_identity_t<const CONST_DATA&(CONST_ID) const> GLOB_SCOPE::*>(&GLOB_SCOPE::Constant);
  Use<std::type_identity_t<SYM_PTR(std::string_view, TYPE_PTR)> GLOB_SCOPE::*>(&GLOB_SCOPE::New_sym);
  Use<std::type_identity_t<size_t() const> GLOB_SCOPE::*>(&GLOB_SCOPE::Sym_count);
  Use<std::type_identity_t<SYM_PTR(SYM_ID)> GLOB_SCOPE::*>(&GLOB_SCOPE::Sym);
  Use<std::type_identity_t<const FUNC_SCOPE&(FUNC_SCOPE)> GLOB_SCOPE::*>(&GLOB_SCOPE::Intern_func);
  Use<std::type_identity_t<const FUNC_SCOPE&(FUNC_ID) const> GLOB_SCOPE::*>(&GLOB_SCOPE::Func);
  Use<std::type_identity_t<const FUNC_SCOPE&() const> GLOB_SCOPE::*>(&GLOB_SCOPE::Entry);
  Use<std::type_identity_t<void(FUNC_SCOPE)> GLOB_SCOPE::*>(&GLOB_SCOPE::Set_entry);
  Use<std::type_identity_t<SYM_PTR()> GLOB_SCOPE::*>(&GLOB_SCOPE::Entry_sym);
}

struct USE_MESH : MESH {
  static void All();
};
void USE_MESH::All() {
  [[maybe_unused]] constexpr auto max_ranks = MESH::MAX_RANKS;
  Use<std::type_identity_t<MESH(GLOB_SCOPE&)>*>(&MESH::Of);
  Use<std::type_identity_t<void(GLOB_SCOPE&) const> MESH::*>(&MESH::Record);
  Use<std::type_identity_t<void() const> MESH::*>(&MESH::Check);
  static_cast<void>(Any<MESH&>().operator==(Any<const MESH&>()));
  Use<std::type_identity_t<int64_t&(STRATEGY)> MESH::*>(&MESH::operator[]);
  Use<std::type_identity_t<int64_t(STRATEGY) const> MESH::*>(&MESH::operator[]);
  Use<std::type_identity_t<int64_t(STRATEGY) const> MESH::*>(&MESH::Stride);
  Use<std::type_identity_t<int64_t() const> MESH::*>(&MESH::Shards);
  Use<std::type_identity_t<int64_t() const> MESH::*>(&MESH::Ranks);
  Use<std::type_identity_t<int64_t(int64_t, STRATEGY) const> MESH::*>(&MESH::Place);
  Use<std::type_identity_t<std::string() const> MESH::*>(&MESH::Text);
  static_assert(std::is_same_v<decltype(MESH::degrees), std::array<int64_t, STRATEGIES.size()>>);
  static_cast<void>(MESH{Any<decltype(MESH::degrees)>()});
  static_cast<void>(MESH{.degrees = Any<decltype(MESH::degrees)>()});
}

struct USE_LOAD : LOAD {
  static void All();
};
void USE_LOAD::All() {
  Use<std::type_identity_t<LOAD(NODE_PTR)>*>(&LOAD::Of);
  Use<std::type_identity_t<EXPR() const> LOAD::*>(&LOAD::Offset);
  static_assert(std::is_same_v<decltype(LOAD::tensor), NODE_PTR>);
  static_assert(std::is_same_v<decltype(LOAD::index), EXPRS>);
  static_assert(std::is_same_v<decltype(LOAD::guard), EXPRS>);
  static_cast<void>(LOAD{Any<decltype(LOAD::tensor)>(), Any<decltype(LOAD::index)>(), Any<decltype(LOAD::guard)>()});
  static_cast<void>(LOAD{.tensor = Any<decltype(LOAD::tensor)>(),
                         .index = Any<decltype(LOAD::index)>(),
                         .guard = Any<decltype(LOAD::guard)>()});
}

struct USE_FOLD : FOLD {
  static void All();
};
void USE_FOLD::All() {
  Use<std::type_identity_t<size_t(OPCODE)>*>(&FOLD::Value_count);
  Use<std::type_identity_t<FOLD(NODE_PTR)>*>(&FOLD::Of);
  static_assert(std::is_same_v<decltype(FOLD::values), NODES>);
  static_assert(std::is_same_v<decltype(FOLD::axes), NODES>);
  static_cast<void>(FOLD{Any<decltype(FOLD::values)>(), Any<decltype(FOLD::axes)>()});
  static_cast<void>(FOLD{.values = Any<decltype(FOLD::values)>(), .axes = Any<decltype(FOLD::axes)>()});
}

struct USE_PLACE : PLACE {
  static void All();
};
void USE_PLACE::All() {
  Use<std::type_identity_t<PLACE(NODE_PTR)>*>(&PLACE::Of);
  static_assert(std::is_same_v<decltype(PLACE::target), NODE_PTR>);
  static_assert(std::is_same_v<decltype(PLACE::value), NODE_PTR>);
  static_assert(std::is_same_v<decltype(PLACE::serial), size_t>);
  static_cast<void>(
      PLACE{Any<decltype(PLACE::target)>(), Any<decltype(PLACE::value)>(), Any<decltype(PLACE::serial)>()});
  static_cast<void>(PLACE{.target = Any<decltype(PLACE::target)>(),
                          .value = Any<decltype(PLACE::value)>(),
                          .serial = Any<decltype(PLACE::serial)>()});
}

struct USE_STATE : STATE {
  static void All();
};
void USE_STATE::All() {
  Use<std::type_identity_t<STATE(NODE_PTR)>*>(&STATE::Of);
  static_assert(std::is_same_v<decltype(STATE::name), std::string_view>);
  static_assert(std::is_same_v<decltype(STATE::offset), int64_t>);
  static_cast<void>(STATE{Any<decltype(STATE::name)>(), Any<decltype(STATE::offset)>()});
  static_cast<void>(STATE{.name = Any<decltype(STATE::name)>(), .offset = Any<decltype(STATE::offset)>()});
}

struct USE_PHASE : PHASE {
  static void All();
};
void USE_PHASE::All() {
  Use<std::type_identity_t<bool(int64_t) const> PHASE::*>(&PHASE::Runs_on);
  Use<std::type_identity_t<bool(NODE_PTR) const> PHASE::*>(&PHASE::Holds);
  static_assert(std::is_same_v<decltype(PHASE::name), std::string_view>);
  static_assert(std::is_same_v<decltype(PHASE::size), EXPR>);
  static_assert(std::is_same_v<decltype(PHASE::begin), NODE_ID>);
  static_assert(std::is_same_v<decltype(PHASE::end), NODE_ID>);
  static_assert(std::is_same_v<decltype(PHASE::shards), std::vector<int64_t>>);
  static_cast<void>(PHASE{Any<decltype(PHASE::name)>(), Any<decltype(PHASE::size)>(), Any<decltype(PHASE::begin)>(),
                          Any<decltype(PHASE::end)>(), Any<decltype(PHASE::shards)>()});
  static_cast<void>(PHASE{.name = Any<decltype(PHASE::name)>(),
                          .size = Any<decltype(PHASE::size)>(),
                          .begin = Any<decltype(PHASE::begin)>(),
                          .end = Any<decltype(PHASE::end)>(),
                          .shards = Any<decltype(PHASE::shards)>()});
}

struct USE_REPEATS : REPEATS {
  static void All();
};
void USE_REPEATS::All() {
  static_cast<void>(REPEATS(Any<const FUNC_SCOPE&>()));
  Use<std::type_identity_t<NODE_PTR(NODE_PTR) const> REPEATS::*>(&REPEATS::Around);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR) const> REPEATS::*>(&REPEATS::End);
  Use<std::type_identity_t<bool(NODE_PTR, NODE_PTR) const> REPEATS::*>(&REPEATS::Holds);
}

struct USE_NORMALISATION : NORMALISATION {
  static void All();
};
void USE_NORMALISATION::All() {
  Use<std::type_identity_t<NORMALISATION(NODE_PTR)>*>(&NORMALISATION::Of);
  static_assert(std::is_same_v<decltype(NORMALISATION::input), NODE_PTR>);
  static_assert(std::is_same_v<decltype(NORMALISATION::axes), std::vector<int64_t>>);
  static_assert(std::is_same_v<decltype(NORMALISATION::epsilon), double>);
  static_cast<void>(NORMALISATION{Any<decltype(NORMALISATION::input)>(), Any<decltype(NORMALISATION::axes)>(),
                                  Any<decltype(NORMALISATION::epsilon)>()});
  static_cast<void>(NORMALISATION{.input = Any<decltype(NORMALISATION::input)>(),
                                  .axes = Any<decltype(NORMALISATION::axes)>(),
                                  .epsilon = Any<decltype(NORMALISATION::epsilon)>()});
}

struct USE_EXCHANGE : EXCHANGE {
  static void All();
};
void USE_EXCHANGE::All() {
  [[maybe_unused]] constexpr auto family = EXCHANGE::FAMILY;
  Use<std::type_identity_t<std::optional<EXCHANGE>(NODE_PTR)>*>(&EXCHANGE::Of);
  Use<std::type_identity_t<std::vector<int64_t>() const> EXCHANGE::*>(&EXCHANGE::Link);
  static_assert(std::is_same_v<decltype(EXCHANGE::kind), std::string_view>);
  static_assert(std::is_same_v<decltype(EXCHANGE::strategy), STRATEGY>);
  static_assert(std::is_same_v<decltype(EXCHANGE::id), int64_t>);
  static_assert(std::is_same_v<decltype(EXCHANGE::axis), int64_t>);
  static_assert(std::is_same_v<decltype(EXCHANGE::unit), int64_t>);
  static_cast<void>(EXCHANGE{Any<decltype(EXCHANGE::kind)>(), Any<decltype(EXCHANGE::strategy)>(),
                             Any<decltype(EXCHANGE::id)>(), Any<decltype(EXCHANGE::axis)>(),
                             Any<decltype(EXCHANGE::unit)>()});
  static_cast<void>(EXCHANGE{.kind = Any<decltype(EXCHANGE::kind)>(),
                             .strategy = Any<decltype(EXCHANGE::strategy)>(),
                             .id = Any<decltype(EXCHANGE::id)>(),
                             .axis = Any<decltype(EXCHANGE::axis)>(),
                             .unit = Any<decltype(EXCHANGE::unit)>()});
}

struct USE_SCHEDULE : SCHEDULE {
  static void All();
};
void USE_SCHEDULE::All() {
  [[maybe_unused]] constexpr auto blas_family = SCHEDULE::BLAS_FAMILY;
  [[maybe_unused]] constexpr auto max_counters = SCHEDULE::MAX_COUNTERS;
  static_assert(std::is_same_v<decltype(SCHEDULE::family), std::string>);
  static_assert(std::is_same_v<decltype(SCHEDULE::tile), std::vector<int64_t>>);
  static_assert(std::is_same_v<decltype(SCHEDULE::scratch), EXPR>);
  static_assert(std::is_same_v<decltype(SCHEDULE::tasks), EXPR>);
  static_cast<void>(SCHEDULE{Any<decltype(SCHEDULE::family)>(), Any<decltype(SCHEDULE::tile)>(),
                             Any<decltype(SCHEDULE::scratch)>(), Any<decltype(SCHEDULE::tasks)>()});
  static_cast<void>(SCHEDULE{.family = Any<decltype(SCHEDULE::family)>(),
                             .tile = Any<decltype(SCHEDULE::tile)>(),
                             .scratch = Any<decltype(SCHEDULE::scratch)>(),
                             .tasks = Any<decltype(SCHEDULE::tasks)>()});
}

struct USE_LAUNCH : LAUNCH {
  static void All();
};
void USE_LAUNCH::All() {
  [[maybe_unused]] constexpr auto transfer = LAUNCH::TRANSFER;
  [[maybe_unused]] constexpr auto assign = LAUNCH::ASSIGN;
  [[maybe_unused]] constexpr auto max_streams = LAUNCH::MAX_STREAMS;
  Use<std::type_identity_t<LAUNCH(NODE_PTR)>*>(&LAUNCH::Of);
  static_assert(std::is_same_v<decltype(LAUNCH::destination), NODE_PTR>);
  static_assert(std::is_same_v<decltype(LAUNCH::inputs), NODES>);
  static_assert(std::is_same_v<decltype(LAUNCH::kernel), const FUNC_SCOPE*>);
  static_assert(std::is_same_v<decltype(LAUNCH::kind), std::string>);
  static_assert(std::is_same_v<decltype(LAUNCH::schedule), SCHEDULE>);
  static_assert(std::is_same_v<decltype(LAUNCH::stream), int64_t>);
  static_assert(std::is_same_v<decltype(LAUNCH::waits), std::vector<int64_t>>);
  static_cast<void>(LAUNCH{Any<decltype(LAUNCH::destination)>(), Any<decltype(LAUNCH::inputs)>(),
                           Any<decltype(LAUNCH::kernel)>(), Any<decltype(LAUNCH::kind)>(),
                           Any<decltype(LAUNCH::schedule)>(), Any<decltype(LAUNCH::stream)>(),
                           Any<decltype(LAUNCH::waits)>()});
  static_cast<void>(LAUNCH{.destination = Any<decltype(LAUNCH::destination)>(),
                           .inputs = Any<decltype(LAUNCH::inputs)>(),
                           .kernel = Any<decltype(LAUNCH::kernel)>(),
                           .kind = Any<decltype(LAUNCH::kind)>(),
                           .schedule = Any<decltype(LAUNCH::schedule)>(),
                           .stream = Any<decltype(LAUNCH::stream)>(),
                           .waits = Any<decltype(LAUNCH::waits)>()});
}

struct USE_WORKSPACE : WORKSPACE {
  static void All();
};
void USE_WORKSPACE::All() {
  Use<std::type_identity_t<WORKSPACE(NODE_PTR)>*>(&WORKSPACE::Of);
  static_assert(std::is_same_v<decltype(WORKSPACE::bytes), EXPR>);
  static_assert(std::is_same_v<decltype(WORKSPACE::scratch), EXPR>);
  static_assert(std::is_same_v<decltype(WORKSPACE::reserved), int64_t>);
  static_cast<void>(WORKSPACE{Any<decltype(WORKSPACE::bytes)>(), Any<decltype(WORKSPACE::scratch)>(),
                              Any<decltype(WORKSPACE::reserved)>()});
  static_cast<void>(WORKSPACE{.bytes = Any<decltype(WORKSPACE::bytes)>(),
                              .scratch = Any<decltype(WORKSPACE::scratch)>(),
                              .reserved = Any<decltype(WORKSPACE::reserved)>()});
}

struct USE_FIELDS : FIELDS {
  static void All();
};
void USE_FIELDS::All() {
  static_cast<void>(FIELDS(Any<GLOB_SCOPE&>()));
  Use<std::type_identity_t<FIELDS&(int64_t)> FIELDS::*>(&FIELDS::Int);
  Use<std::type_identity_t<FIELDS&(std::span<const int64_t>)> FIELDS::*>(&FIELDS::Ints);
  Use<std::type_identity_t<FIELDS&(double)> FIELDS::*>(&FIELDS::Real);
  Use<std::type_identity_t<FIELDS&(EXPR)> FIELDS::*>(&FIELDS::Expr);
  Use<std::type_identity_t<FIELDS&(std::span<const EXPR>)> FIELDS::*>(&FIELDS::Exprs);
  Use<std::type_identity_t<FIELDS&(std::string_view)> FIELDS::*>(&FIELDS::Str);
  Use<std::type_identity_t<FIELDS&(const FUNC_SCOPE&)> FIELDS::*>(&FIELDS::Func);
  Use<std::type_identity_t<FIELDS&(CONST_ID)> FIELDS::*>(&FIELDS::Constant);
  Use<std::type_identity_t<FIELDS&(SYM_PTR)> FIELDS::*>(&FIELDS::Sym);
  Use<std::type_identity_t<std::span<const int64_t>() const> FIELDS::*>(&FIELDS::Words);
}

struct USE_BUILDER : BUILDER {
  static void All();
};
void USE_BUILDER::All() {
  static_cast<void>(BUILDER(Any<FUNC_SCOPE&>()));
  Use<std::type_identity_t<FUNC_SCOPE&() const> BUILDER::*>(&BUILDER::Func);
  Use<std::type_identity_t<GLOB_SCOPE&() const> BUILDER::*>(&BUILDER::Glob);
  Use<std::type_identity_t<FIELDS() const> BUILDER::*>(&BUILDER::Fields);
  Use<std::type_identity_t<void(ORIGIN_ID)> BUILDER::*>(&BUILDER::Bind);
  Use<std::type_identity_t<void(NODE_PTR)> BUILDER::*>(&BUILDER::Bind);
  Use<std::type_identity_t<void(std::string_view, std::string_view)> BUILDER::*>(&BUILDER::Bind_attr);
  Use<std::type_identity_t<NODES() const> BUILDER::*>(&BUILDER::Touched);
  Use<std::type_identity_t<NODE_PTR(OPCODE, TYPE_PTR, const NODES&, const FIELDS&)> BUILDER::*>(&BUILDER::Make);
  Use<std::type_identity_t<NODE_PTR(OPCODE, TYPE_PTR, const NODES&)> BUILDER::*>(&BUILDER::Make);
  static_cast<void>(Any<BUILDER&>().Make(Any<OPCODE>(), Any<TYPE_PTR>()));
  Use<std::type_identity_t<NODE_PTR(const LAUNCH&)> BUILDER::*>(&BUILDER::Launch);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const NODES&, const std::function<EXPR(NODE_ID)>&)> BUILDER::*>(
      &BUILDER::Copy);
}

struct USE_MATCH : MATCH {
  static void All();
};
void USE_MATCH::All() {
  static_cast<void>(MATCH(Any<const FUNC_SCOPE&>()));
  Use<std::type_identity_t<NODE_PTR() const> MATCH::*>(&MATCH::Node);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR) const> MATCH::*>(&MATCH::Image);
  Use<std::type_identity_t<NODES(NODES) const> MATCH::*>(&MATCH::Images);
  Use<std::type_identity_t<int(NODE_PTR) const> MATCH::*>(&MATCH::Users);
  Use<std::type_identity_t<bool(NODE_PTR) const> MATCH::*>(&MATCH::May_absorb);
}

struct USE_REWRITER : REWRITER {
  static void All();
};
void USE_REWRITER::All() {
  static_assert(std::is_same_v<REWRITER::RULE, std::function<std::optional<NODE_PTR>(const MATCH&)>>);
  static_cast<void>(REWRITER(Any<const FUNC_SCOPE&>()));
  Use<std::type_identity_t<FUNC_SCOPE&()> REWRITER::*>(&REWRITER::Target);
  Use<std::type_identity_t<FUNC_SCOPE(BUILDER&, const REWRITER::RULE&)> REWRITER::*>(&REWRITER::Run);
}

struct USE_SIZE_OPTIONS : SIZE_OPTIONS {
  static void All();
};
void USE_SIZE_OPTIONS::All() {
  static_assert(std::is_same_v<decltype(SIZE_OPTIONS::dims), std::map<std::string, RANGE>>);
  static_assert(std::is_same_v<decltype(SIZE_OPTIONS::shapes), std::map<std::string, std::vector<int64_t>>>);
  static_cast<void>(SIZE_OPTIONS{Any<decltype(SIZE_OPTIONS::dims)>(), Any<decltype(SIZE_OPTIONS::shapes)>()});
  static_cast<void>(
      SIZE_OPTIONS{.dims = Any<decltype(SIZE_OPTIONS::dims)>(), .shapes = Any<decltype(SIZE_OPTIONS::shapes)>()});
}

struct USE_INVALID_NODE : INVALID_NODE {
  static void All();
};
void USE_INVALID_NODE::All() {
  static_cast<void>(INVALID_NODE(Any<const std::string&>(), Any<FUNC_ID>(), Any<NODE_ID>()));
  static_assert(std::is_same_v<decltype(INVALID_NODE::func), FUNC_ID>);
  static_assert(std::is_same_v<decltype(INVALID_NODE::node), NODE_ID>);
}

struct USE_HOST_TENSOR : HOST_TENSOR {
  static void All();
};
void USE_HOST_TENSOR::All() {
  Use<std::type_identity_t<HOST_TENSOR(DTYPE, std::vector<int64_t>, std::span<const NUMBER>)>*>(&HOST_TENSOR::Of);
  Use<std::type_identity_t<size_t() const> HOST_TENSOR::*>(&HOST_TENSOR::Elements);
  Use<std::type_identity_t<NUMBER(size_t) const> HOST_TENSOR::*>(&HOST_TENSOR::At);
  Use<std::type_identity_t<double(size_t) const> HOST_TENSOR::*>(&HOST_TENSOR::Real_at);
  Use<std::type_identity_t<std::string() const> HOST_TENSOR::*>(&HOST_TENSOR::Type_text);
  static_assert(std::is_same_v<decltype(HOST_TENSOR::dtype), DTYPE>);
  static_assert(std::is_same_v<decltype(HOST_TENSOR::shape), std::vector<int64_t>>);
  static_assert(std::is_same_v<decltype(HOST_TENSOR::bytes), BLOB>);
  static_cast<void>(HOST_TENSOR{Any<decltype(HOST_TENSOR::dtype)>(), Any<decltype(HOST_TENSOR::shape)>(),
                                Any<decltype(HOST_TENSOR::bytes)>()});
  static_cast<void>(HOST_TENSOR{.dtype = Any<decltype(HOST_TENSOR::dtype)>(),
                                .shape = Any<decltype(HOST_TENSOR::shape)>(),
                                .bytes = Any<decltype(HOST_TENSOR::bytes)>()});
}

struct USE_BODY : BODY {
  static void All();
};
void USE_BODY::All() {
  static_cast<void>(BODY(Any<const FUNC_SCOPE&>()));
  Use<std::type_identity_t<const FUNC_SCOPE&() const> BODY::*>(&BODY::Func);
  Use<std::type_identity_t<NODE_PTR() const> BODY::*>(&BODY::Value);
  Use<std::type_identity_t<const NODES&() const> BODY::*>(&BODY::Axes);
  Use<std::type_identity_t<NODES() const> BODY::*>(&BODY::Innermost_axis);
  Use<std::type_identity_t<size_t() const> BODY::*>(&BODY::Serial_axes);
  Use<std::type_identity_t<const NODES&() const> BODY::*>(&BODY::Captures);
  Use<std::type_identity_t<size_t(NODE_PTR) const> BODY::*>(&BODY::Position);
  Use<std::type_identity_t<NODES() const> BODY::*>(&BODY::Loads);
  Use<std::type_identity_t<NODES() const> BODY::*>(&BODY::Folds);
  Use<std::type_identity_t<TYPE_PTR() const> BODY::*>(&BODY::Result_type);
  Use<std::type_identity_t<EXPR() const> BODY::*>(&BODY::Points);
  Use<std::type_identity_t<AXIS_SET(NODE_PTR) const> BODY::*>(&BODY::Free);
  Use<std::type_identity_t<AXIS_SET(const NODES&) const> BODY::*>(&BODY::Free);
  Use<std::type_identity_t<AXIS_SET(EXPR) const> BODY::*>(&BODY::Free);
  Use<std::type_identity_t<bool(NODE_PTR, NODE_PTR) const> BODY::*>(&BODY::Depends);
  Use<std::type_identity_t<EXPR(AXIS_SET) const> BODY::*>(&BODY::Volume);
  Use<std::type_identity_t<EXPR() const> BODY::*>(&BODY::Work);
  Use<std::type_identity_t<bool() const> BODY::*>(&BODY::Is_view);
  Use<std::type_identity_t<bool(NODE_PTR) const> BODY::*>(&BODY::Is_permutation);
}

struct USE_SCALAR : SCALAR {
  static void All();
};
void USE_SCALAR::All() {
  static_cast<void>(SCALAR());
  static_cast<void>(SCALAR(Any<BUILDER&>(), Any<NODE_PTR>()));
  Use<std::type_identity_t<bool() const> SCALAR::*>(&SCALAR::operator bool);
  Use<std::type_identity_t<BUILDER&() const> SCALAR::*>(&SCALAR::Builder);
  Use<std::type_identity_t<NODE_PTR() const> SCALAR::*>(&SCALAR::Node);
  Use<std::type_identity_t<DTYPE() const> SCALAR::*>(&SCALAR::Dtype);
  Use<std::type_identity_t<int() const> SCALAR::*>(&SCALAR::Lanes);
  Use<std::type_identity_t<SCALAR(double) const> SCALAR::*>(&SCALAR::Like);
}

struct USE_AXES : AXES {
  static void All();
};
void USE_AXES::All() {
  static_assert(std::is_same_v<decltype(AXES::nodes), NODES>);
  static_assert(std::is_same_v<decltype(AXES::index), EXPRS>);
  static_cast<void>(AXES{Any<decltype(AXES::nodes)>(), Any<decltype(AXES::index)>()});
  static_cast<void>(AXES{.nodes = Any<decltype(AXES::nodes)>(), .index = Any<decltype(AXES::index)>()});
}

struct USE_BODY_BUILDER_CLOSURE : BODY_BUILDER::CLOSURE {
  static void All();
};
void USE_BODY_BUILDER_CLOSURE::All() {
  static_assert(std::is_same_v<decltype(BODY_BUILDER::CLOSURE::body), const FUNC_SCOPE*>);
  static_assert(std::is_same_v<decltype(BODY_BUILDER::CLOSURE::operands), NODES>);
  static_cast<void>(BODY_BUILDER::CLOSURE{Any<decltype(BODY_BUILDER::CLOSURE::body)>(),
                                          Any<decltype(BODY_BUILDER::CLOSURE::operands)>()});
  static_cast<void>(BODY_BUILDER::CLOSURE{.body = Any<decltype(BODY_BUILDER::CLOSURE::body)>(),
                                          .operands = Any<decltype(BODY_BUILDER::CLOSURE::operands)>()});
}

struct USE_BODY_BUILDER : BODY_BUILDER {
  static void All();
};
void USE_BODY_BUILDER::All() {
  static_cast<void>(BODY_BUILDER(Any<FUNC_SCOPE&>()));
  Use<std::type_identity_t<AXES(std::span<const EXPR>)> BODY_BUILDER::*>(&BODY_BUILDER::New_axes);
  Use<std::type_identity_t<SCALAR(NODE_PTR, const EXPRS&, const EXPRS&)> BODY_BUILDER::*>(&BODY_BUILDER::Load);
  static_cast<void>(Any<BODY_BUILDER&>().Load(Any<NODE_PTR>(), Any<const EXPRS&>()));
  Use<std::type_identity_t<EXPR(SCALAR, EXPR)> BODY_BUILDER::*>(&BODY_BUILDER::Checked);
  Use<std::type_identity_t<SCALAR(OPCODE, const SCALARS&, const NODES&)> BODY_BUILDER::*>(&BODY_BUILDER::Fold);
  Use<std::type_identity_t<SCALAR(OPCODE, std::span<const EXPR>, const std::function<SCALAR(const EXPRS&)>&)>
          BODY_BUILDER::*>(&BODY_BUILDER::Fold);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR, NODE_PTR, bool, const EXPRS&)> BODY_BUILDER::*>(
      &BODY_BUILDER::Attend);
  static_cast<void>(Any<BODY_BUILDER&>().Attend(Any<SCALAR>(), Any<SCALAR>(), Any<NODE_PTR>(), Any<bool>()));
  Use<std::type_identity_t<SCALAR(NODE_PTR, const EXPRS&, SCALAR, size_t)> BODY_BUILDER::*>(&BODY_BUILDER::Place);
  static_cast<void>(Any<BODY_BUILDER&>().Place(Any<NODE_PTR>(), Any<const EXPRS&>(), Any<SCALAR>()));
  Use<std::type_identity_t<BODY_BUILDER::CLOSURE(SCALAR, const AXES&)> BODY_BUILDER::*>(&BODY_BUILDER::Finish);
}

struct USE_SPLICE : SPLICE {
  static void All();
};
void USE_SPLICE::All() {
  static_assert(std::is_same_v<SPLICE::LOADER, std::function<SCALAR(NODE_PTR, const EXPRS&, const EXPRS&)>>);
  static_cast<void>(SPLICE(Any<BODY_BUILDER&>(), Any<NODE_PTR>()));
  static_cast<void>(SPLICE(Any<BODY_BUILDER&>(), Any<NODE_PTR>(), Any<SPLICE::LOADER>()));
  Use<std::type_identity_t<const BODY&() const> SPLICE::*>(&SPLICE::Body);
  Use<std::type_identity_t<void(const NODES&, const EXPRS&)> SPLICE::*>(&SPLICE::Bind);
  Use<std::type_identity_t<void(NODE_PTR, SCALAR)> SPLICE::*>(&SPLICE::Replace);
  Use<std::type_identity_t<SCALAR(NODE_PTR)> SPLICE::*>(&SPLICE::Value);
  Use<std::type_identity_t<EXPR(EXPR)> SPLICE::*>(&SPLICE::Index);
  Use<std::type_identity_t<EXPRS(EXPRS)> SPLICE::*>(&SPLICE::Indices);
  Use<std::type_identity_t<SCALAR(const EXPRS&, const EXPRS&)> SPLICE::*>(&SPLICE::Element);
  static_cast<void>(Any<SPLICE&>().Element(Any<const EXPRS&>()));
}

struct USE_WINDOW : WINDOW {
  static void All();
};
void USE_WINDOW::All() {
  Use<std::type_identity_t<EXPR(EXPR, bool) const> WINDOW::*>(&WINDOW::Outputs);
  static_cast<void>(Any<WINDOW&>().Outputs(Any<EXPR>()));
  static_assert(std::is_same_v<decltype(WINDOW::size), int64_t>);
  static_assert(std::is_same_v<decltype(WINDOW::stride), int64_t>);
  static_assert(std::is_same_v<decltype(WINDOW::dilation), int64_t>);
  static_assert(std::is_same_v<decltype(WINDOW::pad_before), EXPR>);
  static_assert(std::is_same_v<decltype(WINDOW::pad_after), EXPR>);
  static_assert(std::is_same_v<decltype(WINDOW::outputs), EXPR>);
  static_cast<void>(WINDOW{Any<decltype(WINDOW::size)>(), Any<decltype(WINDOW::stride)>(),
                           Any<decltype(WINDOW::dilation)>(), Any<decltype(WINDOW::pad_before)>(),
                           Any<decltype(WINDOW::pad_after)>(), Any<decltype(WINDOW::outputs)>()});
  static_cast<void>(WINDOW{.size = Any<decltype(WINDOW::size)>(),
                           .stride = Any<decltype(WINDOW::stride)>(),
                           .dilation = Any<decltype(WINDOW::dilation)>(),
                           .pad_before = Any<decltype(WINDOW::pad_before)>(),
                           .pad_after = Any<decltype(WINDOW::pad_after)>(),
                           .outputs = Any<decltype(WINDOW::outputs)>()});
}

struct USE_TENSOR_BUILDER : TENSOR_BUILDER {
  static void All();
};
void USE_TENSOR_BUILDER::All() {
  static_assert(std::is_same_v<TENSOR_BUILDER::ELEMENT, std::function<SCALAR(BODY_BUILDER&, const EXPRS&)>>);
  static_assert(std::is_same_v<TENSOR_BUILDER::AXIS_LIST, std::vector<int64_t>>);
  Use<std::type_identity_t<NODE_PTR(std::string_view, TYPE_PTR)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Param);
  Use<std::type_identity_t<NODE_PTR(std::string_view, NODE_PTR, const TENSOR_ATTRS&)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Result);
  static_cast<void>(Any<TENSOR_BUILDER&>().Result(Any<std::string_view>(), Any<NODE_PTR>()));
  Use<std::type_identity_t<NODE_PTR(const HOST_TENSOR&)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Constant);
  Use<std::type_identity_t<NODE_PTR(DTYPE, double)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Constant);
  Use<std::type_identity_t<NODE_PTR(const NODES&, ENCODING, bool, bool)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Encode);
  static_cast<void>(Any<TENSOR_BUILDER&>().Encode(Any<const NODES&>(), Any<ENCODING>()));
  static_cast<void>(Any<TENSOR_BUILDER&>().Encode(Any<const NODES&>(), Any<ENCODING>(), Any<bool>()));
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const NODES&, const std::vector<int64_t>&, TYPE_PTR)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Encode_part);
  Use<std::type_identity_t<NODE_PTR(std::string_view, TYPE_PTR, int64_t)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::State);
  Use<std::type_identity_t<NODE_PTR(DTYPE, const EXPRS&, const EXPRS&)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Sizes);
  Use<std::type_identity_t<void(TENSOR_ATTRS)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Declare);
  Use<std::type_identity_t<NODE_PTR(const EXPRS&, const TENSOR_BUILDER::ELEMENT&)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Compute);
  Use<std::type_identity_t<NODE_PTR(const BODY_BUILDER::CLOSURE&)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Compute);
  Use<std::type_identity_t<bool(const BODY_BUILDER::CLOSURE&)>*>(&TENSOR_BUILDER::Is_folded);
  Use<std::type_identity_t<NODE_PTR(const NODES&, const std::function<SCALAR(const SCALARS&)>&)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Map_all);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, DTYPE, QUANTISATION)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Quantise);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Dequantise);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const std::string&)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Transfer);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const EXPRS&, const std::function<EXPRS(EXPRS)>&)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::View);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const EXPRS&)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Reshape);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const TENSOR_BUILDER::AXIS_LIST&)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Transpose);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const EXPRS&)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Broadcast);
  Use<std::type_identity_t<NODE_PTR(const NODES&, size_t)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Concat);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const EXPRS&, const EXPRS&)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Pad);
  Use<std::type_identity_t<NODE_PTR(OPCODE, NODE_PTR, const TENSOR_BUILDER::AXIS_LIST&)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Reduce);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const TENSOR_BUILDER::AXIS_LIST&)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Mean);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const TENSOR_BUILDER::AXIS_LIST&)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Softmax);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, const TENSOR_BUILDER::AXIS_LIST&, double)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Layer_norm);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, NODE_PTR)> TENSOR_BUILDER::*>(&TENSOR_BUILDER::Matmul);
  Use<std::type_identity_t<NODE_PTR(NODE_PTR, NODE_PTR, std::span<const WINDOW>, int64_t)> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Conv);
  Use<std::type_identity_t<EXPR(EXPR, EXPR, const std::function<std::string()>&) const> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Unify);
  Use<std::type_identity_t<EXPRS(const EXPRS&, const EXPRS&) const> TENSOR_BUILDER::*>(
      &TENSOR_BUILDER::Broadcast_shapes);
}

void Use_namespace() {
  Use<std::type_identity_t<uint64_t(std::span<const std::byte>, uint64_t)>*>(&Hash_bytes);
  static_cast<void>(Hash_bytes(Any<std::span<const std::byte>>()));
  for (const auto value : {OPCODE::PARAM,
                           OPCODE::RESULT,
                           OPCODE::CONSTANT,
                           OPCODE::ENCODE,
                           OPCODE::STATE,
                           OPCODE::MUTABLE,
                           OPCODE::MAP,
                           OPCODE::REDUCE,
                           OPCODE::CONTRACT,
                           OPCODE::ATTENTION,
                           OPCODE::SCATTER,
                           OPCODE::SORT,
                           OPCODE::SOFTMAX,
                           OPCODE::LAYER_NORM,
                           OPCODE::TRANSFER,
                           OPCODE::EXCHANGE,
                           OPCODE::KEEP,
                           OPCODE::BEGIN_PHASE,
                           OPCODE::END_PHASE,
                           OPCODE::MEASURE,
                           OPCODE::REPEAT,
                           OPCODE::END_REPEAT,
                           OPCODE::VIEW,
                           OPCODE::WEIGHT,
                           OPCODE::OUTPUT,
                           OPCODE::ALLOC,
                           OPCODE::BUFFER,
                           OPCODE::WORKSPACE,
                           OPCODE::LAUNCH,
                           OPCODE::AXIS,
                           OPCODE::LOAD,
                           OPCODE::SUM,
                           OPCODE::GREATEST,
                           OPCODE::LEAST,
                           OPCODE::DOT,
                           OPCODE::ATTEND,
                           OPCODE::RANKED,
                           OPCODE::PLACE,
                           OPCODE::YIELD,
                           OPCODE::CAPTURE,
                           OPCODE::INTEGER,
                           OPCODE::REAL,
                           OPCODE::INDEX,
                           OPCODE::WITHIN,
                           OPCODE::CHECK,
                           OPCODE::CAST,
                           OPCODE::BITCAST,
                           OPCODE::SELECT,
                           OPCODE::ADD,
                           OPCODE::SUB,
                           OPCODE::MUL,
                           OPCODE::DIV,
                           OPCODE::REM,
                           OPCODE::POW,
                           OPCODE::MIN,
                           OPCODE::MAX,
                           OPCODE::NEG,
                           OPCODE::ABS,
                           OPCODE::SQRT,
                           OPCODE::EXP,
                           OPCODE::LOG,
                           OPCODE::SIN,
                           OPCODE::COS,
                           OPCODE::TAN,
                           OPCODE::ASIN,
                           OPCODE::ACOS,
                           OPCODE::ATAN,
                           OPCODE::SINH,
                           OPCODE::COSH,
                           OPCODE::ASINH,
                           OPCODE::ACOSH,
                           OPCODE::ATANH,
                           OPCODE::LOG1P,
                           OPCODE::TANH,
                           OPCODE::ERF,
                           OPCODE::GELU,
                           OPCODE::FLOOR,
                           OPCODE::CEIL,
                           OPCODE::ROUND,
                           OPCODE::AND,
                           OPCODE::OR,
                           OPCODE::NOT,
                           OPCODE::EQ,
                           OPCODE::LT,
                           OPCODE::LE,
                           OPCODE::IS_NAN,
                           OPCODE::THREAD,
                           OPCODE::THREADS,
                           OPCODE::SCRATCH,
                           OPCODE::FOR,
                           OPCODE::IF,
                           OPCODE::END,
                           OPCODE::VAR,
                           OPCODE::GET,
                           OPCODE::SET,
                           OPCODE::ADVANCE,
                           OPCODE::READ,
                           OPCODE::WRITE,
                           OPCODE::PREFETCH,
                           OPCODE::VACATE,
                           OPCODE::SPLAT,
                           OPCODE::PACK,
                           OPCODE::LANE,
                           OPCODE::LANE_SUM,
                           OPCODE::LANE_MAX,
                           OPCODE::LANE_MIN,
                           OPCODE::ADD_QUADS,
                           OPCODE::ROUND_BLOCK,
                           OPCODE::MULTIPLY_BLOCK,
                           OPCODE::SORT_ROW,
                           OPCODE::BLOCK,
                           OPCODE::SHARED,
                           OPCODE::BARRIER,
                           OPCODE::SHUFFLE,
                           OPCODE::ARRIVE,
                           OPCODE::FRAGMENT,
                           OPCODE::READ_FRAGMENT,
                           OPCODE::MULTIPLY_FRAGMENTS,
                           OPCODE::WRITE_FRAGMENT,
                           OPCODE::BLAS_PRODUCT})
    Use<OPCODE>(value);
  for (const auto value : {OPR_DOMAIN::TENSOR, OPR_DOMAIN::DAG, OPR_DOMAIN::BODY, OPR_DOMAIN::SCALAR, OPR_DOMAIN::LOOP})
    Use<OPR_DOMAIN>(value);
  for (const auto value : {OPR_CAT::DECL, OPR_CAT::EXPR, OPR_CAT::STMT}) Use<OPR_CAT>(value);
  for (const auto value :
       {OPR_PROP::PROP_NONE, OPR_PROP::PROP_EXPR, OPR_PROP::PROP_ATTR, OPR_PROP::PROP_ROOT, OPR_PROP::PROP_BODY,
        OPR_PROP::PROP_FOLD, OPR_PROP::PROP_FLOAT, OPR_PROP::PROP_INT, OPR_PROP::PROP_BOOL, OPR_PROP::PROP_TEST})
    Use<OPR_PROP>(value);
  for (const auto value :
       {FIELD_KIND::INT, FIELD_KIND::INT_OR_ZERO, FIELD_KIND::INT_LIST, FIELD_KIND::REAL, FIELD_KIND::EXPR,
        FIELD_KIND::EXPR_LIST, FIELD_KIND::STR, FIELD_KIND::FUNC, FIELD_KIND::CONSTANT, FIELD_KIND::SYM})
    Use<FIELD_KIND>(value);
  Use<std::type_identity_t<const META_INFO&(OPCODE)>*>(&Meta_info);
  Use<std::type_identity_t<std::optional<OPCODE>(std::string_view)>*>(&Find_opcode);
  static_assert(std::is_same_v<SOURCE_ID, ID<SOURCE_OP>>);
  static_assert(std::is_same_v<ORIGIN_ID, ID<ORIGIN_DATA>>);
  for (const auto value : {REMOVAL::NONE, REMOVAL::DEAD, REMOVAL::FOLDED, REMOVAL::IDENTITY}) Use<REMOVAL>(value);
  Use<std::type_identity_t<std::string_view(REMOVAL)>*>(&Name_of);
  static_assert(std::is_same_v<STR_ID, ID<STR_DATA>>);
  static_assert(std::is_same_v<ATTR_ID, ID<ATTR_DATA>>);
  [[maybe_unused]] constexpr auto own_key_prefix = OWN_KEY_PREFIX;
  [[maybe_unused]] constexpr auto origin_type = ORIGIN_TYPE;
  [[maybe_unused]] constexpr auto array_suffix = ARRAY_SUFFIX;
  Use<std::type_identity_t<STR_ID(STR_TAB&, ORIGIN_ID)>*>(&Intern_origin);
  Use<std::type_identity_t<ORIGIN_ID(STR_PTR)>*>(&Read_origin);
  for (const auto value : {DTYPE::BOOL, DTYPE::I8, DTYPE::I16, DTYPE::I32, DTYPE::I64, DTYPE::U8, DTYPE::U16,
                           DTYPE::U32, DTYPE::U64, DTYPE::F16, DTYPE::BF16, DTYPE::F32, DTYPE::F64})
    Use<DTYPE>(value);
  Use<std::type_identity_t<std::string_view(DTYPE)>*>(&Name_of);
  Use<std::type_identity_t<std::optional<DTYPE>(std::string_view)>*>(&Find_dtype);
  Use<std::type_identity_t<int64_t(DTYPE)>*>(&Size_of);
  Use<std::type_identity_t<bool(DTYPE)>*>(&Is_float);
  Use<std::type_identity_t<bool(DTYPE)>*>(&Is_half);
  Use<std::type_identity_t<bool(DTYPE)>*>(&Is_byte);
  Use<std::type_identity_t<bool(DTYPE)>*>(&Is_signed);
  Use<std::type_identity_t<bool(DTYPE)>*>(&Is_unsigned);
  Use<std::type_identity_t<NUMBER(DTYPE, const std::byte*)>*>(&Read_element);
  Use<std::type_identity_t<void(DTYPE, NUMBER, std::byte*)>*>(&Write_element);
  Use<std::type_identity_t<NUMBER(DTYPE, NUMBER)>*>(&Narrow);
  Use<std::type_identity_t<NUMBER(DTYPE, DTYPE, NUMBER)>*>(&Convert);
  Use<std::type_identity_t<NUMBER(DTYPE)>*>(&Lowest);
  Use<std::type_identity_t<NUMBER(DTYPE)>*>(&Highest);
  static_assert(std::is_same_v<NODE_ID, ID<NODE_DATA>>);
  static_assert(std::is_same_v<EXPR_ID, ID<EXPR_DATA>>);
  static_assert(std::is_same_v<DIM_ID, ID<DIM_DATA>>);
  Use<std::type_identity_t<EXPR(EXPR, EXPR)>*>(&operator+);
  Use<std::type_identity_t<EXPR(EXPR, EXPR)>*>(&operator*);
  Use<std::type_identity_t<EXPR(EXPR, EXPR)>*>(&operator/);
  Use<std::type_identity_t<EXPR(EXPR, EXPR)>*>(&operator%);
  Use<std::type_identity_t<EXPR(EXPR, EXPR)>*>(&Min);
  Use<std::type_identity_t<EXPR(EXPR, EXPR)>*>(&Max);
  Use<std::type_identity_t<EXPR(EXPR, int64_t)>*>(&operator+);
  Use<std::type_identity_t<EXPR(EXPR, int64_t)>*>(&operator*);
  Use<std::type_identity_t<EXPR(EXPR, int64_t)>*>(&operator/);
  Use<std::type_identity_t<EXPR(EXPR, int64_t)>*>(&operator%);
  Use<std::type_identity_t<EXPR(EXPR)>*>(&operator-);
  Use<std::type_identity_t<EXPR(EXPR, EXPR)>*>(&operator-);
  Use<std::type_identity_t<EXPR(EXPR, int64_t)>*>(&operator-);
  Use<std::type_identity_t<EXPR(EXPR, int64_t)>*>(&Min);
  Use<std::type_identity_t<EXPR(EXPR, int64_t)>*>(&Max);
  Use<std::type_identity_t<EXPR(EXPR, int64_t)>*>(&Ceil_div);
  Use<std::type_identity_t<EXPR(EXPR, int64_t)>*>(&Round_up);
  static_assert(std::is_same_v<EXPRS, std::vector<EXPR>>);
  Use<std::type_identity_t<EXPRS(EXPR, std::span<const EXPR>)>*>(&Delinearize);
  Use<std::type_identity_t<std::string(std::span<const EXPR>)>*>(&Shape_text);
  for (const auto value : {ENCODING::NONE, ENCODING::F32, ENCODING::F16, ENCODING::BF16, ENCODING::Q8, ENCODING::Q4})
    Use<ENCODING>(value);
  Use<std::type_identity_t<std::string_view(ENCODING)>*>(&Name_of);
  Use<std::type_identity_t<std::optional<ENCODING>(std::string_view)>*>(&Find_encoding);
  Use<std::type_identity_t<bool(ENCODING)>*>(&Has_blocks);
  Use<std::type_identity_t<int64_t(ENCODING)>*>(&Block_bytes);
  Use<std::type_identity_t<DTYPE(ENCODING)>*>(&Unit_of);
  Use<std::type_identity_t<EXPR(ENCODING, EXPR)>*>(&Panel_units);
  Use<std::type_identity_t<EXPR(ENCODING, std::span<const EXPR>, std::span<const EXPR>)>*>(&Encoded_offset);
  for (const auto value : {MEMORY_FORMAT::ANY, MEMORY_FORMAT::CONTIGUOUS, MEMORY_FORMAT::CHANNELS_LAST})
    Use<MEMORY_FORMAT>(value);
  Use<std::type_identity_t<std::string(const std::string&, const std::string&)>*>(&Common_device);
  Use<std::type_identity_t<bool(std::string_view)>*>(&Is_tensor_key);
  static_assert(std::is_same_v<LIST_ID, ID<LIST_DATA>>);
  for (const auto value : {TYPE_KIND::NONE, TYPE_KIND::SCALAR, TYPE_KIND::VECTOR, TYPE_KIND::INDEX, TYPE_KIND::POINTER,
                           TYPE_KIND::TENSOR, TYPE_KIND::UNRANKED})
    Use<TYPE_KIND>(value);
  static_assert(std::is_same_v<TYPE_ID, ID<TYPE_DATA>>);
  static_assert(std::is_same_v<SYM_ID, ID<SYM_DATA>>);
  static_assert(std::is_same_v<FUNC_ID, ID<FUNC_SCOPE>>);
  static_assert(std::is_same_v<CONST_ID, ID<CONST_DATA>>);
  static_assert(std::is_same_v<NODES, std::vector<NODE_PTR>>);
  static_assert(std::is_same_v<PROGRAM, std::unique_ptr<GLOB_SCOPE>>);
  for (const auto value : {STRATEGY::TP, STRATEGY::SP, STRATEGY::EP, STRATEGY::PP, STRATEGY::DP}) Use<STRATEGY>(value);
  [[maybe_unused]] constexpr auto strategies = STRATEGIES;
  Use<std::type_identity_t<std::string_view(STRATEGY)>*>(&Name_of);
  Use<std::type_identity_t<int64_t(int64_t, int64_t, int64_t, int64_t)>*>(&Cut);
  Use<std::type_identity_t<std::vector<PHASE>(const FUNC_SCOPE&)>*>(&Phases);
  Use<std::type_identity_t<bool(NODE_PTR)>*>(&Is_control);
  Use<std::type_identity_t<bool(const FUNC_SCOPE&)>*>(&Has_control);
  Use<std::type_identity_t<ID_MAP<NODE_ID, std::vector<REQUIREMENT>>(const FUNC_SCOPE&)>*>(&Measured_requirements);
  Use<std::type_identity_t<ID_MAP<NODE_ID, NODE_PTR>(const FUNC_SCOPE&)>*>(&Storages);
  Use<std::type_identity_t<bool(NODE_PTR)>*>(&Is_exchange);
  Use<std::type_identity_t<NODES(const FUNC_SCOPE&)>*>(&Outputs);
  Use<std::type_identity_t<bool(NODE_PTR)>*>(&Writes_in_place);
  Use<std::type_identity_t<ATTR_ID(GLOB_SCOPE&, ATTR_TAB&, ATTR_ID, ATTR_LIST)>*>(&Merge_attrs);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Compact);
  Use<std::type_identity_t<FUNC_SCOPE(FUNC_SCOPE &&)>*>(&Compact);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Empty_like);
  for (const auto value : {FUSION_SCOPE::MODEL, FUSION_SCOPE::MODULE, FUSION_SCOPE::OPERATION})
    Use<FUSION_SCOPE>(value);
  Use<std::type_identity_t<void(GLOB_SCOPE&, FUSION_SCOPE)>*>(&Limit_fusion);
  Use<std::type_identity_t<void(const FUNC_SCOPE&, std::span<const ORIGIN_ID>, REMOVAL)>*>(&Record_removals);
  Use<std::type_identity_t<bool(const FUNC_SCOPE&)>*>(&Is_static);
  Use<std::type_identity_t<ID_MAP<NODE_ID, bool>(const FUNC_SCOPE&)>*>(&Constant_nodes);
  [[maybe_unused]] constexpr auto air_format_version = AIR_FORMAT_VERSION;
  static_assert(std::is_same_v<CONSTANT_STORE, std::function<STORED_CONSTANT(const BLOB&)>>);
  Use<std::type_identity_t<std::string(GLOB_SCOPE&, const CONSTANT_STORE&)>*>(&Print_air);
  static_cast<void>(Print_air(Any<GLOB_SCOPE&>()));
  Use<std::type_identity_t<void(GLOB_SCOPE&, const std::string&)>*>(&Write_air);
  Use<std::type_identity_t<TYPE_PTR(TYPE_PTR, std::string_view)>*>(&With_attrs_text);
  for (const auto value : {LEVEL::TENSOR, LEVEL::DAG, LEVEL::LOOP}) Use<LEVEL>(value);
  Use<std::type_identity_t<LEVEL(const FUNC_SCOPE&)>*>(&Level_of);
  Use<std::type_identity_t<void(const FUNC_SCOPE&)>*>(&Verify);
  Use<std::type_identity_t<TYPE_PTR(const FUNC_SCOPE&)>*>(&Yielded_type);
  Use<std::type_identity_t<NODE_PTR(const FUNC_SCOPE&, const NODES&)>*>(&Scatter_base);
  Use<std::type_identity_t<OPCODE(const FUNC_SCOPE&)>*>(&Opcode_for);
  Use<std::type_identity_t<bool(TYPE_PTR, TYPE_PTR)>*>(&Fits_storage);
  [[maybe_unused]] constexpr auto max_body_axes = MAX_BODY_AXES;
  [[maybe_unused]] constexpr auto max_body_nodes = MAX_BODY_NODES;
  Use<std::type_identity_t<std::optional<HOST_TENSOR>(const HOST_TENSOR&, DTYPE)>*>(&As_sibling_type);
  Use<std::type_identity_t<size_t(DTYPE, std::span<const int64_t>)>*>(&Byte_size);
  static_assert(std::is_same_v<AXIS_SET, uint64_t>);
  Use<std::type_identity_t<EXPRS(const NODES&)>*>(&Extents);
  Use<std::type_identity_t<NODES(NODE_PTR)>*>(&Subtree);
  static_assert(std::is_same_v<SCALARS, std::vector<SCALAR>>);
  Use<std::type_identity_t<SCALAR(BUILDER&, DTYPE, NUMBER)>*>(&Literal);
  Use<std::type_identity_t<SCALAR(BUILDER&, DTYPE, double)>*>(&Literal);
  Use<std::type_identity_t<std::optional<NUMBER>(NODE_PTR)>*>(&Literal_value);
  Use<std::type_identity_t<SCALAR(BUILDER&, EXPR)>*>(&Value_of);
  Use<std::type_identity_t<SCALAR(BUILDER&, const EXPRS&)>*>(&Within_guard);
  Use<std::type_identity_t<EXPRS(const EXPRS&)>*>(&Simplify_guard);
  Use<std::type_identity_t<SCALAR(OPCODE, SCALARS)>*>(&Apply);
  Use<std::type_identity_t<SCALAR(SCALAR, DTYPE)>*>(&Cast);
  Use<std::type_identity_t<SCALAR(SCALAR, DTYPE)>*>(&Bitcast);
  Use<std::type_identity_t<SCALAR(SCALAR)>*>(&Widen);
  Use<std::type_identity_t<SCALAR(SCALAR, int)>*>(&Splat);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR, SCALAR)>*>(&Select);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&operator+);
  Use<std::type_identity_t<SCALAR(SCALAR, double)>*>(&operator+);
  Use<std::type_identity_t<SCALAR(double, SCALAR)>*>(&operator+);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&operator-);
  Use<std::type_identity_t<SCALAR(SCALAR, double)>*>(&operator-);
  Use<std::type_identity_t<SCALAR(double, SCALAR)>*>(&operator-);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&operator*);
  Use<std::type_identity_t<SCALAR(SCALAR, double)>*>(&operator*);
  Use<std::type_identity_t<SCALAR(double, SCALAR)>*>(&operator*);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&operator/);
  Use<std::type_identity_t<SCALAR(SCALAR, double)>*>(&operator/);
  Use<std::type_identity_t<SCALAR(double, SCALAR)>*>(&operator/);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&operator<);
  Use<std::type_identity_t<SCALAR(SCALAR, double)>*>(&operator<);
  Use<std::type_identity_t<SCALAR(double, SCALAR)>*>(&operator<);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&operator<=);
  Use<std::type_identity_t<SCALAR(SCALAR, double)>*>(&operator<=);
  Use<std::type_identity_t<SCALAR(double, SCALAR)>*>(&operator<=);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&Equal);
  Use<std::type_identity_t<SCALAR(SCALAR, double)>*>(&Equal);
  Use<std::type_identity_t<SCALAR(double, SCALAR)>*>(&Equal);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&Min);
  Use<std::type_identity_t<SCALAR(SCALAR, double)>*>(&Min);
  Use<std::type_identity_t<SCALAR(double, SCALAR)>*>(&Min);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&Max);
  Use<std::type_identity_t<SCALAR(SCALAR, double)>*>(&Max);
  Use<std::type_identity_t<SCALAR(double, SCALAR)>*>(&Max);
  Use<std::type_identity_t<SCALAR(SCALAR)>*>(&operator-);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&And);
  Use<std::type_identity_t<SCALAR(SCALAR, SCALAR)>*>(&Or);
  Use<std::type_identity_t<SCALAR(SCALAR)>*>(&Abs);
  Use<std::type_identity_t<SCALAR(SCALAR)>*>(&Floor);
  Use<std::type_identity_t<SCALAR(SCALAR)>*>(&Log);
  Use<std::type_identity_t<SCALAR(SCALAR)>*>(&Not);
  Use<std::type_identity_t<SCALAR(SCALAR)>*>(&Is_nan);
  Use<std::type_identity_t<SCALAR(SCALAR)>*>(&Exp);
  Use<std::type_identity_t<SCALAR(SCALAR)>*>(&Sqrt);
  Use<std::type_identity_t<SCALAR(SCALAR, double, double)>*>(&Clamp);
  Use<std::type_identity_t<NUMBER(OPCODE, DTYPE)>*>(&Fold_identity);
  Use<std::type_identity_t<OPCODE(OPCODE)>*>(&Fold_combiner);
  [[maybe_unused]] constexpr auto kind_key = KIND_KEY;
  [[maybe_unused]] constexpr auto lazy_key = LAZY_KEY;
  Use<std::type_identity_t<TYPE_PTR(NODE_PTR, TYPE_PTR)>*>(&Result_type);
  Use<std::type_identity_t<EXPRS(const EXPRS&, const EXPRS&)>*>(&Broadcast_index);
  Use<std::type_identity_t<EXPRS(const EXPRS&, const EXPRS&)>*>(&Inside);
  static_assert(std::is_same_v<BYTE_SINK, std::function<void(std::span<const std::byte>)>>);
  Use<std::type_identity_t<void(const FUNC_SCOPE&, std::span<const BLOB>, std::span<const int64_t>,
                                const BYTE_SINK&)>*>(&Evaluate_body);
  Use<std::type_identity_t<BLOB(const FUNC_SCOPE&, std::span<const BLOB>, std::span<const int64_t>)>*>(&Evaluate_body);
  Use<std::type_identity_t<void(NODE_PTR, const BYTE_SINK&)>*>(&Evaluate_constant);
  Use<std::type_identity_t<std::vector<HOST_TENSOR>(const FUNC_SCOPE&, std::span<const HOST_TENSOR>)>*>(&Evaluate);
  Use<std::type_identity_t<std::vector<int64_t>(const FUNC_SCOPE&, std::span<const HOST_TENSOR>)>*>(&Bind_dims);
  Use<std::type_identity_t<std::vector<int64_t>(TYPE_PTR, std::span<const int64_t>)>*>(&Concrete_shape);
  Use<std::type_identity_t<PROGRAM(std::string_view, const std::string&, const SIZE_OPTIONS&)>*>(&Parse_air);
  static_cast<void>(Parse_air(Any<std::string_view>(), Any<const std::string&>()));
  Use<std::type_identity_t<PROGRAM(const std::string&, const SIZE_OPTIONS&)>*>(&Read_air);
  static_cast<void>(Read_air(Any<const std::string&>()));
}

}  // namespace air

namespace air::encoding {

void Use_namespace() {
  [[maybe_unused]] constexpr auto panel = PANEL;
  [[maybe_unused]] constexpr auto block = BLOCK;
  [[maybe_unused]] constexpr auto quad = QUAD;
  [[maybe_unused]] constexpr auto scale_bytes = SCALE_BYTES;
}

}  // namespace air::encoding

namespace air::checkpoint {

struct USE_IMPORT_OPTIONS : IMPORT_OPTIONS {
  static void All();
};
void USE_IMPORT_OPTIONS::All() {
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::weights), ENCODING>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::cache), DTYPE>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::max_context), int64_t>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::needed_context), int64_t>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::max_batch), int64_t>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::has_prefill), bool>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::has_decode), bool>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::has_weights), bool>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::only_layers), std::vector<size_t>>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::warn), std::function<void(const std::string&)>>);
  static_cast<void>(
      IMPORT_OPTIONS{Any<decltype(IMPORT_OPTIONS::weights)>(), Any<decltype(IMPORT_OPTIONS::cache)>(),
                     Any<decltype(IMPORT_OPTIONS::max_context)>(), Any<decltype(IMPORT_OPTIONS::needed_context)>(),
                     Any<decltype(IMPORT_OPTIONS::max_batch)>(), Any<decltype(IMPORT_OPTIONS::has_prefill)>(),
                     Any<decltype(IMPORT_OPTIONS::has_decode)>(), Any<decltype(IMPORT_OPTIONS::has_weights)>(),
                     Any<decltype(IMPORT_OPTIONS::only_layers)>(), Any<decltype(IMPORT_OPTIONS::warn)>()});
  static_cast<void>(IMPORT_OPTIONS{.weights = Any<decltype(IMPORT_OPTIONS::weights)>(),
                                   .cache = Any<decltype(IMPORT_OPTIONS::cache)>(),
                                   .max_context = Any<decltype(IMPORT_OPTIONS::max_context)>(),
                                   .needed_context = Any<decltype(IMPORT_OPTIONS::needed_context)>(),
                                   .max_batch = Any<decltype(IMPORT_OPTIONS::max_batch)>(),
                                   .has_prefill = Any<decltype(IMPORT_OPTIONS::has_prefill)>(),
                                   .has_decode = Any<decltype(IMPORT_OPTIONS::has_decode)>(),
                                   .has_weights = Any<decltype(IMPORT_OPTIONS::has_weights)>(),
                                   .only_layers = Any<decltype(IMPORT_OPTIONS::only_layers)>(),
                                   .warn = Any<decltype(IMPORT_OPTIONS::warn)>()});
}

void Use_namespace() {
  Use<std::type_identity_t<PROGRAM(const std::string&, const ::air::checkpoint::IMPORT_OPTIONS&)>*>(&Import);
  static_cast<void>(Import(Any<const std::string&>()));
  Use<std::type_identity_t<bool(const std::string&)>*>(&Has_weights);
  Use<std::type_identity_t<std::vector<size_t>(const std::string&)>*>(&Like_layers);
  Use<std::type_identity_t<std::vector<std::string_view>()>*>(&Families);
}

}  // namespace air::checkpoint

namespace air::dag {

struct USE_GRAPH_NODE : GRAPH_NODE {
  static void All();
};
void USE_GRAPH_NODE::All() {
  Use<std::type_identity_t<std::string() const> GRAPH_NODE::*>(&GRAPH_NODE::Describe);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::id), std::string>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::kind), std::string>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::roles), std::vector<std::string>>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::phase), std::string>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::step), std::optional<int64_t>>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::devices), ::air::dag::DEVICES>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::tags), std::vector<std::string>>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::cache), std::string>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::source), ::air::dag::DEVICES>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::destination), ::air::dag::DEVICES>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::reads), std::vector<std::string>>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::writes), std::vector<std::string>>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::type), std::string>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::flops), int64_t>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::bytes), int64_t>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::strategy), std::string>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::partial), std::string>);
  static_assert(std::is_same_v<decltype(GRAPH_NODE::is_distributed), bool>);
  static_cast<void>(GRAPH_NODE{
      Any<decltype(GRAPH_NODE::id)>(), Any<decltype(GRAPH_NODE::kind)>(), Any<decltype(GRAPH_NODE::roles)>(),
      Any<decltype(GRAPH_NODE::phase)>(), Any<decltype(GRAPH_NODE::step)>(), Any<decltype(GRAPH_NODE::devices)>(),
      Any<decltype(GRAPH_NODE::tags)>(), Any<decltype(GRAPH_NODE::cache)>(), Any<decltype(GRAPH_NODE::source)>(),
      Any<decltype(GRAPH_NODE::destination)>(), Any<decltype(GRAPH_NODE::reads)>(), Any<decltype(GRAPH_NODE::writes)>(),
      Any<decltype(GRAPH_NODE::type)>(), Any<decltype(GRAPH_NODE::flops)>(), Any<decltype(GRAPH_NODE::bytes)>(),
      Any<decltype(GRAPH_NODE::strategy)>(), Any<decltype(GRAPH_NODE::partial)>(),
      Any<decltype(GRAPH_NODE::is_distributed)>()});
  static_cast<void>(GRAPH_NODE{.id = Any<decltype(GRAPH_NODE::id)>(),
                               .kind = Any<decltype(GRAPH_NODE::kind)>(),
                               .roles = Any<decltype(GRAPH_NODE::roles)>(),
                               .phase = Any<decltype(GRAPH_NODE::phase)>(),
                               .step = Any<decltype(GRAPH_NODE::step)>(),
                               .devices = Any<decltype(GRAPH_NODE::devices)>(),
                               .tags = Any<decltype(GRAPH_NODE::tags)>(),
                               .cache = Any<decltype(GRAPH_NODE::cache)>(),
                               .source = Any<decltype(GRAPH_NODE::source)>(),
                               .destination = Any<decltype(GRAPH_NODE::destination)>(),
                               .reads = Any<decltype(GRAPH_NODE::reads)>(),
                               .writes = Any<decltype(GRAPH_NODE::writes)>(),
                               .type = Any<decltype(GRAPH_NODE::type)>(),
                               .flops = Any<decltype(GRAPH_NODE::flops)>(),
                               .bytes = Any<decltype(GRAPH_NODE::bytes)>(),
                               .strategy = Any<decltype(GRAPH_NODE::strategy)>(),
                               .partial = Any<decltype(GRAPH_NODE::partial)>(),
                               .is_distributed = Any<decltype(GRAPH_NODE::is_distributed)>()});
}

struct USE_DEVICE_MEMORY : DEVICE_MEMORY {
  static void All();
};
void USE_DEVICE_MEMORY::All() {
  static_assert(std::is_same_v<decltype(DEVICE_MEMORY::weights), int64_t>);
  static_assert(std::is_same_v<decltype(DEVICE_MEMORY::cache), int64_t>);
  static_assert(std::is_same_v<decltype(DEVICE_MEMORY::workspace), int64_t>);
  static_cast<void>(DEVICE_MEMORY{Any<decltype(DEVICE_MEMORY::weights)>(), Any<decltype(DEVICE_MEMORY::cache)>(),
                                  Any<decltype(DEVICE_MEMORY::workspace)>()});
  static_cast<void>(DEVICE_MEMORY{.weights = Any<decltype(DEVICE_MEMORY::weights)>(),
                                  .cache = Any<decltype(DEVICE_MEMORY::cache)>(),
                                  .workspace = Any<decltype(DEVICE_MEMORY::workspace)>()});
}

struct USE_GRAPH : GRAPH {
  static void All();
};
void USE_GRAPH::All() {
  static_assert(std::is_same_v<decltype(GRAPH::nodes), std::vector<GRAPH_NODE>>);
  static_assert(std::is_same_v<decltype(GRAPH::edges), std::vector<std::pair<size_t, size_t>>>);
  static_assert(std::is_same_v<decltype(GRAPH::inputs), std::optional<std::vector<std::string>>>);
  static_assert(std::is_same_v<decltype(GRAPH::mesh), MESH>);
  static_assert(std::is_same_v<decltype(GRAPH::memory), std::vector<DEVICE_MEMORY>>);
  static_cast<void>(GRAPH{Any<decltype(GRAPH::nodes)>(), Any<decltype(GRAPH::edges)>(), Any<decltype(GRAPH::inputs)>(),
                          Any<decltype(GRAPH::mesh)>(), Any<decltype(GRAPH::memory)>()});
  static_cast<void>(GRAPH{.nodes = Any<decltype(GRAPH::nodes)>(),
                          .edges = Any<decltype(GRAPH::edges)>(),
                          .inputs = Any<decltype(GRAPH::inputs)>(),
                          .mesh = Any<decltype(GRAPH::mesh)>(),
                          .memory = Any<decltype(GRAPH::memory)>()});
}

struct USE_TENSOR_ID : TENSOR_ID {
  static void All();
};
void USE_TENSOR_ID::All() {
  static_assert(std::is_same_v<decltype(TENSOR_ID::slot), uint32_t>);
  static_assert(std::is_same_v<decltype(TENSOR_ID::generation), uint32_t>);
  static_cast<void>(TENSOR_ID{Any<decltype(TENSOR_ID::slot)>(), Any<decltype(TENSOR_ID::generation)>()});
  static_cast<void>(
      TENSOR_ID{.slot = Any<decltype(TENSOR_ID::slot)>(), .generation = Any<decltype(TENSOR_ID::generation)>()});
}

struct USE_VERSION_TRACKER : VERSION_TRACKER {
  static void All();
};
void USE_VERSION_TRACKER::All() {
  static_cast<void>(VERSION_TRACKER());
  Use<std::type_identity_t<::air::dag::TRACKED_TENSOR()> VERSION_TRACKER::*>(&VERSION_TRACKER::Register_tensor);
  Use<std::type_identity_t<::air::dag::TRACKED_TENSOR(const ::air::dag::TRACKED_TENSOR&)> VERSION_TRACKER::*>(
      &VERSION_TRACKER::Register_view);
  Use<std::type_identity_t<void(::air::dag::TRACKED_TENSOR&)> VERSION_TRACKER::*>(&VERSION_TRACKER::Unregister_tensor);
  Use<std::type_identity_t<uint32_t(::air::dag::TENSOR_ID)> VERSION_TRACKER::*>(&VERSION_TRACKER::Bump_version);
  Use<std::type_identity_t<uint32_t(::air::dag::TENSOR_ID) const> VERSION_TRACKER::*>(&VERSION_TRACKER::Get_version);
  Use<std::type_identity_t<void(::air::dag::TENSOR_ID, uint32_t, std::string_view) const> VERSION_TRACKER::*>(
      &VERSION_TRACKER::Check_version);
  static_cast<void>(Any<VERSION_TRACKER&>().Check_version(Any<::air::dag::TENSOR_ID>(), Any<uint32_t>()));
}

struct USE_TRACKED_TENSOR : TRACKED_TENSOR {
  static void All();
};
void USE_TRACKED_TENSOR::All() {
  static_cast<void>(TRACKED_TENSOR());
  static_cast<void>(TRACKED_TENSOR(Any<::air::dag::TRACKED_TENSOR&&>()));
  static_cast<void>(Any<TRACKED_TENSOR&>().operator=(Any<::air::dag::TRACKED_TENSOR&&>()));
  Use<std::type_identity_t<::air::dag::TENSOR_ID() const> TRACKED_TENSOR::*>(&TRACKED_TENSOR::Id);
}

void Use_namespace() {
  [[maybe_unused]] constexpr auto alignment = ALIGNMENT;
  for (const auto value : {SHARD_SET::ALL, SHARD_SET::UNLIKE, SHARD_SET::FIRST}) Use<SHARD_SET>(value);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&, ::air::dag::SHARD_SET)>*>(&Shard);
  static_cast<void>(Shard(Any<const FUNC_SCOPE&>()));
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Build_dag);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Assign_streams);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Write_in_place);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&, int64_t)>*>(&Plan_memory);
  static_cast<void>(Plan_memory(Any<const FUNC_SCOPE&>()));
  Use<std::type_identity_t<void(const FUNC_SCOPE&)>*>(&Check_versions);
  Use<std::type_identity_t<std::vector<std::string>(NODE_PTR)>*>(&Roles);
  Use<std::type_identity_t<NODES(const FUNC_SCOPE&, OPCODE, int64_t)>*>(&Nodes_of_shard);
  Use<std::type_identity_t<NODES(const FUNC_SCOPE&, int64_t)>*>(&Weights_of_shard);
  Use<std::type_identity_t<int64_t(const FUNC_SCOPE&, int64_t)>*>(&State_bytes);
  static_cast<void>(State_bytes(Any<const FUNC_SCOPE&>()));
  Use<std::type_identity_t<int64_t(const FUNC_SCOPE&, int64_t)>*>(&Weight_bytes);
  static_cast<void>(Weight_bytes(Any<const FUNC_SCOPE&>()));
  Use<std::type_identity_t<int64_t(const FUNC_SCOPE&, std::span<const int64_t>, int)>*>(&Workspace_bytes);
  Use<std::type_identity_t<int64_t(const FUNC_SCOPE&, std::span<const int64_t>)>*>(&Live_bytes);
  [[maybe_unused]] constexpr auto graph_format_version = GRAPH_FORMAT_VERSION;
  static_assert(std::is_same_v<DEVICES, std::vector<int64_t>>);
  Use<std::type_identity_t<::air::dag::GRAPH(const FUNC_SCOPE&, int, const std::optional<std::vector<int64_t>>&)>*>(
      &Unroll);
  static_cast<void>(Unroll(Any<const FUNC_SCOPE&>(), Any<int>()));
  Use<std::type_identity_t<void(const ::air::dag::GRAPH&)>*>(&Validate);
  Use<std::type_identity_t<std::vector<size_t>(const ::air::dag::GRAPH&)>*>(&Critical_path);
  Use<std::type_identity_t<int64_t(const ::air::dag::GRAPH_NODE&, int64_t)>*>(&Bytes_sent);
  Use<std::type_identity_t<std::string(const ::air::dag::GRAPH&)>*>(&Graph_json);
  Use<std::type_identity_t<std::string(const ::air::dag::GRAPH&, bool)>*>(&Graph_dot);
  static_cast<void>(Graph_dot(Any<const ::air::dag::GRAPH&>()));
  Use<std::type_identity_t<::air::dag::GRAPH(std::string_view)>*>(&Parse_graph_json);
}

}  // namespace air::dag

namespace air::tag {

struct USE_MODULE : MODULE {
  static void All();
};
void USE_MODULE::All() {
  static_assert(std::is_same_v<decltype(MODULE::path), std::string>);
  static_assert(std::is_same_v<decltype(MODULE::depth), size_t>);
  static_assert(std::is_same_v<decltype(MODULE::parent), size_t>);
  static_assert(std::is_same_v<decltype(MODULE::operations), std::vector<SOURCE_ID>>);
  static_cast<void>(MODULE{Any<decltype(MODULE::path)>(), Any<decltype(MODULE::depth)>(),
                           Any<decltype(MODULE::parent)>(), Any<decltype(MODULE::operations)>()});
  static_cast<void>(MODULE{.path = Any<decltype(MODULE::path)>(),
                           .depth = Any<decltype(MODULE::depth)>(),
                           .parent = Any<decltype(MODULE::parent)>(),
                           .operations = Any<decltype(MODULE::operations)>()});
}

struct USE_MODULE_TREE : MODULE_TREE {
  static void All();
};
void USE_MODULE_TREE::All() {
  [[maybe_unused]] constexpr auto max_depth = MODULE_TREE::MAX_DEPTH;
  static_cast<void>(MODULE_TREE(Any<const SOURCE_TAB&>()));
  Use<std::type_identity_t<const std::vector<MODULE>&() const> MODULE_TREE::*>(&MODULE_TREE::Modules);
  Use<std::type_identity_t<size_t(std::string_view) const> MODULE_TREE::*>(&MODULE_TREE::Position);
}

struct USE_TENSOR : TENSOR {
  static void All();
};
void USE_TENSOR::All() {
  static_assert(std::is_same_v<decltype(TENSOR::name), std::string>);
  static_assert(std::is_same_v<decltype(TENSOR::role), ::air::tag::ROLE>);
  static_assert(std::is_same_v<decltype(TENSOR::producer), SOURCE_ID>);
  static_assert(std::is_same_v<decltype(TENSOR::consumers), std::vector<SOURCE_ID>>);
  static_assert(std::is_same_v<decltype(TENSOR::is_output), bool>);
  static_assert(std::is_same_v<decltype(TENSOR::is_constant), bool>);
  static_cast<void>(TENSOR{Any<decltype(TENSOR::name)>(), Any<decltype(TENSOR::role)>(),
                           Any<decltype(TENSOR::producer)>(), Any<decltype(TENSOR::consumers)>(),
                           Any<decltype(TENSOR::is_output)>(), Any<decltype(TENSOR::is_constant)>()});
  static_cast<void>(TENSOR{.name = Any<decltype(TENSOR::name)>(),
                           .role = Any<decltype(TENSOR::role)>(),
                           .producer = Any<decltype(TENSOR::producer)>(),
                           .consumers = Any<decltype(TENSOR::consumers)>(),
                           .is_output = Any<decltype(TENSOR::is_output)>(),
                           .is_constant = Any<decltype(TENSOR::is_constant)>()});
}

struct USE_SUBGRAPH : SUBGRAPH {
  static void All();
};
void USE_SUBGRAPH::All() {
  static_assert(std::is_same_v<decltype(SUBGRAPH::operations), std::vector<SOURCE_ID>>);
  static_assert(std::is_same_v<decltype(SUBGRAPH::inputs), ::air::tag::TENSOR_IDS>);
  static_assert(std::is_same_v<decltype(SUBGRAPH::outputs), ::air::tag::TENSOR_IDS>);
  static_assert(std::is_same_v<decltype(SUBGRAPH::internals), ::air::tag::TENSOR_IDS>);
  static_cast<void>(SUBGRAPH{Any<decltype(SUBGRAPH::operations)>(), Any<decltype(SUBGRAPH::inputs)>(),
                             Any<decltype(SUBGRAPH::outputs)>(), Any<decltype(SUBGRAPH::internals)>()});
  static_cast<void>(SUBGRAPH{.operations = Any<decltype(SUBGRAPH::operations)>(),
                             .inputs = Any<decltype(SUBGRAPH::inputs)>(),
                             .outputs = Any<decltype(SUBGRAPH::outputs)>(),
                             .internals = Any<decltype(SUBGRAPH::internals)>()});
}

struct USE_LINEAGE_STEP : LINEAGE::STEP {
  static void All();
};
void USE_LINEAGE_STEP::All() {
  static_assert(std::is_same_v<decltype(LINEAGE::STEP::tensor), ::air::tag::TENSOR_ID>);
  static_assert(std::is_same_v<decltype(LINEAGE::STEP::distance), size_t>);
  static_cast<void>(LINEAGE::STEP{Any<decltype(LINEAGE::STEP::tensor)>(), Any<decltype(LINEAGE::STEP::distance)>()});
  static_cast<void>(LINEAGE::STEP{.tensor = Any<decltype(LINEAGE::STEP::tensor)>(),
                                  .distance = Any<decltype(LINEAGE::STEP::distance)>()});
}

struct USE_LINEAGE : LINEAGE {
  static void All();
};
void USE_LINEAGE::All() {
  static_assert(std::is_same_v<decltype(LINEAGE::tensors), std::vector<STEP>>);
  static_assert(std::is_same_v<decltype(LINEAGE::operations), std::vector<SOURCE_ID>>);
  static_assert(std::is_same_v<decltype(LINEAGE::modules), std::vector<std::string>>);
  static_cast<void>(LINEAGE{Any<decltype(LINEAGE::tensors)>(), Any<decltype(LINEAGE::operations)>(),
                            Any<decltype(LINEAGE::modules)>()});
  static_cast<void>(LINEAGE{.tensors = Any<decltype(LINEAGE::tensors)>(),
                            .operations = Any<decltype(LINEAGE::operations)>(),
                            .modules = Any<decltype(LINEAGE::modules)>()});
}

struct USE_DEPENDENCY : DEPENDENCY {
  static void All();
};
void USE_DEPENDENCY::All() {
  static_assert(std::is_same_v<decltype(DEPENDENCY::from), std::string>);
  static_assert(std::is_same_v<decltype(DEPENDENCY::to), std::string>);
  static_assert(std::is_same_v<decltype(DEPENDENCY::tensors), ::air::tag::TENSOR_IDS>);
  static_cast<void>(DEPENDENCY{Any<decltype(DEPENDENCY::from)>(), Any<decltype(DEPENDENCY::to)>(),
                               Any<decltype(DEPENDENCY::tensors)>()});
  static_cast<void>(DEPENDENCY{.from = Any<decltype(DEPENDENCY::from)>(),
                               .to = Any<decltype(DEPENDENCY::to)>(),
                               .tensors = Any<decltype(DEPENDENCY::tensors)>()});
}

struct USE_DATA_FLOW : DATA_FLOW {
  static void All();
};
void USE_DATA_FLOW::All() {
  [[maybe_unused]] constexpr auto no_limit = DATA_FLOW::NO_LIMIT;
  static_cast<void>(DATA_FLOW(Any<SOURCE_TAB>(), Any<std::span<const std::string>>()));
  static_cast<void>(DATA_FLOW(Any<GLOB_SCOPE&>()));
  Use<std::type_identity_t<const SOURCE_TAB&() const> DATA_FLOW::*>(&DATA_FLOW::Sources);
  Use<std::type_identity_t<const std::vector<TENSOR>&() const> DATA_FLOW::*>(&DATA_FLOW::Tensors);
  Use<std::type_identity_t<const ::air::tag::TENSOR&(::air::tag::TENSOR_ID) const> DATA_FLOW::*>(
      &DATA_FLOW::operator[]);
  Use<std::type_identity_t<::air::tag::TENSOR_ID(const std::string&) const> DATA_FLOW::*>(&DATA_FLOW::Find);
  Use<std::type_identity_t<::air::tag::TENSOR_ID(const std::string&) const> DATA_FLOW::*>(&DATA_FLOW::Get);
  Use<std::type_identity_t<const ::air::tag::TENSOR_IDS&(SOURCE_ID) const> DATA_FLOW::*>(&DATA_FLOW::Inputs);
  Use<std::type_identity_t<const ::air::tag::TENSOR_IDS&(SOURCE_ID) const> DATA_FLOW::*>(&DATA_FLOW::Outputs);
  Use<std::type_identity_t<std::vector<std::string>(::air::tag::TENSOR_ID) const> DATA_FLOW::*>(&DATA_FLOW::Tags);
  Use<std::type_identity_t<::air::tag::SUBGRAPH(std::vector<SOURCE_ID>) const> DATA_FLOW::*>(&DATA_FLOW::Subgraph);
  Use<std::type_identity_t<::air::tag::LINEAGE(const ::air::tag::TENSOR_IDS&, ::air::tag::DIRECTION, size_t) const>
          DATA_FLOW::*>(&DATA_FLOW::Lineage);
  static_cast<void>(Any<DATA_FLOW&>().Lineage(Any<const ::air::tag::TENSOR_IDS&>(), Any<::air::tag::DIRECTION>()));
  Use<std::type_identity_t<std::vector<DEPENDENCY>(size_t) const> DATA_FLOW::*>(&DATA_FLOW::Dependencies);
  static_cast<void>(Any<DATA_FLOW&>().Dependencies());
}

void Use_namespace() {
  Use<std::type_identity_t<bool(std::string_view, std::string_view)>*>(&Is_within);
  Use<std::type_identity_t<std::string(std::string_view, size_t)>*>(&Ancestor);
  Use<std::type_identity_t<std::vector<std::string>(const SOURCE_OP&)>*>(&Own_modules);
  Use<std::type_identity_t<std::vector<SOURCE_ID>(const SOURCE_TAB&, std::span<const std::string>)>*>(&Select);
  for (const auto value : {ROLE::MODEL_INPUT, ROLE::MODEL_OUTPUT, ROLE::PARAMETER, ROLE::INTERMEDIATE})
    Use<ROLE>(value);
  Use<std::type_identity_t<std::string_view(::air::tag::ROLE)>*>(&Name_of);
  static_assert(std::is_same_v<TENSOR_ID, ID<::air::tag::TENSOR>>);
  static_assert(std::is_same_v<TENSOR_IDS, std::vector<TENSOR_ID>>);
  for (const auto value : {DIRECTION::UPSTREAM, DIRECTION::DOWNSTREAM}) Use<DIRECTION>(value);
  Use<std::type_identity_t<ID_MAP<SOURCE_ID, std::string>(const SOURCE_TAB&)>*>(&Labels);
}

}  // namespace air::tag

namespace air::onnx {

struct USE_TAG_OPTIONS : TAG_OPTIONS {
  static void All();
};
void USE_TAG_OPTIONS::All() {
  static_assert(std::is_same_v<decltype(TAG_OPTIONS::sidecar), std::string>);
  static_assert(std::is_same_v<decltype(TAG_OPTIONS::warn), std::function<void(const std::string&)>>);
  static_cast<void>(TAG_OPTIONS{Any<decltype(TAG_OPTIONS::sidecar)>(), Any<decltype(TAG_OPTIONS::warn)>()});
  static_cast<void>(
      TAG_OPTIONS{.sidecar = Any<decltype(TAG_OPTIONS::sidecar)>(), .warn = Any<decltype(TAG_OPTIONS::warn)>()});
}

struct USE_IMPORT_OPTIONS : IMPORT_OPTIONS {
  static void All();
};
void USE_IMPORT_OPTIONS::All() {
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::constants), std::map<std::string, HOST_TENSOR>>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::offered), std::map<std::string, HOST_TENSOR>>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::tags), ::air::onnx::TAG_OPTIONS>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::modules), std::vector<std::string>>);
  static_assert(std::is_same_v<decltype(IMPORT_OPTIONS::seed), uint64_t>);
  static_cast<void>(IMPORT_OPTIONS{{},
                                   Any<decltype(IMPORT_OPTIONS::constants)>(),
                                   Any<decltype(IMPORT_OPTIONS::offered)>(),
                                   Any<decltype(IMPORT_OPTIONS::tags)>(),
                                   Any<decltype(IMPORT_OPTIONS::modules)>(),
                                   Any<decltype(IMPORT_OPTIONS::seed)>()});
}

struct USE_OPERATOR_FAMILY : OPERATOR_FAMILY {
  static void All();
};
void USE_OPERATOR_FAMILY::All() {
  static_assert(std::is_same_v<decltype(OPERATOR_FAMILY::title), std::string_view>);
  static_assert(std::is_same_v<decltype(OPERATOR_FAMILY::names), std::vector<std::string_view>>);
  static_cast<void>(OPERATOR_FAMILY{Any<decltype(OPERATOR_FAMILY::title)>(), Any<decltype(OPERATOR_FAMILY::names)>()});
  static_cast<void>(OPERATOR_FAMILY{.title = Any<decltype(OPERATOR_FAMILY::title)>(),
                                    .names = Any<decltype(OPERATOR_FAMILY::names)>()});
}

void Use_namespace() {
  Use<std::type_identity_t<PROGRAM(const std::string&, const ::air::onnx::IMPORT_OPTIONS&)>*>(&Import);
  static_cast<void>(Import(Any<const std::string&>()));
  Use<std::type_identity_t<tag::DATA_FLOW(const std::string&, const ::air::onnx::TAG_OPTIONS&)>*>(&Read_flow);
  static_cast<void>(Read_flow(Any<const std::string&>()));
  Use<std::type_identity_t<void(const std::string&, const ::air::onnx::IMPORT_OPTIONS&, const std::string&,
                                uint64_t)>*>(&Extract);
  static_cast<void>(
      Extract(Any<const std::string&>(), Any<const ::air::onnx::IMPORT_OPTIONS&>(), Any<const std::string&>()));
  Use<std::type_identity_t<HOST_TENSOR(const BLOB&, const std::string&)>*>(&Parse_tensor_file);
  Use<std::type_identity_t<std::vector<OPERATOR_FAMILY>()>*>(&Supported_operators);
}

}  // namespace air::onnx

namespace air::opt {

struct USE_ATTR_DECLARATION : ATTR_DECLARATION {
  static void All();
};
void USE_ATTR_DECLARATION::All() {
  static_assert(std::is_same_v<decltype(ATTR_DECLARATION::tensor), std::string>);
  static_assert(std::is_same_v<decltype(ATTR_DECLARATION::key), std::string>);
  static_assert(std::is_same_v<decltype(ATTR_DECLARATION::value), std::string>);
  static_cast<void>(ATTR_DECLARATION{Any<decltype(ATTR_DECLARATION::tensor)>(), Any<decltype(ATTR_DECLARATION::key)>(),
                                     Any<decltype(ATTR_DECLARATION::value)>()});
  static_cast<void>(ATTR_DECLARATION{.tensor = Any<decltype(ATTR_DECLARATION::tensor)>(),
                                     .key = Any<decltype(ATTR_DECLARATION::key)>(),
                                     .value = Any<decltype(ATTR_DECLARATION::value)>()});
}

void Use_namespace() {
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Infer_attrs);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&, std::span<const ATTR_DECLARATION>, bool)>*>(&Declare_attrs);
  static_cast<void>(Declare_attrs(Any<const FUNC_SCOPE&>(), Any<std::span<const ATTR_DECLARATION>>()));
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Fold_constants);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Match_gelu);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Match_layer_norm);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Match_softmax);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Match_attention);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Keep_for_backward);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Decompose);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Choose_layouts);
  Use<std::type_identity_t<FUNC_SCOPE(const FUNC_SCOPE&)>*>(&Fuse);
}

}  // namespace air::opt

namespace air::sharding {

void Use_namespace() {
  [[maybe_unused]] constexpr auto layer_key = LAYER_KEY;
  [[maybe_unused]] constexpr auto role_key = ROLE_KEY;
  [[maybe_unused]] constexpr auto unit_key = UNIT_KEY;
  [[maybe_unused]] constexpr auto table = TABLE;
  [[maybe_unused]] constexpr auto head = HEAD;
  [[maybe_unused]] constexpr auto depth = DEPTH;
  [[maybe_unused]] constexpr auto expert_input = EXPERT_INPUT;
  [[maybe_unused]] constexpr auto expert_depth = EXPERT_DEPTH;
  [[maybe_unused]] constexpr auto expert_sum = EXPERT_SUM;
}

}  // namespace air::sharding

namespace air::codegen {

struct USE_LOWER_OPTIONS : LOWER_OPTIONS {
  static void All();
};
void USE_LOWER_OPTIONS::All() {
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::target), std::string>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::level), LEVEL>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::is_naive), bool>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::mesh), MESH>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::shards), dag::SHARD_SET>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::fusion), FUSION_SCOPE>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::is_profiled), bool>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::is_checked), bool>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::embeds_weights), bool>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::max_ram), std::optional<int64_t>>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::checks_versions), bool>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::validates), bool>);
  static_assert(std::is_same_v<decltype(LOWER_OPTIONS::after_pass), std::function<void(std::string_view, double)>>);
  static_cast<void>(
      LOWER_OPTIONS{Any<decltype(LOWER_OPTIONS::target)>(), Any<decltype(LOWER_OPTIONS::level)>(),
                    Any<decltype(LOWER_OPTIONS::is_naive)>(), Any<decltype(LOWER_OPTIONS::mesh)>(),
                    Any<decltype(LOWER_OPTIONS::shards)>(), Any<decltype(LOWER_OPTIONS::fusion)>(),
                    Any<decltype(LOWER_OPTIONS::is_profiled)>(), Any<decltype(LOWER_OPTIONS::is_checked)>(),
                    Any<decltype(LOWER_OPTIONS::embeds_weights)>(), Any<decltype(LOWER_OPTIONS::max_ram)>(),
                    Any<decltype(LOWER_OPTIONS::checks_versions)>(), Any<decltype(LOWER_OPTIONS::validates)>(),
                    Any<decltype(LOWER_OPTIONS::after_pass)>()});
  static_cast<void>(LOWER_OPTIONS{.target = Any<decltype(LOWER_OPTIONS::target)>(),
                                  .level = Any<decltype(LOWER_OPTIONS::level)>(),
                                  .is_naive = Any<decltype(LOWER_OPTIONS::is_naive)>(),
                                  .mesh = Any<decltype(LOWER_OPTIONS::mesh)>(),
                                  .shards = Any<decltype(LOWER_OPTIONS::shards)>(),
                                  .fusion = Any<decltype(LOWER_OPTIONS::fusion)>(),
                                  .is_profiled = Any<decltype(LOWER_OPTIONS::is_profiled)>(),
                                  .is_checked = Any<decltype(LOWER_OPTIONS::is_checked)>(),
                                  .embeds_weights = Any<decltype(LOWER_OPTIONS::embeds_weights)>(),
                                  .max_ram = Any<decltype(LOWER_OPTIONS::max_ram)>(),
                                  .checks_versions = Any<decltype(LOWER_OPTIONS::checks_versions)>(),
                                  .validates = Any<decltype(LOWER_OPTIONS::validates)>(),
                                  .after_pass = Any<decltype(LOWER_OPTIONS::after_pass)>()});
}

struct USE_TARGET : TARGET {
  static void All();
};
void USE_TARGET::All() {
  static_assert(std::is_same_v<decltype(TARGET::name), std::string_view>);
  static_assert(std::is_same_v<decltype(TARGET::is_cuda), bool>);
  static_assert(std::is_same_v<decltype(TARGET::lanes), int>);
  static_assert(std::is_same_v<decltype(TARGET::registers), int>);
  static_assert(std::is_same_v<decltype(TARGET::cache_bytes), int64_t>);
  static_assert(std::is_same_v<decltype(TARGET::c_flags), std::string_view>);
  static_assert(std::is_same_v<decltype(TARGET::feature_macro), std::string_view>);
  static_assert(std::is_same_v<decltype(TARGET::uses_blas), bool>);
  static_assert(std::is_same_v<decltype(TARGET::has_mixed_dot), bool>);
  static_cast<void>(TARGET{Any<decltype(TARGET::name)>(), Any<decltype(TARGET::is_cuda)>(),
                           Any<decltype(TARGET::lanes)>(), Any<decltype(TARGET::registers)>(),
                           Any<decltype(TARGET::cache_bytes)>(), Any<decltype(TARGET::c_flags)>(),
                           Any<decltype(TARGET::feature_macro)>(), Any<decltype(TARGET::uses_blas)>(),
                           Any<decltype(TARGET::has_mixed_dot)>()});
  static_cast<void>(TARGET{.name = Any<decltype(TARGET::name)>(),
                           .is_cuda = Any<decltype(TARGET::is_cuda)>(),
                           .lanes = Any<decltype(TARGET::lanes)>(),
                           .registers = Any<decltype(TARGET::registers)>(),
                           .cache_bytes = Any<decltype(TARGET::cache_bytes)>(),
                           .c_flags = Any<decltype(TARGET::c_flags)>(),
                           .feature_macro = Any<decltype(TARGET::feature_macro)>(),
                           .uses_blas = Any<decltype(TARGET::uses_blas)>(),
                           .has_mixed_dot = Any<decltype(TARGET::has_mixed_dot)>()});
}

void Use_namespace() {
  Use<std::type_identity_t<void(GLOB_SCOPE&, const std::string&, const std::string&)>*>(&Emit);
  Use<std::type_identity_t<void(GLOB_SCOPE&, const ::air::codegen::LOWER_OPTIONS&)>*>(&Lower);
  static_cast<void>(Lower(Any<GLOB_SCOPE&>()));
  Use<std::type_identity_t<bool(GLOB_SCOPE&)>*>(&Is_optimised);
  Use<std::type_identity_t<void(GLOB_SCOPE&, std::string_view, const ::air::codegen::LOWER_OPTIONS&)>*>(&Run_pass);
  static_cast<void>(Run_pass(Any<GLOB_SCOPE&>(), Any<std::string_view>()));
  Use<std::type_identity_t<std::vector<std::string_view>()>*>(&Pass_names);
  Use<std::type_identity_t<const ::air::codegen::TARGET&(std::string_view)>*>(&Find_target);
  Use<std::type_identity_t<std::vector<std::string_view>()>*>(&Cpu_names);
  Use<std::type_identity_t<bool(const ::air::codegen::TARGET&)>*>(&Runs_here);
}

}  // namespace air::codegen
