// Tensor metadata, and the problem that describe() derives from a call.
#include <bit>
#include <climits>

#include "runtime/ops/operators.hpp"
#include "tests/support.hpp"

namespace kiln::test {
namespace {

// Tensors that are described but never accessed. Their address ranges are disjoint.
class FakeTensors {
 public:
  Tensor make(Type type, const std::vector<Index>& shape, const std::vector<Index>& strides = {}) {
    return {get_address(), type, shape, strides};
  }

  Tensor make_matrix(const Operand& operand, Index rows, Index k) {
    return operand.order == Order::row ? make(operand.type, {rows, k}) : make(operand.type, {rows, k}, {1, rows});
  }

  Tensor make_scale(Scale scale, Index rows, Index k) {
    const auto get_count = [](Index extent, int group) { return group == 0 ? 1 : (extent + group - 1) / group; };
    return scale.type == Type::none ? Tensor() : make(scale.type, {get_count(rows, scale.rows), get_count(k, scale.k)});
  }

  Tensor make_image(Type type, Layout layout, const std::vector<Index>& shape) {
    return layout == Layout::nhwc ? Tensor::channels_last(get_address(), type, shape) : make(type, shape);
  }

 private:
  void* get_address() { return std::bit_cast<void*>(++count_ << 32); }

  Index count_ = 0;
};

Problem describe_dense_gemm(const GemmProblem& problem, bool has_explicit_groups) {
  FakeTensors tensors;
  GemmCall call = {.a = tensors.make_matrix(problem.a, problem.m, problem.k),
                   .b = tensors.make_matrix(problem.b, problem.n, problem.k),
                   .out = tensors.make(problem.epilogue.out, {problem.m, problem.n}),
                   .a_scale = tensors.make_scale(problem.a.scale, problem.m, problem.k),
                   .b_scale = tensors.make_scale(problem.b.scale, problem.n, problem.k)};
  if (has_explicit_groups) {
    call.a_group = {problem.a.scale.rows, problem.a.scale.k};
    call.b_scale.group = {problem.b.scale.rows, problem.b.scale.k};
  }
  return describe(call);
}

Problem describe_dense_conv(const ConvProblem& problem) {
  const ConvDesc& conv = problem.conv;
  FakeTensors tensors;
  ConvCall call = {.x = tensors.make_image(problem.x.type, conv.layout,
                                           {conv.batch_size, conv.in_channels, conv.size.at[0], conv.size.at[1]}),
                   .w = tensors.make_image(
                       problem.w.type, conv.w_layout,
                       {conv.out_channels, conv.in_channels / conv.groups, conv.filter.at[0], conv.filter.at[1]}),
                   .pad = conv.pad,
                   .groups = conv.groups,
                   .w_scale = tensors.make(problem.w.scale.type, {conv.out_channels})};
  const auto shape = output_shape(call);
  call.out = tensors.make_image(problem.epilogue.out, conv.out_layout, {shape.begin(), shape.begin() + 4});
  return describe(call);
}

void check_is_built(const Compiler& compiler, const std::vector<Solution>& built, const Problem& call) {
  const Instance instance = compiler.find_solution(call).instance;
  INFO(instance.string());
  CHECK(std::ranges::any_of(built,
                            [&](const Solution& solution) { return solution.instance.traits() == instance.traits(); }));
}

}  // namespace

TEST_CASE("the kernels built for a GEMM cover all calls with its dense tensors") {
  RandomGenerator generator(31);
  const Compiler compiler(Target::parse(GENERATE("mi300x", "h100")));
  for (int i = 0; i < RandomGenerator::scale_case_count(40); ++i) {
    const int m = generator.select({1, 1, 2, 16, 64});
    const std::string problem_string = fmt::format(
        "gemm m={} n={} k={} a=e4m3 a_order={} b_order={} a_scale={} b_scale={}", m,
        generator.select({1, 16, 128, 256}), generator.select({1, 32, 128, 256}), generator.select({"row", "col"}),
        generator.select({"row", "col"}), generator.select({"none", "tensor", "row", "1x128", "128x128"}),
        generator.select({"none", "tensor", "row", "1x32", "128x128"}));
    const bool is_range = generator.is_one_in(3);
    INFO(problem_string << (is_range ? ", as the first of a range" : ""));
    const std::vector<Solution> built =
        compiler.find_call_solutions(parse_problem(problem_string), is_range ? m + 2 : -1);
    auto problem = std::get<GemmProblem>(apply_defaults(parse_problem(problem_string)));
    for (; problem.m <= (is_range ? m + 2 : m); ++problem.m) {
      check_is_built(compiler, built, describe_dense_gemm(problem, false));
      check_is_built(compiler, built, describe_dense_gemm(problem, true));
    }
  }
}

TEST_CASE("the kernels built for a convolution cover the call with its dense tensors") {
  RandomGenerator generator(32);
  const Compiler compiler(Target::parse("mi300x"));
  for (int i = 0; i < RandomGenerator::scale_case_count(150); ++i) {
    const int groups = generator.select({1, 1, 4});
    const std::string problem_string = fmt::format(
        "conv n={} groups={} c={} k={} size={} {} layout={} w_layout={} out_layout={} b_scale={}",
        generator.select({1, 2}), groups, groups * generator.select({1, 8}), groups * generator.select({1, 8}),
        generator.select({"1x1", "1x4", "3x1", "4x4"}), generator.select({"filter=1", "filter=3 pad=1"}),
        generator.select({"nchw", "nhwc"}), generator.select({"nchw", "nhwc"}), generator.select({"nchw", "nhwc"}),
        generator.select({"none", "row"}));
    INFO(problem_string);
    const Problem problem = parse_problem(problem_string);
    check_is_built(compiler, compiler.find_call_solutions(problem, -1),
                   describe_dense_conv(std::get<ConvProblem>(apply_defaults(problem))));
  }
}

TEST_CASE("a preshuffled tensor records its layout") {
  FakeTensors tensors;
  const auto make_packed = [&](const Tensor& plain, Packing packing) {
    Tensor packed = packed_like(plain, packing);
    packed.data = plain.data;
    return packed;
  };
  const Tensor scale = make_packed(tensors.make(Type::fp32, {64, 2}), Packing::b_scale);
  const Tensor weights = tensors.make(Type::int8, {64, 256});
  QuantizeCall quantize = {.x = tensors.make(Type::bf16, {64, 256}), .out = weights, .scale = scale};
  CHECK(std::get<QuantizeProblem>(describe(quantize)).preshuffle == Preshuffle{.b_scale = true});
  quantize.role = OperandId::a;
  CHECK_THROWS_WITH(describe(quantize), "scale has the b_scale layout; it must be plain or have the a_scale layout");
  CHECK(std::get<PackProblem>(describe(PackCall{tensors.make(Type::fp32, {64, 2}), scale})).preshuffle ==
        Preshuffle{.b_scale = true});

  const GemmCall gemm = {
      .a = tensors.make(Type::int8, {64, 256}), .b = weights, .out = tensors.make(Type::bf16, {64, 64})};
  const auto check_rejected = [&](Tensor GemmCall::* argument, const Tensor& tensor, const char* message) {
    GemmCall call = gemm;
    call.*argument = tensor;
    CHECK_THROWS_WITH(describe(call), ContainsSubstring(message));
  };
  check_rejected(&GemmCall::a_scale, scale, "a_scale has the b_scale layout");
  check_rejected(&GemmCall::b, make_packed(weights, Packing::a_scale), "b has the a_scale layout");
  check_rejected(&GemmCall::b_scale, make_packed(tensors.make(Type::fp32, {64, 8}), Packing::weights),
                 "has the weights layout");
  check_rejected(&GemmCall::bias, make_packed(tensors.make(Type::fp32, {1, 64}), Packing::weights),
                 "bias is preshuffled");
  check_rejected(&GemmCall::residual, make_packed(gemm.out, Packing::weights), "residual is preshuffled");
}

TEST_CASE("a quantize scale must specify a group that cannot be inferred from its shape") {
  FakeTensors tensors;
  QuantizeCall call = {.x = tensors.make(Type::bf16, {128, 256}),
                       .out = tensors.make(Type::int8, {128, 256}),
                       .scale = tensors.make(Type::fp32, {2, 2}),
                       .group = ScaleGranularity{96, 128}};
  CHECK_THROWS_WITH(describe(call), ContainsSubstring("set scale.group"));
  call.scale.group = call.group;
  CHECK(std::get<QuantizeProblem>(describe(call)).scale.rows == 96);
  const GemmCall gemm = {.a = tensors.make(Type::bf16, {4, 256}),
                         .b = call.out,
                         .out = tensors.make(Type::bf16, {4, 128}),
                         .b_scale = call.scale};
  CHECK(std::get<GemmProblem>(describe(gemm)).b.scale.rows == 96);
}

TEST_CASE("any config value is accepted or rejected, and none crashes the planner") {
  RandomGenerator generator(33);
  const auto generate_count = [&] {
    return generator.select({0, 0, 1, 2, 3, 16, 64, -1, 257, 65536, INT_MAX, INT_MIN});
  };
  int rejected_count = 0;
  const int case_count = RandomGenerator::scale_case_count(1500);
  for (int i = 0; i < case_count; ++i) {
    Config pinned_config = {.loop = static_cast<Loop>(generator.generate_integer(0, 6)),
                            .nearest = generator.is_one_in(20)};
    for (GemmShape* shape : {&pinned_config.tile, &pinned_config.waves, &pinned_config.cluster}) {
      if (generator.is_one_in(3)) *shape = {generate_count(), generate_count(), generate_count()};
    }
    for (int* count :
         {&pinned_config.taps, &pinned_config.lds_buffers, &pinned_config.wave_groups, &pinned_config.stages,
          &pinned_config.split_k, &pinned_config.band, &pinned_config.xcds, &pinned_config.occupancy}) {
      if (generator.is_one_in(8)) *count = generate_count();
    }
    if (generator.is_one_in(6)) pinned_config.patch = {generate_count(), generate_count()};
    const std::string target = generator.select({"h100", "mi300x", "gfx1100"});
    const std::string problem_string =
        generator.select({"gemm m=8 n=64 k=512", "gemm m=8 n=64 k=512 b=int4", "conv n=1 c=16 k=16 size=8x8 filter=3",
                          "conv n=1 c=16 k=16 groups=16 size=8x8 filter=3", "quantize m=4 k=64 out=int8 a_scale=row"});
    INFO(target << ' ' << problem_string << ' ' << to_string(pinned_config));
    try {
      const Solution solution =
          Compiler(Target::parse(target)).find_solution(parse_problem(problem_string), pinned_config);
      CHECK(solution.predicted_us > 0);
    } catch (const ArgumentError&) {
      ++rejected_count;
    }
  }
  CHECK(rejected_count < case_count);
}

}  // namespace kiln::test
