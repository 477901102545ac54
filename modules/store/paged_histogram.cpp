module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.store;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

namespace quantbin {
namespace {

/// Calls `visit(page, its_rows)` for each page up to that of the last listed row.
template <class P, class Row, class Visit>
void visit_listed(const P& policy, const PagedQuantizedMatrix& matrix, std::span<Row> rows, const Visit& visit) {
  std::vector<std::byte> copy;
  const ArrayView listed =
      detail::fetch_array(ArrayView::of(rows), P::space, detail::Fetcher<P>{&policy, P::space}, copy);
  const std::span on_host(static_cast<const std::uint64_t*>(listed.data), rows.size());
  detail::Histograms<Host>::check_rows(Host(), on_host, matrix.first_row(), matrix.rows());
  std::size_t first = 0;
  for (const auto& page : matrix.pages(policy)) {
    const auto later = on_host.subspan(first);
    const auto count =
        static_cast<std::size_t>(std::ranges::lower_bound(later, page->first_row() + page->rows()) - later.begin());
    visit(*page, rows.subspan(first, count));
    first += count;
    if (first == rows.size()) return;
  }
}

}  // namespace

template <PackPolicy P>
GradientHistogram build_histogram(const PagedQuantizedMatrix& matrix, const Gradients<P>& gradients) {
  GradientHistogram sum(matrix.cuts());
  for (const auto& page : matrix.pages(gradients.policy())) sum += build_histogram(*page, gradients);
  return sum;
}

template <PackPolicy P>
GradientHistogram build_histogram(const PagedQuantizedMatrix& matrix, const Gradients<P>& gradients,
                                  std::span<const std::uint64_t> rows) {
  detail::check_list_length(rows.size(), gradients.pairs().size());
  GradientHistogram sum(matrix.cuts());
  visit_listed(gradients.policy(), matrix, rows, [&](const Ellpack<P>& page, std::span<const std::uint64_t> own) {
    sum += build_histogram(page, gradients, own);
  });
  return sum;
}

template <PackPolicy P>
std::size_t partition_rows(const P& policy, const PagedQuantizedMatrix& matrix, const Split& split,
                           std::span<std::uint64_t> rows) {
  Buffer<std::uint64_t, P> by_page(policy, std::span<const std::uint64_t>(rows));
  std::vector<std::span<std::uint64_t>> lefts;
  std::vector<std::span<std::uint64_t>> rights;
  visit_listed(policy, matrix, by_page.span(), [&](const Ellpack<P>& page, std::span<std::uint64_t> own) {
    lefts.push_back(own.first(partition_rows(page, split, own)));
    rights.push_back(own.subspan(lefts.back().size()));
  });
  std::size_t filled = 0;
  const auto append = [&](const std::vector<std::span<std::uint64_t>>& parts) {
    for (const std::span<std::uint64_t> part : parts) {
      policy.copy(rows.data() + filled, part.data(), part.size_bytes());
      filled += part.size();
    }
    return filled;
  };
  const std::size_t left_rows = append(lefts);
  append(rights);
  policy.wait();
  return left_rows;
}

template GradientHistogram build_histogram(const PagedQuantizedMatrix&, const Gradients<QUANTBIN_POLICY>&);
template GradientHistogram build_histogram(const PagedQuantizedMatrix&, const Gradients<QUANTBIN_POLICY>&,
                                           std::span<const std::uint64_t>);
template std::size_t partition_rows(const QUANTBIN_POLICY&, const PagedQuantizedMatrix&, const Split&,
                                    std::span<std::uint64_t>);

}  // namespace quantbin
