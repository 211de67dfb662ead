// Compile workers: no compiler failure terminates the caller.
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <future>

#include "runtime/jit/toolchain.hpp"
#include "runtime/util/libraries.hpp"
#include "tests/support.hpp"

namespace kiln::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kProblem = "gemm m=16 n=16 k=64";

CodeObject build_problem(const Compiler& compiler, const std::string& problem_string = kProblem) {
  return compiler.build(compiler.find_solution(parse_problem(problem_string)).instance);
}

// A gfx942 compiler whose clang is the shell script `script`.
Compiler make_script_compiler(const TemporaryDirectory& directory, const std::string& script,
                              std::chrono::milliseconds timeout = 60s) {
  return Compiler(Target::parse("gfx942"), {.cache_dir = directory.path(),
                                            .clang = directory.write("clang", "#!/bin/sh\n" + script),
                                            .compile_timeout = timeout});
}

}  // namespace

TEST_CASE("a compiler that fails, crashes or hangs is an error with the instance and the log", "[compile]") {
  const auto [script, cause] = GENERATE(table<const char*, const char*>(
      {{"echo compile failed; exit 3", "compile failed"},
       {"echo last output; kill -SEGV $$", "last output\nthe compiler crashed: Segmentation fault"},
       {"kill -ABRT $PPID", "crashed with signal 6"},
       {"kill -KILL $PPID", "terminated by signal 9 (Killed)"},
       {"sleep 600", "timed out after 1500 ms"},
       {"for last; do :; done; echo invalid > $last", "not an ELF file"}}));
  const TemporaryDirectory directory;
  const Compiler compiler = make_script_compiler(directory, script, 1500ms);
  CHECK_THROWS_AS(build_problem(compiler), CompileError);
  CHECK_THROWS_WITH(build_problem(compiler),
                    ContainsSubstring(cause) && ContainsSubstring("instance: v1 gfx942 gemm n=16 k=64"));
  CHECK(list_cache({.cache_dir = directory.path()}).empty());
}

TEST_CASE("a compile succeeds after a hipRTC crash", "[compile]") {
  require_hiprtc();
  const Toolchain hiprtc(Target::parse("gfx942"), {});
  const Instance instance = Compiler(Target::parse("gfx942")).find_solution(parse_problem(kProblem)).instance;
  const std::vector<std::string> options = get_codegen_options(instance);
  CHECK_THROWS_WITH(hiprtc.compile("#pragma clang __debug crash\n", options), ContainsSubstring("crashed"));
  CHECK_THROWS_WITH(hiprtc.compile("int broken = ;", options), ContainsSubstring("expected expression"));
  CHECK(hiprtc.compile(instance.source(), options).usage.register_count > 0);
}

TEST_CASE("the sources compile with hipRTC's built-in header", "[compile]") {
  require_hiprtc();
  const auto* problem_string = GENERATE("gemm m=64 n=64 k=256 pipeline=direct_to_lds split_k=2",
                                        "gemm m=4 n=64 k=256 b=int4 batch=2 grouping=list loop=streaming",
                                        "conv n=1 c=16 k=16 groups=4 size=9x9 filter=3 loop=direct",
                                        "conv n=1 c=16 k=16 groups=16 size=9x9 filter=3",
                                        "quantize m=4 k=256 out=fp8 a_scale=1x128", "pack m=4 k=256 preshuffle=b");
  const Request request = parse_request(problem_string);
  const Instance instance = Compiler(Target::parse("gfx942")).find_solution(request.problem, request.config).instance;
  const auto library = find_library(Library::hiprtc);
  worker::CompileRequest compile_request = {worker::Backend::hiprtc, library, instance.source(),
                                            get_codegen_options(instance)};
  compile_request.options.insert(compile_request.options.begin(), {"-nogpuinc", "-nogpulib", "-nostdinc"});
  const CompileResult result = WorkerPool(library.parent_path()).send_request(compile_request, 2min).value();
  INFO(problem_string << '\n' << result.log);
  CHECK_FALSE(result.code.empty());
}

TEST_CASE("a worker inherits no descriptors and no compiler options", "[compile]") {
  const TemporaryDirectory directory;
  const std::ofstream open_file(directory.path() / "held-by-the-caller");
  setenv("HIPRTC_COMPILE_OPTIONS_APPEND", "-ffast-math", 1);
  const Compiler compiler = make_script_compiler(directory, "env; ls -l /proc/$PPID/fd; exit 1");
  CHECK_THROWS_WITH(build_problem(compiler), ContainsSubstring("socket:") && !ContainsSubstring("fast-math") &&
                                                 !ContainsSubstring("held-by-the-caller"));
  unsetenv("HIPRTC_COMPILE_OPTIONS_APPEND");
}

TEST_CASE("a kernel comes from the compiler, then from memory, then from disk", "[compile][threads]") {
  require_hiprtc();
  const TemporaryDirectory directory;
  std::vector<std::string> log;
  const Compiler first_compiler(
      Target::parse("gfx942"),
      {.cache_dir = directory.path(), .log = [&](const std::string& line) { log.push_back(line); }});
  const CodeObject compiled = build_problem(first_compiler);
  CHECK(compiled.cache_status == CacheStatus::compiled);
  CHECK(build_problem(first_compiler).cache_status == CacheStatus::memory);
  CHECK(log.size() == 1);
  CHECK(first_compiler.counters().memory_hits == 1);

  const Compiler second_compiler(Target::parse("gfx942"), {.cache_dir = directory.path(), .no_compile = true});
  const CodeObject loaded = build_problem(second_compiler);
  CHECK(loaded.cache_status == CacheStatus::disk);
  CHECK((*loaded.code == *compiled.code));
  CHECK(loaded.resources.registers == compiled.resources.registers);
  CHECK_THROWS_WITH(build_problem(second_compiler, "gemm m=16 n=32 k=64"),
                    ContainsSubstring("compiling is forbidden") && ContainsSubstring("n=32"));

  // Each compiler has its own cache partition.
  CHECK_THROWS_WITH(build_problem(make_script_compiler(directory, "echo invoked; exit 1")),
                    ContainsSubstring("invoked"));
}

TEST_CASE("a cancelled compile stops, and a waiting thread retries it", "[compile][threads]") {
  const TemporaryDirectory directory;
  const auto marker = directory.path() / "started";
  const Compiler compiler = make_script_compiler(
      directory, fmt::format("[ -e {0} ] && echo second run && exit 1\n: > {0}; sleep 600", marker.string()));
  std::future<CodeObject> waiter;
  const CancellationScope scope([&] {
    if (waiter.valid()) return waiter.wait_for(100ms) == std::future_status::timeout;
    if (std::filesystem::exists(marker))
      waiter = std::async(std::launch::async, [&] { return build_problem(compiler); });
    return false;
  });
  CHECK_THROWS_AS(build_problem(compiler), CancelledError);
  CHECK_THROWS_WITH(waiter.get(), ContainsSubstring("second run"));
}

TEST_CASE("the child of a fork compiles concurrently with its parent", "[compile][fork]") {
  require_hiprtc();
  const TemporaryDirectory directory;
  const Compiler compiler(Target::parse("gfx942"), {.cache_dir = directory.path()});
  auto parent = std::async(std::launch::async, [&] { return build_problem(compiler); });
  std::this_thread::sleep_for(60ms);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(build_problem(compiler).code->empty() || build_problem(compiler, "gemm m=16 n=32 k=64").code->empty() ? 1
                                                                                                                : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK_FALSE(parent.get().code->empty());
}

}  // namespace kiln::test
