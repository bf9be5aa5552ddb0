#include <map>
#include <random>

#include "air/ir/builder.h"
#include "test/support/failure.h"

namespace air {
namespace {

using ENTRIES = std::map<std::string, std::string>;

struct OWNERS {
  GLOB_SCOPE glob;
  FUNC_SCOPE func{glob};
  TYPE_PTR type = glob.Tensor_type(DTYPE::F32, {});
  NODE_PTR node = func.New_node(OPCODE::ALLOC, type, {}, {});
};

template <typename OWNER>
void Expect_interface(OWNER owner, const ATTR_TAB& own, const ATTR_TAB& other) {
  EXPECT_TRUE(owner->Begin_attr() == owner->End_attr());
  owner->Set_attr("key", "value");
  const char* text = owner->Attr("key");
  EXPECT_STREQ(text, "value");
  ATTR_ITER it;
  std::string seen;
  for (it = owner->Begin_attr(); it != owner->End_attr(); ++it)
    seen += std::string((*it)->Key()->Char_str()) + "=" + (*it)->Val()->Char_str();
  EXPECT_EQ(seen, "key=value");
  owner->template Set_attr<int>("count", -3);
  EXPECT_EQ(owner->template Attr<int>("count"), -3);
  EXPECT_EQ(own.Size(), 2U);
  EXPECT_EQ(other.Size(), 0U);
}

TEST(Attr, ANodeKeepsThemInItsFunction) {
  OWNERS o;
  Expect_interface(o.node, o.func.Attr_tab(), o.glob.Attr_tab());
}

TEST(Attr, ALocalSymbolKeepsThemInItsFunction) {
  OWNERS o;
  Expect_interface(o.func.New_sym("x", o.type), o.func.Attr_tab(), o.glob.Attr_tab());
}

TEST(Attr, ATypeKeepsThemInTheGlobalScope) {
  OWNERS o;
  Expect_interface(o.type, o.glob.Attr_tab(), o.func.Attr_tab());
  EXPECT_STREQ(o.glob.Tensor_type(DTYPE::F32, {})->Attr("key"), "value");
}

TEST(Attr, AGlobalSymbolKeepsThemInTheGlobalScope) {
  OWNERS o;
  Expect_interface(o.glob.New_sym("x", o.type), o.glob.Attr_tab(), o.func.Attr_tab());
}

TEST(Attr, AValueStaysValidWhileTheTablesGrow) {
  const OWNERS o;
  o.node->Set_attr<double>("key", 0.1);
  const auto& value = o.node->Attr<double>("key");
  for (uint64_t i = 0; i < 2000; ++i) o.node->Set_attr("key", i);
  EXPECT_EQ(value, 0.1);
  EXPECT_EQ(o.node->Attr<uint64_t>("key"), 1999U);
}

TEST(Attr, AMissingKeyOrAWrongTypeIsReported) {
  const OWNERS o;
  o.node->Set_attr("n", 1);
  EXPECT_EQ(o.node->Attr("missing"), nullptr);
  EXPECT_FAILS_WITH(o.node->Attr<int>("missing"), "there is no attribute 'missing'");
  EXPECT_FAILS_WITH(o.node->Attr<float>("n"), "attribute 'n' holds i32, not f32");
  EXPECT_FAILS_WITH(o.node->Attr("n"), "holds i32, not text");
}

TEST(Attr, AnOpcodeWithoutThePropertyRefusesThem) {
  OWNERS o;
  const NODE_PTR axis = o.func.New_node(OPCODE::AXIS, o.glob.Index_type(), {}, {});
  EXPECT_FAILS_WITH(axis->Set_attr("key", "value"), "`axis` nodes carry no attributes");
  EXPECT_FALSE(axis->Has_attr("key"));
}

struct POINT {
  int x, y;
};
struct SIZE {
  int width, height;
};

TEST(Attr, AnyPlainValueRemembersItsType) {
  const OWNERS o;
  o.node->Set_attr<POINT>("at", {3, -4});
  o.node->Set_attr("format", MEMORY_FORMAT::CHANNELS_LAST);
  o.node->Set_attr<int16_t>("small", -7);
  EXPECT_EQ(o.node->Attr<POINT>("at").y, -4);
  EXPECT_EQ(o.node->Attr<MEMORY_FORMAT>("format"), MEMORY_FORMAT::CHANNELS_LAST);
  EXPECT_EQ(o.node->Attr<int16_t>("small"), -7);
  EXPECT_FAILS_WITH(o.node->Attr<SIZE>("at"), "attribute 'at' holds");
}

TEST(Attr, AnArrayIsNotItsElement) {
  const OWNERS o;
  o.node->Set_attr_array<float>("steps", std::vector{0.5F, 2.0F});
  o.node->Set_attr_array<float>("none", {});
  EXPECT_THAT(o.node->Attr_array<float>("steps"), testing::ElementsAre(0.5F, 2.0F));
  EXPECT_TRUE(o.node->Attr_array<float>("none").empty());
  EXPECT_FAILS_WITH(o.node->Attr<float>("steps"), "holds f32[], not f32");
}

TEST(Attr, ATypeRefusesTheTensorKeysAndANodeDoesNot) {
  const OWNERS o;
  for (const char* key : {"dtype", "shape", "strides", "device", "requires_grad", "is_contiguous"}) {
    EXPECT_FAILS_WITH(o.type->Set_attr(key, "x"), "only by making a new type");
    EXPECT_FAILS_WITH(o.type->Erase_attr(key), "only by making a new type");
  }
  o.node->Set_attr("device", "mine");
  EXPECT_STREQ(o.node->Attr("device"), "mine");
}

TEST(Attr, AMergeKeepsBothValuesOfAKeyUntilItIsSetAgain) {
  OWNERS o;
  const NODE_PTR other = o.func.New_node(OPCODE::ALLOC, o.type, {}, {});
  o.node->Set_attr("key", "first");
  other->Set_attr("key", "second");
  const auto values = [&] {
    std::string text;
    for (const ATTR_PTR attr : o.node.Attrs().Oldest_first()) text.append(attr.Val().View()).append(" ");
    return text;
  };
  for (int time = 0; time < 2; ++time)
    o.node.Set_attr_id(Merge_attrs(o.glob, o.func.Attr_tab(), o.node.Attr_id(), other.Attrs()));
  EXPECT_EQ(values(), "first second ");
  EXPECT_STREQ(o.node->Attr("key"), "first");
  o.node->Set_attr("key", "only");
  EXPECT_EQ(values(), "only ");
}

TEST(Attr, UpdatingACopyLeavesTheOriginal) {
  OWNERS o;
  o.node->Set_attr("a", "1");
  o.node->Set_attr("b", "2");
  BUILDER build(o.func);
  build.Bind(o.node);
  const NODE_PTR copy = build.Copy(o.node, {}, {});
  EXPECT_STREQ(copy->Attr("b"), "2");
  copy->Set_attr("a", "changed");
  copy->Erase_attr("b");
  EXPECT_STREQ(o.node->Attr("a"), "1");
  EXPECT_STREQ(o.node->Attr("b"), "2");
}

TEST(Attr, RandomEditsOfSharedListsAgreeWithAMap) {
  OWNERS o;
  const NODES nodes = {o.node, o.func.New_node(OPCODE::ALLOC, o.type, {}, {})};
  std::array<ENTRIES, 2> expected;
  std::mt19937 random(1);
  for (int step = 0; step < 1500; ++step) {
    const size_t at = random() % 2;
    const std::string key(random() % 6, 'k');
    const auto action = random() % 8;
    if (action == 0) {
      nodes[at].Set_attr_id(nodes[1 - at].Attr_id());
      expected[at] = expected[1 - at];
    } else if (action < 3) {
      nodes[at].Erase_attr(key);
      expected[at].erase(key);
    } else {
      expected[at][key] = std::string(random() % 3, action == 3 ? '\0' : 'v');
      nodes[at].Set_attr(key, expected[at][key]);
    }
    for (size_t i = 0; i < 2; ++i) {
      ENTRIES seen;
      for (const ATTR_PTR attr : nodes[i].Attrs())
        ASSERT_TRUE(seen.emplace(attr.Key().View(), attr.Val().View()).second);
      ASSERT_EQ(seen, expected[i]) << "step " << step;
      ASSERT_EQ(nodes[i].Has_attr(key), seen.contains(key));
    }
  }
}

}  // namespace
}  // namespace air
