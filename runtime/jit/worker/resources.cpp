#include "runtime/jit/worker/resources.hpp"

#include <nlohmann/json.hpp>

#include "runtime/jit/worker/elf.hpp"
#include "runtime/util/strings.hpp"

namespace kiln::worker {
namespace {

std::size_t align_note_size(std::size_t bytes) { return (bytes + 3) / 4 * 4; }

RegisterUsage parse_metadata_usage(const std::string& msgpack) {
  RegisterUsage usage;
  const auto metadata = nlohmann::json::from_msgpack(msgpack);
  for (const auto& kernel : metadata.at("amdhsa.kernels")) {
    usage.register_count = std::max(usage.register_count, kernel.value(".vgpr_count", 0));
    usage.spill_count +=
        std::max(kernel.value(".vgpr_spill_count", 0), kernel.value(".private_segment_fixed_size", 0) / 4) +
        kernel.value(".sgpr_spill_count", 0);
  }
  return usage;
}

}  // namespace

RegisterUsage read_code_object_usage(const std::string& code) {
  constexpr Elf64_Word kMetadataNote = 32;
  for (const Elf64_Shdr& section : read_amd_sections(code)) {
    for (std::size_t offset = section.sh_offset;
         section.sh_type == SHT_NOTE && offset < section.sh_offset + section.sh_size;) {
      const auto note = read_record<Elf64_Nhdr>(code, offset);
      const std::size_t descriptor_offset = offset + sizeof(note) + align_note_size(note.n_namesz);
      if (note.n_type == kMetadataNote) return parse_metadata_usage(code.substr(descriptor_offset, note.n_descsz));
      offset = descriptor_offset + align_note_size(note.n_descsz);
    }
  }
  return {};
}

RegisterUsage parse_ptxas_usage(const std::string& log) {
  RegisterUsage usage;
  const auto tokens = split_tokens(log, " \t\n,");
  for (std::size_t i = 0; i + 2 < tokens.size(); ++i) {
    const int count = parse_number<int>(tokens[i]).value_or(0);
    if (tokens[i + 1] == "registers") usage.register_count = std::max(usage.register_count, count);
    if (tokens[i + 1] == "bytes" && tokens[i + 2] == "stack") usage.spill_count += count / 4;
  }
  return usage;
}

}  // namespace kiln::worker
