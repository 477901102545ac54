module;
#include <cstdint>
#include <functional>
#include <stop_token>

export module quantbin.core:control;

export namespace quantbin {

enum class Stage : std::uint8_t { sketch, reduce, cuts, refine, pack };

struct Progress {
  Stage stage;
  std::uint64_t rows_done;
  std::uint64_t rows_total;  ///< 0 if unknown.
};

/// Wall-clock seconds, reading the source included. Calls add to them.
struct StageTimes {
  double sketch = 0;
  double reduce = 0;
  double cuts = 0;
  double refine = 0;  ///< The extra passes of exact mode.
  double pack = 0;
};

/// Watches and stops a long call. Both happen on the calling thread, between batches and between the
/// slices of a large host batch.
struct Control {
  std::stop_token stop{};  ///< Makes the call throw `Cancelled`.
  std::function<void(const Progress&)> progress{};
  StageTimes* times = nullptr;
};

namespace detail {

/// Applies a `Control` to one stage, which lasts as long as this object.
class Monitor {
 public:
  Monitor(const Control& control, Stage stage, std::uint64_t rows_total = 0);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  /// Reports `rows` more rows as done, then throws `Cancelled` if a stop was asked for.
  void advance(std::uint64_t rows);

 private:
  const Control* control_;
  Progress progress_;
  double start_seconds_;
};

}  // namespace detail
}  // namespace quantbin
