#pragma once

#include <memory_resource>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/simd.hpp>
#include <vector>

namespace quantbin::host {

/// Every feature's search tree, over cuts carried into the domains of a batch's columns.
class Forest {
 public:
  Forest(const Host& policy, const CutsView& cuts)
      : policy_(policy), cuts_(cuts), domains_(policy.memory()), trees_(policy.memory()), slots_(policy) {}

  /// Rebuilds the trees unless the last batch had the same domains, and was as sparse.
  void prepare(const BatchView& batch);

  [[nodiscard]] const SearchTree* trees() const { return trees_.data(); }

  /// A tree's `first_slot` counts keys of its own width from here.
  template <class Key>
  [[nodiscard]] const Key* slots() const {
    return reinterpret_cast<const Key*>(slots_.data());
  }

  /// Whether a key that was searched into `bin` really belongs there: false for an unseen category.
  [[nodiscard]] bool confirms(std::uint32_t feature, std::uint64_t key, std::uint32_t bin) const {
    return bin < cuts_.bins(feature) && Scalar(key, domains_[feature]) == cuts_.representative(feature, bin);
  }

 private:
  template <class Key>
  void build(std::uint32_t feature, Domain domain, Buffer<std::uint64_t, Host>& scratch);

  Host policy_;
  CutsView cuts_;
  std::pmr::vector<Domain> domains_;
  bool uniform_ = false;  ///< Whether all of `domains_` are known to be equal.
  bool crowned_ = true;   ///< Sparse batches do without crowns, which would double the pages that they touch.
  std::pmr::vector<SearchTree> trees_;
  Buffer<std::byte, Host> slots_;
};

}  // namespace quantbin::host
