/// The host layouts, and conversions between all layouts.
export module quantbin.layouts;

export import :slots;
export import :gradient_index;
export import :column_matrix;
export import :convert;
export import :values;
