// wgmma on the CPU. Each warp computes its 16 rows when it waits for them, so the warps of a warpgroup stay
// independent and shared memory is read as late as the ISA allows.
#pragma once

#include "arch/sim_mma.hpp"
#include "arch/sim_tma.hpp"

namespace kiln::sim {

// The instruction, parsed from the PTX text that the GPU's compiler gets.
struct WgmmaForm {
  int n = 0;
  Type a_type = Type::none;
  Type b_type = Type::none;
  bool is_a_in_registers = false;
  bool is_a_transposed = false;
  bool is_b_transposed = false;

  // `form` is m64nNkK.dtype.atype.btype, and `operands` is "{d}, a, b, scale-d" followed by the immediates.
  constexpr WgmmaForm(const char* form, const char* operands) {
    for (form = skip_past(form, 'n'); *form != 'k'; ++form) n = 10 * n + (*form - '0');
    form = skip_past(skip_past(form, '.'), '.');
    a_type = parse_type(form);
    b_type = parse_type(skip_past(form, '.'));
    is_a_in_registers = skip_past(operands, '}')[2] == '{';
    const char* const end = skip_past(operands, '\0') - 1;
    is_a_transposed = sizeof_bits(a_type) == 16 && !is_a_in_registers && end[-4] == '1';
    is_b_transposed = sizeof_bits(a_type) == 16 && end[-1] == '1';
  }

 private:
  static constexpr const char* skip_past(const char* text, char delimiter) {
    while (*text != delimiter) ++text;
    return text + 1;
  }

  static constexpr Type parse_type(const char* name) {
    if (name[0] == 'e') return name[1] == '4' ? Type::e4m3 : Type::e5m2;
    return name[0] == 's' ? Type::int8 : name[0] == 'b' ? Type::bf16 : Type::fp16;
  }
};

constexpr WgmmaForm kWgmmaForm(KILN_WGMMA_FORM, KILN_WGMMA_OPERANDS);
using WgmmaLayout = MmaSyncLayout<kWgmmaForm.a_type>;

// Rows along M or N of an operand in shared memory, in the canonical layouts of the PTX manual.
class SmemMatrix {
 public:
  explicit SmemMatrix(u64 descriptor)
      : start_offset_(decode_field(descriptor) - kSmemBaseAddress),
        leading_byte_offset_(decode_field(descriptor >> 16)),
        stride_byte_offset_(decode_field(descriptor >> 32)),
        swizzle_bytes_(descriptor >> 62 == 0 ? 16 : 256 >> (descriptor >> 62)) {}

  // Reads the 8 rows from `first_row` on.
  template <Type type, bool is_transposed>
  void read_rows(int first_row, float (*rows)[WgmmaLayout::kExtentK]) const {
    constexpr int kChunkElements = 128 / sizeof_bits(type);
    using Element = Unsigned<sizeof_bits(type) / 8>;
    Workgroup& cta = get_workgroup();
    for (int chunk = 0; chunk < 16; ++chunk) {
      const int offset =
          apply_swizzle(start_offset_ + (is_transposed ? get_mn_major_offset(first_row / 8, chunk)
                                                       : get_k_major_offset(first_row + chunk / 2, chunk % 2)),
                        swizzle_bytes_);
      Element elements[kChunkElements] = {};
      if (cta.check_lds_access(offset, 16, 16)) __builtin_memcpy(elements, cta.get_lds_base() + offset, 16);
      for (int i = 0; i < kChunkElements; ++i)
        (is_transposed ? rows[i][chunk] : rows[chunk / 2][chunk % 2 * kChunkElements + i]) =
            decode_element<type>(elements[i]);
    }
  }

 private:
  static int decode_field(u64 bits) { return static_cast<int>(bits & 0x3fff) << 4; }
  bool is_swizzled() const { return swizzle_bytes_ > 16; }

  int get_k_major_offset(int row, int k_chunk) const {
    return row / 8 * stride_byte_offset_ + row % 8 * swizzle_bytes_ +
           k_chunk * (is_swizzled() ? 16 : leading_byte_offset_);
  }

  int get_mn_major_offset(int row_chunk, int k) const {
    const int atom_offset = is_swizzled() ? leading_byte_offset_ : stride_byte_offset_;
    const int k_offset = is_swizzled() ? stride_byte_offset_ : leading_byte_offset_;
    return row_chunk * 16 / swizzle_bytes_ * atom_offset + row_chunk * 16 % swizzle_bytes_ + k % 8 * swizzle_bytes_ +
           k / 8 * k_offset;
  }

  int start_offset_;
  int leading_byte_offset_;
  int stride_byte_offset_;
  int swizzle_bytes_;
};

// One lane's operands.
struct WgmmaOperands {
  Accumulator* accumulators;
  u64 a_descriptor;
  u64 b_descriptor;
  RegisterArray<16> a_fragment;
  bool scale_d;
};

// The in-flight wgmma operations of one warp. Their accumulator registers are poisoned until they complete.
class WgmmaQueue {
 public:
  bool empty() const { return operations_.empty(); }

  void issue(const Lane* lanes) {
    const auto& first = lanes->get_operands<WgmmaOperands>();
    Operation& operation = operations_.emplace_back();
    operation.operands = first;
    operation.commit_count = 0;
    for (int lane = 0; lane < 32; ++lane) {
      const auto& operands = lanes[lane].get_operands<WgmmaOperands>();
      operation.a_fragments[lane] = operands.a_fragment;
      if (operands.b_descriptor != first.b_descriptor || operands.scale_d != first.scale_d ||
          (!kWgmmaForm.is_a_in_registers && operands.a_descriptor != first.a_descriptor))
        get_workgroup().fail("issued a wgmma whose descriptors or scale-d differ in lane %d", lane);
    }
    Tile* tile = find_tile(first.accumulators);
    if (tile == nullptr) {
      tile = &tiles_.emplace_back();
      tile->operation_count = 0;
      for (int lane = 0; lane < 32; ++lane)
        tile->registers[lane] = lanes[lane].get_operands<WgmmaOperands>().accumulators;
      tile->exchange_registers(true);
    }
    ++tile->operation_count;
  }

  void commit_group() {
    for (Operation& operation : operations_) ++operation.commit_count;
  }

  void wait_group(int pending_count) {
    operations_.erase_if([&](const Operation& operation) {
      if (operation.commit_count > pending_count) execute(operation);
      return operation.commit_count > pending_count;
    });
    tiles_.erase_if([](Tile& tile) {
      if (tile.operation_count == 0) tile.exchange_registers(false);
      return tile.operation_count == 0;
    });
  }

 private:
  static constexpr int kExtentK = WgmmaLayout::kExtentK;
  using Float4 __attribute__((vector_size(16))) = float;

  struct Operation {
    WgmmaOperands operands;  // of lane 0
    RegisterArray<16> a_fragments[32];
    int commit_count;  // since it was issued
  };

  // The accumulators of in-flight operations.
  struct Tile {
    Accumulator* registers[32];
    int operation_count;
    Accumulator columns[kWgmmaForm.n][16];

    void exchange_registers(bool is_issue) {
      for (int lane = 0; lane < 32; ++lane) {
        for (int i = 0; i < kWgmmaForm.n / 2; ++i) {
          const MatrixCoord coord = WgmmaLayout::get_accumulator_coord(lane, i);
          Accumulator& element = columns[coord.column][coord.row];
          (is_issue ? element : registers[lane][i]) = is_issue ? registers[lane][i] : element;
        }
        if (is_issue) poison(registers[lane], kWgmmaForm.n / 2 * sizeof(Accumulator));
      }
    }
  };

  Tile* find_tile(const Accumulator* lane_0_registers) const {
    for (Tile& tile : tiles_) {
      if (tile.registers[0] == lane_0_registers) return &tile;
    }
    return nullptr;
  }

  static void read_a(const Operation& operation, Float4 (*columns)[4]) {
    float rows[16][kExtentK];
    if constexpr (kWgmmaForm.is_a_in_registers) {
      for (int i = 0; i < 32 * WgmmaLayout::kXElementCount; ++i) {
        const MatrixCoord coord = WgmmaLayout::get_x_coord(i % 32, i / 32);
        rows[coord.row][coord.column] = decode_element<kWgmmaForm.a_type>(operation.a_fragments[i % 32].word, i / 32);
      }
    } else {
      const SmemMatrix a(operation.operands.a_descriptor);
      const int first_row = get_workgroup().get_thread_index() / 32 % 4 * 16;
      for (int row = 0; row < 16; row += 8)
        a.read_rows<kWgmmaForm.a_type, kWgmmaForm.is_a_transposed>(first_row + row, rows + row);
    }
    for (int row = 0; row < 16; ++row) {
      for (int k = 0; k < kExtentK; ++k) columns[k][row / 4][row % 4] = rows[row][k];
    }
  }

  // The 32 products of an int8 instruction also sum exactly in fp32.
  void execute(const Operation& operation) {
    Tile& tile = *find_tile(operation.operands.accumulators);
    --tile.operation_count;
    if (!operation.operands.scale_d) __builtin_memset(tile.columns, 0, sizeof(tile.columns));
    Float4 a[kExtentK][4];
    read_a(operation, a);
    const SmemMatrix b(operation.operands.b_descriptor);
    float b_rows[8][kExtentK];
    for (int n = 0; n < kWgmmaForm.n; ++n) {
      if (n % 8 == 0) b.read_rows<kWgmmaForm.b_type, kWgmmaForm.is_b_transposed>(n, b_rows);
      Float4 sums[4] = {};
      for (int k = 0; k < kExtentK; ++k) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) sums[i] += a[k][i] * b_rows[n % 8][k];
      }
      float column[16];
      __builtin_memcpy(column, sums, sizeof(column));
      for (int row = 0; row < 16; ++row) tile.columns[n][row] += static_cast<Accumulator>(column[row]);
    }
  }

  Vector<Operation> operations_;
  Vector<Tile> tiles_;
};

}  // namespace kiln::sim
