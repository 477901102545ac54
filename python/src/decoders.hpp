#pragma once

// What the library's readers take from the package's `_decoders`, where the tool has Arrow's own libraries. This
// implements their interface for decoders, which is no part of the public API.

namespace bindings {

namespace files = qb::detail::files;

/// A Python object that may be destroyed without the GIL.
class Held {
 public:
  Held() = default;
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    const nb::gil_scoped_acquire acquired;
    object.reset();
  }

  nb::object object;
};

inline nb::object decoder(const char* name) { return nb::module_::import_("quantbin._decoders").attr(name); }

class DecodedText final : public files::ByteStream {
 public:
  DecodedText(const std::string& path, const std::string& compression, const std::string& encoding) {
    const nb::gil_scoped_acquire acquired;
    chunks_.object = decoder("text_chunks")(to_text(path), compression, encoding);
  }

  std::size_t read(std::span<char> into) override {
    if (ready_.empty()) {
      const nb::gil_scoped_acquire acquired;
      const nb::object chunk = next_item(chunks_.object);
      ready_ = chunk_ = chunk ? from_text(chunk) : std::string();
    }
    const std::size_t count = ready_.copy(into.data(), into.size());
    ready_.remove_prefix(count);
    return count;
  }

  /// Python's progress counts rows.
  [[nodiscard]] std::uint64_t position() const override { return 0; }

 private:
  Held chunks_;
  std::string chunk_;
  std::string_view ready_;
};

/// The struct in a capsule of Arrow's PyCapsule interface, moved out so that it can be released without the GIL.
template <class T>
std::shared_ptr<T> from_capsule(nb::handle capsule, const char* name) {
  auto* held = static_cast<T*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (held == nullptr) throw nb::python_error();
  std::shared_ptr<T> moved = qb::detail::new_released<T>();
  *moved = *held;
  held->release = nullptr;
  return moved;
}

inline qb::detail::ArrowData arrow_data_of(nb::handle exporter) {
  const nb::object capsules = exporter.attr("__arrow_c_array__")();
  return {from_capsule<qb::detail::CSchema>(capsules[0], "arrow_schema"),
          from_capsule<qb::detail::CArray>(capsules[1], "arrow_array")};
}

/// A Parquet or Feather file, whose columns PyArrow decodes.
class DecodedTable final : public qb::detail::ArrowBatches {
 public:
  DecodedTable(const std::string& path, files::FileFormat format) {
    const nb::gil_scoped_acquire acquired;
    file_.object = decoder("StoredFile")(to_text(path), format == files::FileFormat::parquet);
    schema =
        from_capsule<qb::detail::CSchema>(file_.object.attr("schema").attr("__arrow_c_schema__")(), "arrow_schema");
  }

  bool select(std::span<const std::size_t> positions, std::size_t bytes) override {
    const nb::gil_scoped_acquire acquired;
    batches_.object = file_.object.attr("batches")(std::vector(positions.begin(), positions.end()), bytes);
    return true;
  }

  qb::detail::ArrowData next() override {
    const nb::gil_scoped_acquire acquired;
    const nb::object batch = next_item(batches_.object);
    return batch ? arrow_data_of(batch) : qb::detail::ArrowData();
  }

 private:
  Held file_;
  Held batches_;
};

inline std::unique_ptr<files::ByteStream> open_text(const std::string& path, const std::string& compression,
                                                    const std::string& encoding) {
  return std::make_unique<DecodedText>(path, compression, encoding);
}

inline std::unique_ptr<files::Input> open_stored(const files::InputFile& file, files::FileFormat format,
                                                 const qb::FileOptions& options) {
  return files::open_arrow(std::make_unique<DecodedTable>(file.path, format), file.path, options);
}

}  // namespace bindings
