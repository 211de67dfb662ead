// Disassembles an AMD code object with comgr, which is installed with hipRTC.
#pragma once

#include <string>

namespace kiln::worker {

std::string disassemble(const std::string& library, const std::string& code, const std::string& processor);

}  // namespace kiln::worker
