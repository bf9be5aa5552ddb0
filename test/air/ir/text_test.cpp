#include "air/tensor/read.h"

#include <random>

#include "air/tensor/builder.h"
#include "codegen/lower.h"
#include "test/support/failure.h"

namespace air {
namespace {

std::string Reprinted(const std::string& text) { return Print_air(*Parse_air(text, "t.air")); }

void Build_at_random(GLOB_SCOPE& glob, std::mt19937& random) {
  FUNC_SCOPE func(glob);
  TENSOR_BUILDER build(func);
  const auto next = [&] {
    build.Bind(glob.Sources().Origin(glob.Sources().Add({"Op", "op", {fmt::format("/m.{}", random() % 3)}})));
  };
  next();
  const EXPR rows = random() % 2 == 0 ? glob.New_dim({"n", 1}) : glob.Int(3);
  NODE_PTR x = build.Param("x", glob.Tensor_type(DTYPE::F32, EXPRS{rows, glob.Int(4)}));
  const NODE_PTR first = x;
  for (int step = 0; step < 4; ++step) {
    next();
    std::vector<NUMBER> weights(16);
    for (NUMBER& weight : weights) weight.real = static_cast<double>(random() % 99) / 7;
    switch (random() % 6) {
      case 0: x = build.Map({x, first}, [](SCALAR a, SCALAR b) { return Max(a * 0.1, b); }); break;
      case 1: x = build.Matmul(x, build.Constant(HOST_TENSOR::Of(DTYPE::F32, {4, 4}, weights))); break;
      case 2: x = build.Softmax(x, {1}); break;
      case 3: x = build.Layer_norm(x, {1}, 1e-5); break;
      case 4: x = build.Reshape(build.Transpose(x, {1, 0}), x.Shape()); break;
      default: x = build.Pad(build.Mean(x, {1}), {glob.Int(0), glob.Int(1)}, {glob.Int(0), glob.Int(2)});
    }
  }
  build.Result("y", x);
  glob.Set_entry(std::move(func));
}

TEST(Text, Version1sAddQuadsBecomesItsTargetsInstruction) {
  EXPECT_THAT(Reprinted(R"(air 1
func @k {
  %out = capture : i32*
  %in = capture : u8*
  %v = read %out at=(0) : i32<16>
  %s = add_quads %v, %in, %v at=(4) : i32<16>
  write %out, %s at=(0)
}
entry with {airc_target="avx512"} {
  %x = param sym="x" : u8[8]
  $y = local "y" : i32[16]
  %o = output sym=$y : i32[16]
  %l = launch %o, %x kernel=@k kind="Linear" schedule="gemm" scratch=(0) tasks=(1)
  result %l sym=$y
})"),
              testing::HasSubstr("%3 = multiply_add %2, %1, %2 at=(4) mma=\"pdpbusd_u8_i8\" : i32<16>"));
}

TEST(AirText, RandomProgramsReadBackAndLowerAlikeAtEveryLevel) {
  std::mt19937 random(1);
  for (int round = 0; round < 8; ++round) {
    GLOB_SCOPE glob;
    Build_at_random(glob, random);
    for (const LEVEL level : {LEVEL::TENSOR, LEVEL::DAG, LEVEL::LOOP}) {
      const std::string text = Print_air(glob);
      const PROGRAM copy = Parse_air(text, "t.air");
      ASSERT_EQ(Print_air(*copy), text);
      for (GLOB_SCOPE* program : {&glob, copy.get()})
        codegen::Lower(*program, {round % 2 == 0 ? "avx2" : "generic", level});
      ASSERT_EQ(Print_air(*copy), Print_air(glob));
    }
    ASSERT_EQ(Level_of(glob.Entry()), LEVEL::LOOP);
    ASSERT_EQ(Reprinted(Print_air(glob)), Print_air(glob));
  }
}

TEST(AirText, EveryDeclarationAndAwkwardNamesPrintAsWritten) {
  const std::string text = R"(air 2
dim min [1, 9]
dim "a b;\"é"
require min - 2 >= 0 "too \\ short"
source 0 "Input" "x\x0a\x00" tags ["/a;b"] inputs [""] outputs ["o"] bytes [3, 4]
source 1 "Relu" "" removed dead
type f32[min, "a b;\"é"] {layout="nc"}
global "g" : i8* {"1 key"=u64(18446744073709551615), b=bool(1), f=f32(0.1), i=i32(-7)}

entry with {d=f64(-inf)} {
  $0 = local "}" : f32[min, "a b;\"é"] {n=i64(-9223372036854775808)}
  %0 = param sym=$0 : f32[min, "a b;\"é"] {origin=[0]}  ; /a;b
}
)";
  const PROGRAM program = Parse_air(text, "t.air");
  EXPECT_EQ(Print_air(*program), text);
  EXPECT_EQ(program->Dims()[1].name, "a b;\"é");
  EXPECT_EQ(program->Sources()[SOURCE_ID(0)].name, std::string("x\n\0", 3));
  EXPECT_EQ(program->Sym(SYM_ID(1)).Attr<float>("f"), 0.1F);
}

TEST(AirText, LineEndsMarksTabsAndCommentsChangeNothing) {
  EXPECT_EQ(
      Reprinted(
          "\xEF\xBB\xBF; top\r\n\r\nair 1\r\nentry { ; \"\r\n\t%c\t=\tconstant value=[ 1 ,2 ]:i8[2]\r\n\r\n} ; end"),
      Reprinted("air 1\nentry {\n%c = constant value=[1, 2] : i8[2]\n}\n"));
}

TEST(AirText, ExtremeNumbersSurvive) {
  for (const std::string constant :
       {"[inf, -inf, nan, -0, 1e-45, 3.4028235e+38] : f32[6]", "[5e-324, 0.1, nan] : f64[3]",
        "[65504, 5.9604645e-08, -inf] : f16[3]", "[-9223372036854775808, 9223372036854775807] : i64[2]",
        "[18446744073709551615] : u64[]"}) {
    EXPECT_THAT(Reprinted("air 1\nentry {\n%c = constant value=" + constant + "\n}"), testing::HasSubstr(constant));
  }
}

TEST(AirText, TheLeastIntegerSurvivesInAnExpression) {
  const std::string text = Reprinted(
      "air 1\ndim n\nfunc @f {\n%v = index value=(n - 9223372036854775807 - 1) : i64\nyield %v\n}\n"
      "entry {\n%m = map body=@f : i64[]\n}");
  EXPECT_EQ(Reprinted(text), text);
}

TEST(AirText, MalformedInputGivesThePlaceAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "1:1: expected 'air' and a version"},
      {"air 3", "1:5: this is .air version 3"},
      {"air 1\r\n\r\n  dime n", "3:3: expected dim, require"},
      {"air 1\ndim \"n\n", "2:5: the string does not end on its line"},
      {"air 1\ndim \"\\n\"", "2:5: a string may hold only the escapes"},
      {"air 1\ntype f33", "2:6: there is no type `f33`"},
      {"air 1\ntype f32[2 3]", "2:12: expected "},
      {"air 1\nentry {\n %a = frob", "3:7: there is no opcode `frob`"},
      {"air 1\nentry {\n %a = softmax %b", "3:16: %b is not defined above"},
      {"air 1\nentry {\n %a = constant value=[300] : i8[]", "3:23: 300 does not fit i8"},
      {"air 1\nentry {\n", "3:1: expected a name, but the file ends"},
      {"air 1\nentry {\n}\ndim n", "4:1: nothing may follow the entry function"},
  };
  for (const auto& entry : cases) EXPECT_FAILS_WITH(Reprinted(entry.first), "t.air:" + entry.second);
  EXPECT_FAILS_WITH(Reprinted("air 1\ndim n\ndim n"), "dimension n is defined twice");
  EXPECT_FAILS_WITH(Reprinted("air 1\nrequire " + std::string(9999, '(')), "nests more than 200 deep");
}

TEST(AirText, LargeConstantsGoToADataFileBesideIt) {
  const test::INPUT_FOLDER folder;
  GLOB_SCOPE glob;
  FUNC_SCOPE func(glob);
  TENSOR_BUILDER build(func);
  build.Bind(glob.Sources().Origin(glob.Sources().Add({"Constant", "c"})));
  for (const char fill : {'a', 'b'})
    build.Constant({DTYPE::U8, {5000}, BLOB(std::vector(5000, static_cast<std::byte>(fill)))});
  glob.Set_entry(std::move(func));
  const std::string path = folder.Path("m.air");
  Write_air(glob, path);
  Write_air(*Read_air(path), path);  // Over the data file that it has mapped.

  EXPECT_EQ(BLOB::Map_file(folder.Path("m.data")).Text(), std::string(5000, 'a') + std::string(5000, 'b'));
  EXPECT_EQ(Read_air(path)->Entry().Last().Constant().Text(), std::string(5000, 'b'));
  EXPECT_THAT(Print_air(*Read_air(path)), testing::HasSubstr("file(\"m.data\", 5000)"));
  folder.Write("m.data", std::string(9999, 'a'));
  EXPECT_FAILS_WITH(Read_air(path), "'m.data': 5000 bytes at offset 5000 lie past the end");
}

}  // namespace
}  // namespace air
