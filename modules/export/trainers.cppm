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

/// The same without its missing cells, which are nearly all those of a wide sparse table's.
struct SparseXgboostAnchor {
  SparseValues<float> table{};
  std::uint32_t max_bin = 0;
  Float32Cuts cuts{};
};

[[nodiscard]] SparseXgboostAnchor to_sparse_xgboost(const Cuts& cuts);

/// What XGBoost has made of an anchor whose features are all numeric.
struct XgboostBins {
  std::vector<std::uint32_t> offsets{};  ///< Of each feature's first bin, and then their total.
  std::uint32_t max_bin = 0;
};

/// How to have XGBoost make room for the matrix in its cache, cheaply. For each page, give it as many sparse rows, and
/// in just over a fifth of them a zero in this many columns. Empty if the matrix is sparse, has a categorical feature
/// or is too narrow.
[[nodiscard]] std::vector<std::uint32_t> xgboost_placeholders(const MatrixRef& matrix, const XgboostBins& bins);

/// Writes the matrix's pages over those in the cache file of an `ExtMemQuantileDMatrix` that has not yet been read.
/// Each of those must have as many rows and enough room, or this throws `FormatError`. The format is private to
/// XGBoost, so first compare the result with its own for a small table, as the Python package does.
void fill_xgboost_cache(const std::string& path, const MatrixRef& matrix, const XgboostBins& bins,
                        const Control& control = {});

/// LightGBM reads doubles. It always splits at zero, and joins values within 1e-35 of it.
struct LightgbmBounds {
  std::string forced_bins{};  ///< The contents of the file named by `forcedbins_filename`.
  std::vector<std::uint32_t> max_bin_by_feature{};
  BridgeLosses losses{};
};

[[nodiscard]] LightgbmBounds to_lightgbm(const Cuts& cuts, const BridgeOptions& options = {});

/// What a LightGBM dataset leaves out so that it trains faster. Each list is of features, rising.
struct LightgbmTrimming {
  std::vector<std::uint32_t> features{};      ///< Too few of their rows are outside their usual bin to fill a leaf.
  std::vector<std::uint32_t> missing_bins{};  ///< No cell is missing, and one that is counts as zero, as in LightGBM.
};

struct LightgbmOptions {
  /// Lets a bundle exceed 256 bins and a dense table have sparse columns, which LightGBM's GPU learners cannot take.
  bool cpu_only = false;
  /// For training across machines, where all must agree on each feature's bins, whatever their rows. Nothing is then
  /// trimmed, and a dense table is not bundled. A share of a stored matrix is always written so.
  bool distributed = false;
  /// If set, the trimming is chosen for leaves of so many rows. A list of under 100 features is not worth having.
  std::optional<std::uint64_t> min_data_in_leaf{};
  LightgbmTrimming trimming{};  ///< Otherwise this. A validation set needs that of its training set's report.
  Control control{};
  Durability durability = Durability::synced;
};

/// What a LightGBM dataset could not keep as it was. Each list is of features, rising.
struct LightgbmDatasetReport {
  BridgeLosses losses{};
  /// With their bin for missing cells, these exceed 256. LightGBM then takes two bytes a cell, and cannot use a GPU.
  std::vector<std::uint32_t> over_256_bins{};
  std::vector<std::uint32_t> renamed{};  ///< LightGBM allows no name twice, and none with white space or `",:[]{}`.
  LightgbmTrimming trimming{};
};

/// Writes LightGBM's own binary `Dataset` file, as an `OutputFile`, and any base margins to `path` + ".init".
/// Neighbouring features that no row has two of share a column. Tables with the same cuts and trimming can be each
/// other's validation sets. It holds two pages at a time. Throws `UsageError` for several labels or label bounds, and
/// `LimitError` unless there are 1 to 2^31 - 1 rows.
LightgbmDatasetReport save_lightgbm_dataset(const std::string& path, const MatrixRef& table,
                                            const LightgbmOptions& options);

/// The same under the default options.
LightgbmDatasetReport save_lightgbm_dataset(const std::string& path, const PagedQuantizedMatrix& matrix,
                                            const Control& control = {}, Durability durability = Durability::synced);
LightgbmDatasetReport save_lightgbm_dataset(const std::string& path, const Ellpack<Host>& page,
                                            const Metadata& metadata, const Control& control = {},
                                            Durability durability = Durability::synced);

/// The same without the base margins, into an empty file that the caller has opened, such as one with no name.
LightgbmDatasetReport write_lightgbm_dataset(int descriptor, const MatrixRef& table, const LightgbmOptions& options);

/// The same with a run of the features in each file, so that LightGBM can load them on as many threads, and join them
/// in order with `LGBM_DatasetAddFeaturesFrom`. Only the first has labels. Files that are not needed, the last, stay
/// empty.
LightgbmDatasetReport write_lightgbm_dataset(std::span<const int> descriptors, const MatrixRef& table,
                                             const LightgbmOptions& options);

/// The same dataset for LightGBM's calls that take no file. They search for each cell's bin, and so suit only a small
/// table, but its loader of files first clears 16 MiB.
struct LightgbmRows {
  std::vector<std::byte> reference{};  ///< For `LGBM_DatasetCreateFromSerializedReference`.
  std::vector<double> values{};        ///< Row-major, for `LGBM_DatasetPushRows`. Each is a number in its cell's bin.
  std::vector<float> labels{};         ///< This and the next two are for `LGBM_DatasetSetField`, and may be empty.
  std::vector<float> weights{};
  std::vector<std::uint32_t> group_sizes{};
  LightgbmDatasetReport report{};
};

/// Empty if the table has several pages, or labels that LightGBM refuses, or a bin that only a file can fill.
[[nodiscard]] std::optional<LightgbmRows> to_lightgbm_rows(const MatrixRef& table, const LightgbmOptions& options);

struct CatboostBorders {
  std::string borders{};  ///< The contents of the file named by `input_borders`, for `nan_mode` "Min".
  Float32Cuts cuts{};
};

[[nodiscard]] CatboostBorders to_catboost(const Cuts& cuts, const BridgeOptions& options = {});

struct CatboostPoolOptions {
  std::vector<std::string> classes{};  ///< What the label's numbers stand for. By default, as the matrix's file says.
  Control control{};
  Durability durability = Durability::synced;
};

/// Writes CatBoost's quantized pool, as an `OutputFile`, a page at a time. Its borders are those of `to_catboost`, and
/// tables under the same cuts can be each other's validation sets.
///
/// A category is known by its text, or an integer's digits, and a missing one is "nan". Where raw cells would not give
/// our categories, because they are pooled, have missing values, or are times or fractions, the feature's name gains
/// "_code" and a category is the digits of its code. Throws `UsageError` for label bounds, and `LimitError` unless
/// there are 1 to 2^32 - 1 rows.
BridgeLosses save_catboost_pool(const std::string& path, const MatrixRef& matrix,
                                const CatboostPoolOptions& options = {});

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

namespace quantbin::detail {

constexpr std::uint64_t padded(std::uint64_t bytes) { return divide_up(bytes, 8) * 8; }

/// Throws `DataError`, naming the role and the trainer, for a value that float32 cannot hold.
std::vector<float> as_floats(std::span<const double> values, const char* role, const char* trainer);

/// What CatBoost knows a category by.
std::uint32_t catboost_hash(std::string_view text);

}  // namespace quantbin::detail
