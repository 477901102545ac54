module;
#include <memory>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/internals.hpp>
#include <span>
#include <utility>

export module quantbin.cuts:resident;

import quantbin.core;
import :cuts;

export namespace quantbin {

/// Cuts together with a view of them in a policy's memory. Copies share both.
template <DevicePolicy P>
class ResidentCuts {
 public:
  /// Uploads the cuts, and waits, unless the policy's memory is the host's.
  ResidentCuts(P policy, Cuts cuts) : policy_(std::move(policy)), cuts_(std::move(cuts)), view_(cuts_.view()) {
    if constexpr (P::space == MemorySpace::device) {
      uploaded_ = std::make_shared<const Uploaded>(policy_, cuts_);
      view_ = {cuts_.features(),        uploaded_->offsets.data(),         uploaded_->types.data(),
               uploaded_->lower.data(), uploaded_->representatives.data(), uploaded_->missing.data()};
    }
  }

  [[nodiscard]] const CutsView& view() const { return view_; }
  [[nodiscard]] const Cuts& cuts() const { return cuts_; }
  [[nodiscard]] const P& policy() const { return policy_; }

 private:
  struct Uploaded {
    Uploaded(const P& policy, const Cuts& cuts)
        : offsets(policy, cuts.offsets()),
          types(policy, detail::internals(cuts).types),
          lower(policy, detail::internals(cuts).lower),
          representatives(policy, detail::internals(cuts).representatives),
          missing(policy, std::span(cuts.view().missing, 1)) {}

    Buffer<std::uint32_t, P> offsets;
    Buffer<FeatureType, P> types;
    Buffer<std::uint64_t, P> lower;
    Buffer<std::uint64_t, P> representatives;
    Buffer<detail::MissingKeys, P> missing;
  };

  P policy_;
  Cuts cuts_;
  std::shared_ptr<const Uploaded> uploaded_;
  CutsView view_;
};

}  // namespace quantbin
