// Config's table of fields.
#include "kiln/text.hpp"
#include "runtime/problem/field.hpp"

namespace kiln {

std::span<const Field<Config>> list_config_fields() {
  using Self = Config;
  static constexpr std::array kFields = {
      KILN_FIELD("loop", loop, config),
      KILN_FIELD("tile", tile, config),
      KILN_FIELD("waves", waves, config),
      KILN_FIELD("cluster", cluster, config),
      KILN_FIELD("patch", patch, conv_config),
      KILN_FIELD("taps", taps, conv_config),
      KILN_FIELD("pipeline", pipeline, config),
      KILN_FIELD("scheduler", scheduler, config),
      KILN_FIELD("lds_buffers", lds_buffers, config),
      KILN_FIELD("wave_groups", wave_groups, config),
      KILN_FIELD("stages", stages, config),
      KILN_FIELD("split_k", split_k, config),
      KILN_FIELD("band", band, config),
      KILN_FIELD("xcds", xcds, config),
      KILN_FIELD("occupancy", occupancy, config),
      KILN_FIELD("start", start, config),
      KILN_FIELD("stream_k", stream_k, config),
      KILN_FIELD("nearest", nearest, search),
  };
  return kFields;
}

std::string to_string(const Config& config) {
  std::vector<std::string> options;
  for (const Field<Config>& field : list_config_fields()) {
    if (!field.is_equal(config, {})) options.push_back(field.format_option(config));
  }
  return fmt::format("{}", fmt::join(options, " "));
}

}  // namespace kiln
