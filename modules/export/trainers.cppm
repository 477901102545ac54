/// Cuts and bins in the forms that XGBoost, LightGBM, CatBoost and databases take.
export module quantbin.exports:trainers;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;
import :encode;

export namespace quantbin {

/// Cuts for a trainer that reads float32. As in `Cuts`, a value's bin is the number of cuts at or below it.
struct Float32Cuts {
  std::vector<std::vector<float>> values{};  ///< Finite and strictly rising; empty for a categorical feature.
  BridgeLosses losses{};
};

/// Rounds each cut to the nearest float, as such a trainer rounds the data. A cut that lies just after a value
/// of the data becomes the float just after that value's, so that the value stays below it. Cuts of times that would
/// merge are moved apart instead, where an `Encoder` moves their rows too.
[[nodiscard]] Float32Cuts float32_cuts(const Cuts& cuts);

struct BridgeOptions {
  /// Features known to have no missing cell. LightGBM and CatBoost keep a bin for NaN in all others.
  std::vector<std::uint64_t> complete{};
};

/// A small table from which XGBoost derives exactly `cuts`: build a `QuantileDMatrix` of it with `max_bin`,
/// and pass that as `ref`.
struct XgboostAnchor {
  std::vector<float> values{};  ///< Row-major, `rows` x features.
  std::uint64_t rows = 0;
  std::uint32_t max_bin = 0;
  Float32Cuts cuts{};
};

[[nodiscard]] XgboostAnchor to_xgboost(const Cuts& cuts);

/// LightGBM reads doubles. It always splits at zero, and joins values within 1e-35 of it.
struct LightgbmBounds {
  std::string forced_bins{};  ///< The contents of the file named by `forcedbins_filename`.
  std::vector<std::uint32_t> max_bin_by_feature{};
  BridgeLosses losses{};
};

[[nodiscard]] LightgbmBounds to_lightgbm(const Cuts& cuts, const BridgeOptions& options = {});

/// What a LightGBM dataset could not keep as it was. Each list is of features, rising.
struct LightgbmDatasetReport {
  BridgeLosses losses{};
  /// With their bin for missing cells, these exceed 256. LightGBM then takes two bytes a cell, and cannot use a GPU.
  std::vector<std::uint32_t> over_256_bins{};
  std::vector<std::uint32_t> renamed{};  ///< LightGBM allows no name twice, and none with white space or `",:[]{}`.
};

/// Writes LightGBM's own binary `Dataset` file, as an `OutputFile`, and any base margins to `path` + ".init". Tables
/// under the same cuts can be each other's validation sets. It holds one page at a time. Throws `UsageError` for
/// several labels or label bounds, and `LimitError` unless there are 1 to 2^31 - 1 rows.
LightgbmDatasetReport save_lightgbm_dataset(const std::string& path, const PagedQuantizedMatrix& matrix,
                                            const Control& control = {}, Durability durability = Durability::synced);
LightgbmDatasetReport save_lightgbm_dataset(const std::string& path, const Ellpack<Host>& page,
                                            const Metadata& metadata, const Control& control = {},
                                            Durability durability = Durability::synced);

struct CatboostBorders {
  std::string borders{};  ///< The contents of the file named by `input_borders`, for `nan_mode` "Min".
  Float32Cuts cuts{};
};

[[nodiscard]] CatboostBorders to_catboost(const Cuts& cuts, const BridgeOptions& options = {});

/// Names are quoted, and so taken exactly as they are.
struct SqlOptions {
  std::string table{};
  std::string schema{};             ///< If not empty, the table is in it.
  std::vector<std::string> keep{};  ///< Columns to select as they are, after the features.
};

/// One `SELECT` that gives each feature's bin, or NULL, in SQLite, DuckDB and PostgreSQL. Features without names are
/// the columns `f0`, `f1` and so on. Throws `DataError` for a name or category that SQL cannot hold.
[[nodiscard]] std::string to_sql(const Cuts& cuts, const SqlOptions& options);

}  // namespace quantbin
