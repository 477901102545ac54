/// Whole jobs: from a source to a page, a matrix or a file, in one process or on several workers.
export module quantbin.quantize;

export import :workers;
export import :matrix;
export import :reuse;
export import :driver;
export import :calls;
export import :diagnostics;
export import :stages;
export import :resketch;
export import :paged_matrix;
