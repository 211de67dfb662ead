// The sections of a code object.
#pragma once

#include <elf.h>

#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

namespace kiln::worker {

template <class Record>
Record read_record(const std::string& code, std::size_t offset) {
  Record record{};
  code.copy(reinterpret_cast<char*>(&record), sizeof(record), offset);
  return record;
}

// Returns no section unless `code` is for an AMD GPU.
inline std::vector<Elf64_Shdr> read_amd_sections(const std::string& code) {
  const auto header = read_record<Elf64_Ehdr>(code, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    throw std::runtime_error("the compiler's output is not an ELF file");
  std::vector<Elf64_Shdr> sections;
  for (std::size_t i = 0; header.e_machine == EM_AMDGPU && i < header.e_shnum; ++i)
    sections.push_back(read_record<Elf64_Shdr>(code, header.e_shoff + i * header.e_shentsize));
  return sections;
}

}  // namespace kiln::worker
