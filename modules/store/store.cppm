/// External memory: files that appear whole, and tables in pages. docs/format.md gives the layout.
export module quantbin.store;

export import :file;
export import :saved;
export import :page_store;
export import :pages;
export import :budget;
export import :quantized_file;
export import :quantized;
export import :quantize;
export import :raw_page;
export import :column_page;
export import :matrix;
