#include "runtime/jit/worker/disassembler.hpp"

#include <fmt/format.h>

#include "runtime/jit/worker/elf.hpp"
#include "runtime/jit/worker/rtc_api.hpp"
#include "runtime/util/shared_library.hpp"

namespace kiln::worker {
namespace {

// The state and callbacks of comgr's disassembler. Addresses are file offsets.
struct Listing {
  const std::string& code;
  std::string text;

  static std::uint64_t read_memory(std::uint64_t address, char* buffer, std::uint64_t size, void* self) {
    return static_cast<Listing*>(self)->code.copy(buffer, size, address);
  }
  static void print_instruction(const char* instruction, void* self) {
    static_cast<Listing*>(self)->text += instruction;
  }
  static void print_branch_target(std::uint64_t target, void* self) {
    static_cast<Listing*>(self)->text += fmt::format("  ; to {:x}", target);
  }
};

}  // namespace

std::string disassemble(const std::string& library, const std::string& code, const std::string& processor) {
  const SharedLibrary<CompileError> comgr(library, "comgr");
#define KILN_BIND(member, name, ...) const auto member = comgr.get_function<__VA_ARGS__>(#name);
  KILN_COMGR_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
  std::uint64_t info = 0;
  if (create_disassembly_info(("amdgcn-amd-amdhsa--" + processor).c_str(), Listing::read_memory,
                              Listing::print_instruction, Listing::print_branch_target, &info) != 0)
    throw_error<CompileError>("comgr cannot disassemble {}", processor);
  Listing listing = {code, ""};
  const std::vector<Elf64_Shdr> sections = read_amd_sections(code);
  for (const Elf64_Shdr& table : sections) {
    for (std::size_t offset = 0; table.sh_type == SHT_DYNSYM && offset < table.sh_size; offset += table.sh_entsize) {
      const auto symbol = read_record<Elf64_Sym>(code, table.sh_offset + offset);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      listing.text += fmt::format("{}:\n", &code.at(sections.at(table.sh_link).sh_offset + symbol.st_name));
      const Elf64_Shdr& code_section = sections.at(symbol.st_shndx);
      const std::uint64_t begin = symbol.st_value - code_section.sh_addr + code_section.sh_offset;
      for (std::uint64_t address = begin, size = 0; address < begin + symbol.st_size; address += size) {
        listing.text += fmt::format("{:6x}:", address);
        if (disassemble_instruction(info, address, &listing, &size) != 0)
          throw_error<CompileError>("comgr cannot decode the instruction at offset {:#x}", address);
        listing.text += '\n';
      }
    }
  }
  destroy_disassembly_info(info);
  return listing.text;
}

}  // namespace kiln::worker
