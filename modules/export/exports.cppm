/// Cuts, bins and rows in the forms that trainers and databases take.
export module quantbin.exports;

export import :encode;
export import :trainers;
