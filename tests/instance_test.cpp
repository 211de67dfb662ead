// Instance strings, and that every static field affects the string, the cache key and the kernel.
#include <boost/algorithm/string/erase.hpp>
#include <boost/mp11/algorithm.hpp>
#include <set>

#include "runtime/ops/operators.hpp"
#include "tests/support.hpp"

namespace kiln::test {
namespace {

struct Variation {
  std::string target;
  std::string base;
  std::vector<std::string> changes;
};

const std::vector<Variation>& get_variations() {
  static const std::vector<Variation> kVariations = {
      {"gfx942",
       "gemm m=256 n=64 k=256 loop=staged tile=32x32x64 waves=2x2x1 pipeline=basic stages=1 split_k=1 band=2 xcds=8 "
       "occupancy=1",
       {"n=128",          "k=512",         "grouping=masked", "a=fp16",     "b=int8",          "out=fp32",
        "a_order=col",    "b_order=col",   "a_align=4",       "b_align=4",  "out_align=4",     "a_scale=row",
        "b_scale=row",    "preshuffle=b",  "bias=fp32",       "residual=1", "activation=relu", "wide=1",
        "loop=streaming", "tile=64x32x64", "waves=1x2x1",     "split_k=2",  "band=1",          "xcds=1"}},
      {"gfx942",
       "gemm m=16 n=32 k=256 a=fp4 b_scale=1x128 loop=staged tile=16x32x64 waves=1x2x1 pipeline=basic stages=1 "
       "split_k=1",
       {"a_nibbles=high", "b_nibbles=high"}},
      {"gfx942",
       "gemm m=16 n=32 k=256 b=int4 b_scale=1x128 loop=staged tile=16x32x64 waves=1x2x1 pipeline=basic stages=1 "
       "split_k=1",
       {"zero_points=1"}},
      {"gfx942",
       "gemm m=256 n=64 k=256 tile=64x64x32 waves=2x2x1 pipeline=register_b scheduler=interwave lds_buffers=2 "
       "wave_groups=1 stages=1 split_k=1 occupancy=1",
       {"pipeline=interleaved", "pipeline=double_buffer", "pipeline=direct_to_lds", "scheduler=intrawave",
        "scheduler=compiler", "lds_buffers=1", "wave_groups=2", "stages=2"}},
      {"gfx942", "gemm m=16 n=4096 k=4096", {"batch_invariant=1"}},
      {"gfx942",
       "gemm m=256 n=256 k=256 loop=staged tile=128x128x32 waves=2x2x1 pipeline=memory stages=2 split_k=1 occupancy=1",
       {"occupancy=4"}},
      {"gfx942",
       "conv n=1 c=16 k=16 size=9x9 filter=3x3 loop=staged tile=16x16x32 waves=1x1x1 pipeline=basic stages=1 split_k=1",
       {"c=32", "k=32", "groups=2", "filter=3x1", "stride=2", "pad=1", "dilation=2", "type=bf16", "w_type=int8",
        "out=fp32", "layout=nchw", "w_layout=nchw", "out_layout=nchw"}},
      {"gfx942", "conv n=1 c=16 k=16 size=9x9 filter=1x1 loop=staged tile=16x16x32 waves=1x1x1", {"pad_end=1"}},
      {"gfx942",
       "conv n=1 c=16 k=16 groups=16 size=9x9 filter=3x3 loop=depthwise tile=16x16x1 patch=2x1",
       {"patch=4x1"}},
      {"h100",
       "gemm m=256 n=256 k=256 loop=specialised tile=64x64x64 waves=4x1x1 cluster=1x1x1 split_k=1 start=early "
       "stream_k=off",
       {"cluster=2x1x1", "start=late", "stream_k=on"}},
      {"h100", "conv n=1 c=64 k=64 size=9x9 filter=3x3 loop=specialised tile=64x64x64 waves=4x1x1 taps=1", {"taps=3"}},
  };
  return kVariations;
}

// The source without its first line, which repeats the instance string.
std::string get_source_body(const Instance& instance) {
  const std::string source = instance.source();
  return source.substr(source.find('\n'));
}

// The kernel name contains some fields, and so would by itself make code objects differ.
std::string get_code_without_name(const CodeObject& binary, const Instance& instance) {
  return boost::erase_all_copy(*binary.code, instance.kernel_name());
}

}  // namespace

TEST_CASE("the variations cover every static field") {
  std::set<std::string> varied_keys;
  for (const Variation& variation : get_variations()) {
    for (const std::string& change : variation.changes) varied_keys.insert(change.substr(0, change.find('=')));
  }
  const auto check_fields = [&](const auto& fields) {
    for (const auto& field : fields) {
      INFO(field.key);
      CHECK((field.is_dynamic({}) || field.kind == FieldKind::search || varied_keys.contains(std::string(field.key))));
    }
  };
  check_fields(list_config_fields());
  boost::mp11::mp_for_each<Problem>([&]<class P>(const P& /*problem*/) { check_fields(Operator<P>::kFields); });
}

TEST_CASE("each field changes the string, the key and the kernel", "[compile]") {
  const Variation& variation = get_variations().at(GENERATE(0, 1, 2, 3, 4, 5, 6, 7, 8, 9));
  const Compiler compiler(Target::parse(variation.target));
  if (compiler.target().arch == Arch::gfx942) require_hiprtc();
  std::vector<Solution> solutions;
  for (std::size_t i = 0; i <= variation.changes.size(); ++i) {
    const Request request = parse_request(variation.base + ' ' + (i == 0 ? "" : variation.changes[i - 1]));
    solutions.push_back(compiler.find_solution(request.problem, request.config));
  }
  const std::vector<CodeObject> binaries = compiler.build(solutions);
  for (std::size_t i = 1; i < solutions.size(); ++i) {
    INFO(variation.base << " with " << variation.changes[i - 1]);
    CHECK(solutions[i].instance.string() != solutions[0].instance.string());
    CHECK(binaries[i].key != binaries[0].key);
    CHECK((get_source_body(solutions[i].instance) != get_source_body(solutions[0].instance)));
    CHECK((get_code_without_name(binaries[i], solutions[i].instance) !=
           get_code_without_name(binaries[0], solutions[0].instance)));
  }
}

TEST_CASE("an instance string with its dynamic dimensions gives the same instance") {
  const auto* target = GENERATE("mi300x", "gfx950", "gfx1201", "h100", "sm_90:portable");
  const auto [problem_string, sizes] = GENERATE(
      std::pair("gemm n=2112 k=7168 a=fp8 a_scale=1x128 b_scale=128x128 preshuffle=b,b_scale", "m=16"),
      std::pair("gemm n=99 k=77 a_order=col bias=bf16 activation=gelu", "m=3001"),
      std::pair("gemm grouping=list b=int4 b_scale=1x32:fp16 zero_points=1", "m=9 n=64 k=256 batch=3"),
      std::pair("conv c=64 k=64 groups=16 filter=3x3 pad=same stride=2", "n=4 size=28x28"),
      std::pair("conv c=64 k=96 filter=3 layout=nchw type=bf16", "n=4 size=8x8x8"),
      std::pair("quantize k=256 out=fp8 a_scale=1x128", "m=5"), std::pair("pack k=256 a=int8 preshuffle=b", "m=5"));
  const Instance first = Compiler(Target::parse(target))
                             .find_solution(parse_problem(fmt::format("{} {}", problem_string, sizes)))
                             .instance;
  INFO(first.string());
  const Request reparsed = parse_request(first.string() + ' ' + sizes);
  const Instance second = Compiler(reparsed.target.value()).find_solution(reparsed.problem, reparsed.config).instance;
  CHECK(first.string().starts_with("v1 "));
  CHECK(second.string() == first.string());
  CHECK(second.traits() == first.traits());
}

TEST_CASE("dynamic dimensions do not affect the source") {
  const Compiler compiler(Target::parse("mi300x"));
  const auto get_source = [&](const std::string& problem_string) {
    return compiler
        .find_solution(parse_problem(problem_string),
                       parse_config("loop=staged tile=64x64x64 waves=2x2x1 pipeline=basic stages=1 split_k=1"))
        .instance.source();
  };
  CHECK((get_source("gemm m=100 n=64 k=64") == get_source("gemm m=7777 n=64 k=64 batch=5")));
  CHECK(
      (get_source("conv n=1 c=64 k=64 size=9x9 filter=3x3") == get_source("conv n=7 c=64 k=64 size=31x50 filter=3x3")));
}

}  // namespace kiln::test
