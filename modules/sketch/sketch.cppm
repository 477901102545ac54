/// The weighted quantile sketch.
export module quantbin.sketch;

export import :schema;
export import :table;
export import :weights;
export import :zeros;
export import :snapshot;
export import :sketcher;
export import :sketch;
