module;
#include <algorithm>
#include <cstdint>
#include <memory>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/host/host.hpp>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

namespace quantbin {
namespace {

template <class T>
std::shared_ptr<const T> unowned(const T& object) {
  return {std::shared_ptr<void>(), &object};
}

/// A range of one page, or of none if there are no rows.
template <class Page>
Pages<Page> only_page(std::uint64_t rows, const std::shared_ptr<const Page>& page) {
  return Pages<Page>(detail::feed_of(rows == 0 ? 0 : 1, 0, [page](std::uint64_t) { return page; }));
}

}  // namespace

MatrixRef::MatrixRef(const PagedQuantizedMatrix& matrix)
    : extent_(detail::internals(matrix).extent()),
      directory_(unowned(detail::internals(matrix).directory())),
      pages_(matrix.pages({.prefetch = 1})),
      metadata_(matrix.metadata_pages()),
      kept_(matrix.kept_pages()) {}

MatrixRef::MatrixRef(const Ellpack<Host>& page, const Metadata& metadata) : MatrixRef(unowned(page), metadata) {}

MatrixRef::MatrixRef(const std::shared_ptr<const Ellpack<Host>>& page, const Metadata& metadata)
    : extent_(page->extent()),
      pages_(only_page(rows(), page)),
      metadata_(only_page(rows(), unowned(metadata))),
      kept_(only_page(rows(), std::make_shared<const std::vector<KeptColumn>>())) {
  detail::check_same_rows(rows(), metadata);
  const PageInfo info{.extent = extent_, .format = page->format(), .bytes = page->bytes()};
  directory_ = std::make_shared<const detail::Directory>(
      detail::Directory{.cuts = page->cuts(), .pages = std::vector(pages_.size(), info)});
}

MatrixRef MatrixRef::under(const Cuts& noted) const {
  detail::Directory directory = *directory_;
  directory.cuts = noted;
  MatrixRef result = *this;
  result.directory_ = std::make_shared<const detail::Directory>(std::move(directory));
  return result;
}

bool MatrixRef::has_sparse_pages() const {
  return std::ranges::any_of(page_infos(), [](const PageInfo& page) { return page.format.is_sparse(); });
}

}  // namespace quantbin
