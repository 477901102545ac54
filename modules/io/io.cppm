/// Stored bytes, files of pages, their drift, and exports. docs/format.md gives the layout of what is stored.
export module quantbin.io;

export import :bytes;
export import :file;
export import :budget;
export import :qbin;
export import :paged_quantized;
export import :raw_pages;
export import :encode;
export import :exports;
export import :drift;
