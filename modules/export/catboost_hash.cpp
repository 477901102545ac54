// CatBoost's models know a category by the low half of its CityHash64, in the first version of that function (Pike and
// Alakuijala, 2011). Later versions, which are what libraries offer, give other values.

module;
#include <bit>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/portable.hpp>
#include <string_view>
#include <utility>

module quantbin.exports;

namespace quantbin::detail {
namespace {

class CityHash {
 public:
  explicit CityHash(std::string_view text) : text_(text), size_(text.size()) {}

  [[nodiscard]] std::uint64_t value() const {
    if (size_ <= 32) return size_ <= 16 ? of_up_to_16() : of_up_to_32();
    return size_ <= 64 ? of_up_to_64() : of_more();
  }

 private:
  struct Lanes {
    std::uint64_t low;
    std::uint64_t high;
  };

  static constexpr std::uint64_t prime0 = 0xc3a5'c85c'97cb'3127;
  static constexpr std::uint64_t prime1 = 0xb492'b66f'be98'f273;
  static constexpr std::uint64_t prime2 = 0x9ae1'6a3b'2f90'404f;
  static constexpr std::uint64_t prime3 = 0xc949'd7c7'509e'6557;

  static std::uint64_t fold(std::uint64_t word) { return word ^ (word >> 47U); }

  static std::uint64_t join(std::uint64_t one, std::uint64_t two) {
    constexpr std::uint64_t factor = 0x9ddf'ea08'eb38'2d69;
    return fold((two ^ fold((one ^ two) * factor)) * factor) * factor;
  }

  template <class T = std::uint64_t>
  [[nodiscard]] std::uint64_t at(std::size_t place) const {
    return load<T>(text_.data() + place);
  }

  [[nodiscard]] std::uint64_t of_up_to_16() const {
    if (size_ > 8) return join(at(0), std::rotr(at(size_ - 8) + size_, static_cast<int>(size_))) ^ at(size_ - 8);
    if (size_ >= 4) return join(size_ + 8 * at<std::uint32_t>(0), at<std::uint32_t>(size_ - 4));
    if (size_ == 0) return prime2;
    const std::uint64_t front = at<std::uint8_t>(0) + 256 * at<std::uint8_t>(size_ / 2);
    return fold((front * prime2) ^ ((size_ + 4 * at<std::uint8_t>(size_ - 1)) * prime3)) * prime2;
  }

  [[nodiscard]] std::uint64_t of_up_to_32() const {
    const std::uint64_t front = at(0) * prime1;
    const std::uint64_t back = at(size_ - 8) * prime2;
    return join(std::rotr(front - at(8), 43) + std::rotr(back, 30) + at(size_ - 16) * prime0,
                front + std::rotr(at(8) ^ prime3, 20) - back + size_);
  }

  [[nodiscard]] std::uint64_t of_up_to_64() const {
    const auto of_32 = [this](std::size_t place, std::uint64_t seed) {
      const std::uint64_t one = seed + at(place);
      const std::uint64_t two = one + at(place + 8);
      const std::uint64_t three = two + at(place + 16);
      return Lanes{three + at(place + 24),
                   std::rotr(one + at(place + 24), 52) + std::rotr(one, 37) + std::rotr(two, 7) + std::rotr(three, 31)};
    };
    const Lanes front = of_32(0, (size_ + at(size_ - 16)) * prime0);
    const Lanes back = of_32(size_ - 32, at(16));
    return fold(fold((front.low + back.high) * prime2 + (back.low + front.high) * prime0) * prime0 + front.high) *
           prime2;
  }

  /// Takes 32 bytes into two lanes.
  [[nodiscard]] Lanes absorb(std::size_t place, Lanes seed) const {
    const std::uint64_t one = seed.low + at(place);
    const std::uint64_t three = one + at(place + 8) + at(place + 16);
    return {three + at(place + 24), std::rotr(seed.high + one + at(place + 24), 21) + std::rotr(three, 44) + one};
  }

  /// The last 64 bytes set the state, and each whole block before the last byte then stirs it.
  [[nodiscard]] std::uint64_t of_more() const {
    const std::uint64_t seed = at(size_ - 16) ^ prime1;
    Lanes left = absorb(size_ - 64, {size_, seed});
    Lanes right = absorb(size_ - 32, {size_ * prime1, prime0});
    std::uint64_t last = (at(size_ - 56) ^ prime0) + fold(left.high) * prime1;
    std::uint64_t first = std::rotr(last + at(0), 39) * prime1;
    std::uint64_t middle = std::rotr(seed, 33) * prime1;
    for (std::size_t block = 0; block + 64 < size_; block += 64) {
      const std::uint64_t mixed = (std::rotr(first + middle + left.low + at(block + 16), 37) * prime1) ^ right.high;
      middle = (std::rotr(middle + left.high + at(block + 48), 42) * prime1) ^ left.low;
      first = std::rotr(std::exchange(last, mixed) ^ right.low, 33);
      left = absorb(block, {left.high * prime1, mixed + right.low});
      right = absorb(block + 32, {first + right.high, middle});
    }
    return join(join(left.low, right.low) + fold(middle) * prime1 + last, join(left.high, right.high) + first);
  }

  std::string_view text_;
  std::uint64_t size_;
};

}  // namespace

std::uint32_t catboost_hash(std::string_view text) { return static_cast<std::uint32_t>(CityHash(text).value()); }

}  // namespace quantbin::detail
