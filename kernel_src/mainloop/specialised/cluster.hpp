// The position of a CTA in its cluster.
#pragma once

#include "arch/base.hpp"
#include "mainloop/specialised/constants.hpp"

namespace kiln {

// The index of the kClusterSizeMN CTAs that share operands. Each K split of a cluster has its own index.
KILN_FN u32 get_cluster_index() { return get_workgroup_index() / kClusterSizeMN; }

// Cluster ranks are ordered by M, then N, then K.
KILN_FN u32 get_cluster_k_rank() { return get_cluster_index() % kConfig.cluster.k; }

// The coordinate of this CTA in its cluster, along M for A and along N for B.
template <OperandId operand_id>
KILN_FN int get_cluster_coord() {
  const u32 rank = get_workgroup_index() % kClusterSizeMN;
  return static_cast<int>(operand_id == OperandId::a ? rank % kConfig.cluster.m : rank / kConfig.cluster.m);
}

}  // namespace kiln
