/// Stored bytes, files of pages, and their drift. docs/format.md gives the layout of what is stored.
export module quantbin.store;

export import :bytes;
export import :file;
export import :budget;
export import :qbin;
export import :paged_quantized;
export import :matrix_ref;
export import :raw_pages;
export import :drift;
