// The blob store. tests/python/test_cache.py has the multi-process cases.
#include "cache/store.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/support.hpp"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

using namespace std::chrono_literals;

constexpr std::uint64_t kNoLimit = cache::Store::kNoLimit;
constexpr std::string_view kPartition = "host-0123456789abcdef";

std::string make_key(int index) { return cache::compute_digest(std::to_string(index)); }

// A process that holds an entry's lock. Its child inherits its descriptors, and runs until this object is destroyed.
class LockOwner {
 public:
  explicit LockOwner(const cache::Store& store) {
    std::array<int, 2> ready = {};
    REQUIRE(pipe(ready.data()) == 0);
    pid_ = fork();
    if (pid_ == 0) {
      setpgid(0, 0);
      const auto lock = store.lock_entry(kPartition, make_key(0), 1s, [] {});
      if (fork() == 0) std::ignore = write(ready[1], "x", 1);
      sleep(60);
      _exit(0);
    }
    char byte = 0;
    REQUIRE(read(ready[0], &byte, 1) == 1);
    for (const int end : ready) close(end);
  }
  LockOwner(const LockOwner&) = delete;
  LockOwner& operator=(const LockOwner&) = delete;
  ~LockOwner() {
    kill(-pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  void send_signal(int signal) const { kill(pid_, signal); }

 private:
  pid_t pid_;
};

}  // namespace

TEST_CASE("any truncation or flipped bit makes an entry a miss") {
  const TemporaryDirectory directory;
  const cache::Store store(directory.path());
  const std::string key = make_key(0);
  const fs::path file = store.put(kPartition, key, "a blob", kNoLimit);
  const std::string content = cache::read_file(file).value();
  CHECK(store.get(kPartition, key).value().blob == "a blob");
  for (std::size_t i = 0; i < content.size(); ++i) {
    cache::write_file_atomically(file, content.substr(0, i));
    CHECK_FALSE(store.get(kPartition, key));
    std::string flipped = content;
    flipped[i] = static_cast<char>(flipped[i] ^ 1 << i % 8);
    cache::write_file_atomically(file, flipped);
    CHECK_FALSE(store.get(kPartition, key));
  }
  cache::write_file_atomically(file.parent_path() / (make_key(1) + ".kiln"), content);
  CHECK_FALSE(store.get(kPartition, make_key(1)));
}

TEST_CASE("the least recently used entries are evicted first") {
  const TemporaryDirectory directory;
  const cache::Store store(directory.path());
  const std::string blob(1000, 'x');
  for (int i = 0; i < 4; ++i)
    fs::last_write_time(store.put(kPartition, make_key(i), blob, 4500),
                        fs::file_time_type::clock::now() - 1h * (9 - i));
  CHECK(store.get(kPartition, make_key(0)));
  store.put(kPartition, make_key(4), blob, 4500);
  CHECK(store.get(kPartition, make_key(0)));
  CHECK_FALSE(store.get(kPartition, make_key(1)));
  CHECK(store.get(kPartition, make_key(4)));
  for (int i = 5; i < 40; ++i) store.put(kPartition, make_key(i), blob, 4500);
  CHECK(store.list_entries().size() <= 4);
}

TEST_CASE("eviction and pruning remove only the store's own files") {
  const TemporaryDirectory directory;
  const cache::Store store(directory.path());
  const std::string partition_path = fmt::format("kernels/{}/", kPartition);
  const std::vector<std::string> foreign_files = {"kernels/tally",
                                                  "kernels/project/uv.lock",
                                                  "kernels/project/model.kiln",
                                                  "kernels/project/" + make_key(1) + ".kiln",
                                                  partition_path + "uv.lock",
                                                  partition_path + "notes.kiln",
                                                  partition_path + make_key(1) + ".kiln.bak"};
  const auto write_old_file = [&](const std::string& name) {
    fs::create_directories((directory.path() / name).parent_path());
    fs::last_write_time(directory.write(name, "content"), fs::file_time_type::clock::now() - 48h);
  };
  store.put(kPartition, make_key(0), "a blob", kNoLimit);
  for (const std::string& name : foreign_files) write_old_file(name);
  for (const char* suffix : {".lock", ".kiln.Ab12Cd"}) write_old_file(partition_path + make_key(2) + suffix);

  CHECK(prune_cache({.cache_dir = directory.path()}, 0) == 1);
  for (const std::string& name : foreign_files) CHECK(cache::read_file(directory.path() / name) == "content");
  CHECK(std::distance(fs::directory_iterator(directory.path() / partition_path), {}) == 3);
}

TEST_CASE("an entry that another user could have written is not loaded") {
  const TemporaryDirectory directory;
  const cache::Store store(directory.path());
  fs::path path = store.put(kPartition, make_key(0), "a blob", kNoLimit);
  for (; path != directory.path(); path = path.parent_path()) {
    INFO(path);
    for (const fs::perms permission : {fs::perms::group_write, fs::perms::others_write}) {
      fs::permissions(path, permission, fs::perm_options::add);
      CHECK_FALSE(store.get(kPartition, make_key(0)));
      CHECK(store.get_from_any_partition(kPartition, make_key(0)));
      fs::permissions(path, permission, fs::perm_options::remove);
    }
    if (chown(path.c_str(), 12345, -1) == 0) {
      CHECK_FALSE(store.get(kPartition, make_key(0)));
      REQUIRE(chown(path.c_str(), geteuid(), -1) == 0);
    }
    CHECK(store.get(kPartition, make_key(0)));
  }
}

TEST_CASE("a cache directory is private") {
  const TemporaryDirectory directory;
  const fs::path new_directory = cache::make_private_directory(directory.path() / "new" / "cache");
  CHECK(fs::status(new_directory).permissions() == fs::perms::owner_all);

  const fs::path shared = directory.path() / GENERATE("", "kernels");
  fs::create_directories(shared);
  fs::permissions(shared, fs::perms::owner_all | GENERATE(fs::perms::group_all, fs::perms::others_all));
  const fs::path private_path = cache::make_private_directory(directory.path());
  CHECK(private_path == directory.path() / fmt::format("kiln-{}", geteuid()));
  CHECK(fs::status(private_path).permissions() == fs::perms::owner_all);

  // Another user has created the subdirectory's name first.
  fs::remove(private_path);
  fs::create_directory_symlink(new_directory, private_path);
  CHECK(cache::make_private_directory(directory.path()).empty());
}

TEST_CASE("an entry's lock is awaited only while its owner runs", "[fork]") {
  const TemporaryDirectory directory;
  const cache::Store store(directory.path());
  const LockOwner owner(store);
  const auto start = std::chrono::steady_clock::now();
  SECTION("a running owner is awaited until the timeout") {
    CHECK(store.lock_entry(kPartition, make_key(0), 4s, [] {})->has_timed_out());
    CHECK(std::chrono::steady_clock::now() - start >= 4s);
  }
  SECTION("a stopped owner is not awaited") {
    owner.send_signal(SIGSTOP);
    CHECK(store.lock_entry(kPartition, make_key(0), 60s, [] {})->has_timed_out());
    CHECK(std::chrono::steady_clock::now() - start < 60s);
  }
  SECTION("the lock is released when its owner exits, even if a forked child is running") {
    owner.send_signal(SIGKILL);
    CHECK_FALSE(store.lock_entry(kPartition, make_key(0), 60s, [] {})->has_timed_out());
  }
}

TEST_CASE("appending terminates a truncated line") {
  const TemporaryDirectory directory;
  const fs::path file = directory.write("table", "heading\ncut sho");
  cache::AppendFile(file).append("whole\n");
  CHECK(cache::read_file(file) == "heading\ncut sho\nwhole\n");
}

}  // namespace kiln::test
