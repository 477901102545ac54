/// A quantized table in memory, in whichever layouts a trainer asks for.
export module quantbin.matrix;

export import :matrix;
export import :build;
export import :folds;
export import :resketch;
