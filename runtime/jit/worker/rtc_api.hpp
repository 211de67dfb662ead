// The entry points of hipRTC, NVRTC and comgr. tests/vendor checks them against the headers.
#pragma once

#include <cstddef>
#include <cstdint>

#define KILN_RTC_FUNCTIONS(X)                                                                  \
  X(create_program, hiprtcCreateProgram, nvrtcCreateProgram,                                   \
    int(void**, const char*, const char*, int, const char**, const char**))                    \
  X(compile_program, hiprtcCompileProgram, nvrtcCompileProgram, int(void*, int, const char**)) \
  X(get_log_size, hiprtcGetProgramLogSize, nvrtcGetProgramLogSize, int(void*, std::size_t*))   \
  X(get_log, hiprtcGetProgramLog, nvrtcGetProgramLog, int(void*, char*))                       \
  X(get_code_size, hiprtcGetCodeSize, nvrtcGetCUBINSize, int(void*, std::size_t*))             \
  X(get_code, hiprtcGetCode, nvrtcGetCUBIN, int(void*, char*))                                 \
  X(destroy_program, hiprtcDestroyProgram, nvrtcDestroyProgram, int(void**))

#define KILN_PTX_FUNCTIONS(X)                                 \
  X(get_code_size, nvrtcGetPTXSize, int(void*, std::size_t*)) \
  X(get_code, nvrtcGetPTX, int(void*, char*))

#define KILN_COMGR_FUNCTIONS(X)                                                                                   \
  X(create_disassembly_info, amd_comgr_create_disassembly_info,                                                   \
    int(const char*, std::uint64_t (*)(std::uint64_t, char*, std::uint64_t, void*), void (*)(const char*, void*), \
        void (*)(std::uint64_t, void*), std::uint64_t*))                                                          \
  X(disassemble_instruction, amd_comgr_disassemble_instruction,                                                   \
    int(std::uint64_t, std::uint64_t, void*, std::uint64_t*))                                                     \
  X(destroy_disassembly_info, amd_comgr_destroy_disassembly_info, int(std::uint64_t))
