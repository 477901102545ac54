module;
#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <utility>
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

/// A range of one page, or of none.
template <class Page>
Pages<Page> only_page(std::uint64_t count, const std::shared_ptr<const Page>& page) {
  return Pages<Page>({count, 0, [page](std::uint64_t) -> detail::PageJob { return [page] { return page; }; }});
}

}  // namespace

MatrixRef::MatrixRef(const PagedQuantizedMatrix& matrix)
    : cuts_(matrix.cuts()), extent_(detail::internals(matrix).extent()), file_(matrix) {}

MatrixRef::MatrixRef(const Ellpack<Host>& page, const Metadata& metadata) : MatrixRef(unowned(page), metadata) {}

MatrixRef::MatrixRef(std::shared_ptr<const Ellpack<Host>> page, const Metadata& metadata)
    : cuts_(page->cuts()),
      extent_(page->extent()),
      page_(std::move(page)),
      metadata_(&metadata),
      info_{.extent = extent_, .format = page_->format(), .bytes = page_->bytes()} {
  if (metadata.rows() != rows())
    throw DataError(detail::message("the page has {} rows but its metadata has {}", rows(), metadata.rows()));
}

std::span<const PageInfo> MatrixRef::page_infos() const {
  return file_ ? file_->page_infos() : std::span(&info_, rows() == 0 ? 0 : 1);
}

std::span<const LabelInfo> MatrixRef::label_infos() const {
  return file_ ? file_->label_infos() : std::span<const LabelInfo>();
}

std::span<const KeptInfo> MatrixRef::kept_infos() const {
  return file_ ? file_->kept_infos() : std::span<const KeptInfo>();
}

bool MatrixRef::has_sparse_pages() const {
  return std::ranges::any_of(page_infos(), [](const PageInfo& page) { return page.format.is_sparse(); });
}

bool MatrixRef::is_share() const { return file_ && detail::internals(*file_).directory().is_share; }

Pages<Ellpack<Host>> MatrixRef::pages() const {
  return file_ ? file_->pages({.prefetch = 1}) : only_page(page_infos().size(), page_);
}

Pages<Metadata> MatrixRef::metadata_pages() const {
  return file_ ? file_->metadata_pages() : only_page(page_infos().size(), unowned(*metadata_));
}

Pages<std::vector<KeptColumn>> MatrixRef::kept_pages() const {
  return file_ ? file_->kept_pages()
               : only_page(page_infos().size(), std::make_shared<const std::vector<KeptColumn>>());
}

}  // namespace quantbin
