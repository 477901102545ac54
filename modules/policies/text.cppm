module;
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <string_view>
#include <vector>

export module quantbin.policies:text;

export namespace quantbin::detail {

/// Replaces a batch's string columns by 32-bit codes, so that no kernel sees a string.
class TextCoder {
 public:
  /// Takes the feature, the row within the table, and the string. For a dictionary column it is called
  /// once for each entry in use, with the first row that uses it.
  using Code = FunctionRef<std::uint32_t(std::uint64_t, std::uint64_t, std::string_view)>;

  /// The result borrows from this object until the next call.
  BatchView encode(const BatchView& batch, std::uint64_t first_row, Code code);

 private:
  std::vector<ColumnView> columns_;
  std::vector<std::uint32_t> codes_;
};

}  // namespace quantbin::detail
