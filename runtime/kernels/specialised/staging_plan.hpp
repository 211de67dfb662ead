// How the copies of operands that TMA cannot read in place are fitted into the workspace.
#pragma once

#include "common/tiling.hpp"

namespace kiln {

// From one pixel, tap or row of a copy to the next.
Index get_staging_pitch_bytes(const KernelTraits& traits, OperandId operand_id);

// The tensor map of a row chunk starts at a whole index of the image's outermost axis. These are the pixels between
// that start and `inputs`, which take space but are not copied.
Range<Index> get_uncopied_prefix(const GemmDesc& gemm, Range<Index> inputs);

// A call runs in batch chunks, each with as many items (images, or matrices) as the workspace holds. The chunk's B
// comes first. An item whose A is too large runs in row chunks, each some bands of tiles with the rows that they read.
class StagingPlan {
 public:
  explicit StagingPlan(const KernelTraits& traits);

  [[nodiscard]] bool fits_workspace() const { return chunk_row_count_ > 0; }
  [[nodiscard]] Index get_b_bytes() const { return get_b_bytes(chunk_item_count_); }
  [[nodiscard]] Index get_workspace_bytes() const;
  [[nodiscard]] Index get_batch_chunk_count() const { return ceil_div(item_count_, chunk_item_count_); }
  [[nodiscard]] Index get_row_chunk_count() const { return ceil_div(row_count_, chunk_row_count_); }
  [[nodiscard]] double get_copied_bytes() const;

  [[nodiscard]] Range<Index> get_items(Index batch_chunk) const;

  // Of the batch chunk's GEMM, with the padding rows.
  [[nodiscard]] Range<Index> get_rows(Index row_chunk) const;

  // The pixels or rows of the batch chunk's A that a row chunk reads.
  [[nodiscard]] Range<Index> get_inputs(Index batch_chunk, Index row_chunk) const;

 private:
  [[nodiscard]] Index get_b_bytes(Index item_count) const;
  [[nodiscard]] Index count_pixels_before(Index row, bool is_last_tap) const;
  void plan_row_chunks(Index max_input_count);

  const KernelTraits& traits_;
  Index item_count_;
  Index inputs_per_item_;
  Index a_pitch_bytes_ = 0;
  Index filter_bytes_ = 0;  // shared by all items
  Index b_bytes_per_item_ = 0;
  Index chunk_item_count_ = 1;
  Index row_count_ = 1;  // of a batch chunk
  Index chunk_row_count_ = 0;
};

}  // namespace kiln
